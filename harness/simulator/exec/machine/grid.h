#pragma once

#include <cstdint>

#include "harness/simulator/exec/machine/state.h"

namespace lockstep::sim::exec {

// Unless they wait for blocks that have not started.
inline constexpr uint32_t kMaxResidentBlocks = 4;

// Runs every block to its end, or says in `outcome` why it stopped. Throws Fault.
void run_blocks(Context& context, LaunchOutcome& outcome);

}  // namespace lockstep::sim::exec
