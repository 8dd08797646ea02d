// Device functions. Each has rows of its own, which are saved only when a lane enters it again.
#pragma once

#include <cstdint>

#include "harness/simulator/exec/machine/state.h"

namespace lockstep::sim::exec {

inline constexpr uint32_t kMaxLocalBytes = 512 * 1024;  // for each thread, as on a GPU
inline constexpr uint32_t kMaxCallDepth = 1024;

// Grows each lane's local memory, with junk, to at least this size.
void reserve_local_memory(Context& context, Warp& warp, uint32_t size_bytes);

// A kCall's source is the function's address, and its target is the call site.
void call_function(Context& context, const Instruction& call, const LaneGroup& group);
void return_from_function(Context& context, const LaneGroup& group);

inline const CallPlace& call_place_of(const Warp& warp, uint32_t lane) {
  const bool in_kernel = warp.call_stacks.empty() || warp.call_stacks[lane].empty();
  return in_kernel ? kKernelBody : warp.call_stacks[lane].back().place;
}

// Where the lane's current frame is.
uint64_t& frame_of(Context& context, uint32_t lane);

}  // namespace lockstep::sim::exec
