// Runs an approximate instruction on every f32, on the device.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>

namespace lockstep::qualify {

enum class Approximation : uint8_t {
  kEx2,
  kLg2,
  kRcp,
  kRsqrt,
  kSqrt,
  kSin,
  kCos,
  kTanh,
  kFastDivision,
  kFullDivision
};

inline constexpr std::array kApproximationOpcodes = {
    "ex2.approx.f32", "lg2.approx.f32", "rcp.approx.f32",  "rsqrt.approx.f32", "sqrt.approx.f32",
    "sin.approx.f32", "cos.approx.f32", "tanh.approx.f32", "div.approx.f32",   "div.full.f32"};

inline constexpr uint32_t kBinades = 512;  // One for each sign and exponent.
inline constexpr uint32_t kBinadeSize = 1 << 23;

struct SweptBinade {
  unsigned long long digest;  // The sum of a hash of each input with its result.
  unsigned long long worst;   // In its low word, the input whose result is furthest from fp64's.
};

// The input is the divisor, and this is the number in [1, 2) that it divides.
__host__ __device__ constexpr uint32_t dividend_for(uint32_t divisor) {
  return 0x3f800000 | divisor * 0x9e3779b1 >> 9;
}

// `binades` starts as zeros. `count` inputs of each, a power of two from 32, are evenly spread.
cudaError_t launch_sweep(Approximation which, uint32_t count, SweptBinade* binades);

}  // namespace lockstep::qualify
