// Reading a mask of lanes, for the executor and the checkers alike.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace lockstep::sim {

inline constexpr uint32_t kWarpSize = 32;

// Bit i stands for lane i.
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = 0xffffffff;

// As a mask of a lane's bytes.
inline constexpr uint32_t kAllBytes = 0xffffffff;

// A table, because compilers vectorise a load where they would not vectorise `1 << lane`.
alignas(32) inline constexpr std::array<LaneMask, kWarpSize> kLaneBits = [] {
  std::array<LaneMask, kWarpSize> bits{};
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) bits[lane] = LaneMask{1} << lane;
  return bits;
}();

constexpr LaneMask lane_bit(uint32_t lane) { return LaneMask{1} << lane; }

// The bits from `begin` up to, but not including, `end`, for begin < end <= 64.
constexpr uint64_t bit_range(uint64_t begin, uint64_t end) {
  return (~uint64_t{0} >> (64 - (end - begin))) << begin;
}

constexpr bool has_lane(LaneMask lanes, uint32_t lane) { return (lanes & kLaneBits[lane]) != 0; }
constexpr uint32_t first_lane(LaneMask lanes) { return std::countr_zero(lanes); }

// for (uint32_t index : SetBits(mask))
class SetBits {
 public:
  explicit constexpr SetBits(uint32_t bits) : rest_(bits) {}

  [[nodiscard]] constexpr SetBits begin() const { return *this; }
  [[nodiscard]] static constexpr SetBits end() { return SetBits(0); }
  constexpr uint32_t operator*() const { return std::countr_zero(rest_); }
  constexpr void operator++() { rest_ &= rest_ - 1; }
  constexpr bool operator==(const SetBits&) const = default;

 private:
  uint32_t rest_;
};

// for (uint32_t lane : LanesOf(lanes))
using LanesOf = SetBits;

}  // namespace lockstep::sim
