// Lanes that wait: for their warp at a collective instruction, or for their block at a barrier.
#pragma once

#include <cstdint>

#include "harness/simulator/exec/machine/state.h"

namespace lockstep::sim::exec {

// The variant of a kBarrier instruction. Its sources are the barrier, the thread count (0 for all)
// and, for the reductions, a predicate.
enum class BarrierForm : uint8_t { kSync, kArrive, kCount, kAnd, kOr };

// Every lane that one of `lanes` names in its member mask.
LaneMask members_of(const Context& context, const Instruction& collective, LaneMask lanes);

// Each takes a group that is at the instruction, and not among the current warp's groups.
void wait_at_collective(Context& context, LaneGroup group);
void arrive_at_barrier(Context& context, const Instruction& instruction, LaneGroup group);

// Nobody waits for lanes that have exited.
void release_after_exit(Context& context);

}  // namespace lockstep::sim::exec
