// The contract's stand-ins for libm.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace lockstep::reference {

inline constexpr double kLog2e = 1.4426950408889634;
inline constexpr float kLog2eFloat = static_cast<float>(kLog2e);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <size_t N>
float horner(const std::array<float, N>& coefficients, float x) {
  float sum = coefficients[N - 1];
  for (size_t i = N - 1; i-- > 0;) sum = std::fma(sum, x, coefficients[i]);
  return sum;
}

inline float exp2(float x) {
  constexpr std::array kP{1.0F, 0.6931517F, 0.24015927F, 0.055818677F, 0.008990996F, 0.0018793186F};
  if (std::isnan(x)) return x;
  if (x < -126) return 0;
  if (x >= 128) return kInfinity;
  const float n = std::floor(x);
  const auto two_to_the_n = std::bit_cast<float>((static_cast<int32_t>(n) + 127) << 23);
  return horner(kP, x - n) * two_to_the_n;
}

// For t >= 1.
inline float ln(float t) {
  constexpr std::array kQ{2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
  int e = std::ilogb(t);
  float m = std::ldexp(t, -e);
  if (m > 1.4142135F) {
    m /= 2;
    e += 1;
  }
  const float z = (m - 1) / (m + 1);
  return std::fma(static_cast<float>(e), 0.6931472F, z * horner(kQ, z * z));
}

inline float silu(float x) { return x / (1 + exp2(-x * kLog2eFloat)); }

inline double log2d(double b) {
  const int e = std::ilogb(b);
  const double m = std::ldexp(b, -e);
  const double z = (m - 1) / (m + 1);
  const double w = z * z;
  double s = 0;
  for (int k = 19; k >= 0; --k) s = s * w + 1.0 / (2 * k + 1);
  return e + (z * s) * 2.8853900817779268;
}

inline double exp2d(double x) {
  const double n = std::floor(x);
  const double t = (x - n) * 0.6931471805599453;
  double s = 1;
  for (int k = 20; k >= 1; --k) s = 1 + (s * t) / k;
  return std::ldexp(s, static_cast<int>(n));
}

}  // namespace lockstep::reference
