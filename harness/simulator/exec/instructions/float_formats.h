// What one lane does to convert between floats. None of it branches, so it is all vectorised.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "harness/simulator/exec/decode/opcode.h"

namespace lockstep::sim::exec {

inline constexpr uint32_t kCanonicalNan = 0x7fffffff;
inline constexpr uint32_t kFloatInfinity = 0x7f800000;

// A GPU has one single-precision NaN for results; the host would pass payloads on.
inline float canonical(float value) {
  return std::isnan(value) ? std::bit_cast<float>(kCanonicalNan) : value;
}
inline double canonical(double value) { return value; }

template <typename T>
T flush_subnormal(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto bits = std::bit_cast<Bits>(value);
  const Bits if_tiny =
      -static_cast<Bits>((bits & std::bit_cast<Bits>(std::numeric_limits<T>::infinity())) == 0);
  return std::bit_cast<T>(bits & ~(if_tiny >> 1));
}

// `rounded` is the float nearest some number, and `error` has the sign of what is missing. The
// result is the neighbour whose last bit is odd, which rounds on to a narrower format as the number
// itself would.
inline float round_to_odd(float rounded, double error) {
  const auto bits = std::bit_cast<uint32_t>(rounded);
  const uint32_t overshot = (error < 0) != (bits >> 31 != 0) ? 1 : 0;
  return std::bit_cast<float>(std::abs(error) > 0 ? (bits - overshot) | 1 : bits);
}

template <int kExponentBits, int kFractionBits, bool kHasInfinity = true>
struct SmallFloat {
  static constexpr int kExponentShift = kFractionBits;
  static constexpr int kSignShift = kExponentBits + kFractionBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr int32_t kNan = (1 << kSignShift) - 1;
  static constexpr int32_t kLargest = kNan - (kHasInfinity ? 1 << kFractionBits : 1);

  static float widen(uint32_t code) {
    if constexpr (kExponentBits == 8) {
      return std::bit_cast<float>(code << (23 - kFractionBits));
    } else {
      constexpr auto kSmallest = std::bit_cast<float>((128 - kBias - kFractionBits) << 23);
      const auto magnitude = static_cast<int32_t>(code & kNan);
      int32_t bits = (magnitude << (23 - kFractionBits)) + ((127 - kBias) << 23);
      const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * kSmallest);
      bits = magnitude < 1 << kFractionBits ? subnormal : bits;
      bits = magnitude > kLargest ? static_cast<int32_t>(kFloatInfinity) : bits;
      const bool nan = magnitude > kLargest + (kHasInfinity ? 1 : 0);
      return std::bit_cast<float>(nan ? kCanonicalNan : code >> kSignShift << 31 | bits);
    }
  }

  // `rounding` is a Rounding. If `saturate` is 1, infinity becomes the largest number too.
  static uint32_t narrow(float value, uint32_t rounding, uint32_t saturate) {
    const auto sign = static_cast<int32_t>(std::bit_cast<uint32_t>(value) >> 31);
    const int32_t magnitude = std::bit_cast<int32_t>(value) & INT32_MAX;
    const int32_t float_exponent = std::max(magnitude >> 23, 1);
    const int32_t significand = magnitude - ((float_exponent - 1) << 23);
    const int32_t exponent = float_exponent - 127 + kBias;
    const int32_t shift = std::min(23 - kFractionBits + std::max(1 - exponent, 0), 26);

    const auto is = [rounding](Rounding mode) -> int32_t {
      return rounding == static_cast<uint32_t>(mode) ? 1 : 0;
    };
    const int32_t outward = (is(Rounding::kDown) & sign) | (is(Rounding::kUp) & ~sign);
    const int32_t nearest = is(Rounding::kNearest) | is(Rounding::kNearestAway);
    const int32_t tie_goes_up = is(Rounding::kNearestAway) | (significand >> shift & 1);
    const int32_t unit = 1 << shift;
    const int32_t bias = (-nearest & ((unit >> 1) - 1 + tie_goes_up)) | (-outward & (unit - 1));
    int32_t code = ((std::max(exponent, 1) - 1) << kFractionBits) + ((significand + bias) >> shift);

    const int32_t infinite = magnitude == static_cast<int32_t>(kFloatInfinity) ? 1 : 0;
    code = std::min(code,
                    kLargest + ((nearest | outward | infinite) & ~static_cast<int32_t>(saturate)));
    return magnitude > static_cast<int32_t>(kFloatInfinity) ? kNan : sign << kSignShift | code;
  }
};

using Half = SmallFloat<5, 10>;
using BFloat16 = SmallFloat<8, 7>;
using TensorFloat = SmallFloat<8, 10>;
using E4m3 = SmallFloat<4, 3, false>;
using E5m2 = SmallFloat<5, 2>;

}  // namespace lockstep::sim::exec
