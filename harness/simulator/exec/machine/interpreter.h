#pragma once

#include <cstdint>

#include "harness/simulator/exec/machine/state.h"

namespace lockstep::sim::exec {

// Computes what is the same for every thread of the launch.
void run_prologue(Context& context, std::byte* constants_end);

// Puts all of a warp's `lanes` at the kernel's first instruction.
void start_warp(Context& context, const Block& block, Warp& warp, LaneMask lanes);

// Runs a warp until it waits, ends, spins, or has run about `quantum` instructions. Throws Fault.
void run_turn(Context& context, Block& block, Warp& warp, uint32_t quantum);

// Adds a group to the current warp. It joins one that is at the same place.
void place(Context& context, LaneGroup group);

// Runs a kRow instruction on the lanes given.
void compute(Context& context, const Instruction& instruction, LaneMask lanes);

}  // namespace lockstep::sim::exec
