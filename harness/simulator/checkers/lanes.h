// Masks of lanes and bytes, and the lanes of a block.
#pragma once

#include <cstdint>

#include "harness/simulator/events/events.h"

namespace lockstep::sim {

constexpr bool is_subset(uint64_t part, uint64_t whole) { return (part & ~whole) == 0; }

constexpr uint32_t warp_count(const Dim3& block) {
  return (block.volume() + kWarpSize - 1) / kWarpSize;
}

// The lanes that exist: the last warp of a block may be short.
constexpr LaneMask lanes_of_warp(const Dim3& block, uint32_t warp) {
  const uint64_t threads = block.volume() - warp * kWarpSize;
  return threads >= kWarpSize ? kAllLanes : lane_bit(threads) - 1;
}

}  // namespace lockstep::sim
