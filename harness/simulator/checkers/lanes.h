// Helpers for masks of lanes.
#pragma once

#include <bit>
#include <cstdint>

#include "harness/simulator/events/events.h"

namespace lockstep::sim {

constexpr LaneMask lane_bit(uint32_t lane) { return LaneMask{1} << lane; }
constexpr uint32_t first_lane(LaneMask lanes) { return std::countr_zero(lanes); }
constexpr bool is_subset(uint64_t part, uint64_t whole) { return (part & ~whole) == 0; }

// All ones if `lane` is one of `lanes`, and otherwise zero.
constexpr uint32_t select_lane(LaneMask lanes, uint32_t lane) {
  return -static_cast<uint32_t>((lanes & kLaneBits[lane]) != 0);
}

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

// for (uint32_t lane : Lanes(mask))
class Lanes {
 public:
  explicit constexpr Lanes(LaneMask lanes) : left_(lanes) {}

  [[nodiscard]] constexpr Lanes begin() const { return *this; }
  [[nodiscard]] static constexpr Lanes end() { return Lanes(0); }
  constexpr uint32_t operator*() const { return first_lane(left_); }
  constexpr void operator++() { left_ &= left_ - 1; }
  constexpr bool operator==(const Lanes&) const = default;

 private:
  LaneMask left_;
};

}  // namespace lockstep::sim
