// Masks of lanes and bytes, and the lanes of a block.
#pragma once

#include <cstdint>

#include "harness/simulator/events/lane_masks.h"

namespace lockstep::sim {

constexpr LaneMask lane_bit(uint32_t lane) { return LaneMask{1} << lane; }
constexpr bool is_subset(uint64_t part, uint64_t whole) { return (part & ~whole) == 0; }

// The bits from `begin` up to, but not including, `end`, for begin < end <= 64.
constexpr uint64_t bit_range(uint64_t begin, uint64_t end) {
  return (~uint64_t{0} >> (64 - (end - begin))) << begin;
}

constexpr uint32_t warp_count(const Dim3& block) {
  return (block.volume() + kWarpSize - 1) / kWarpSize;
}

// The lanes that exist: the last warp of a block may be short.
constexpr LaneMask lanes_of_warp(const Dim3& block, uint32_t warp) {
  const uint64_t threads = block.volume() - warp * kWarpSize;
  return threads >= kWarpSize ? kAllLanes : lane_bit(threads) - 1;
}

}  // namespace lockstep::sim
