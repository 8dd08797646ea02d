// The contract's exp2 and ln, and warp reductions.
#pragma once

#include <cstdint>

#include "device/kernels/launch.h"

namespace lockstep::device {

inline constexpr uint32_t kAllLanes = 0xFFFFFFFF;
inline constexpr float kLog2E = 1.4426950408889634F;
inline constexpr float kInfinity = __builtin_huge_valf();

// The coefficients ascend.
__device__ inline float horner(float /*x*/, float last) { return last; }
template <typename... Rest>
__device__ float horner(float x, float first, Rest... rest) {
  return fmaf(horner(x, rest...), x, first);
}

// For a whole number from -126 to 127. For -127 it gives 0.
__device__ inline float power_of_two(float exponent) {
  return __uint_as_float((static_cast<uint32_t>(__float2int_rz(exponent)) + 127) << 23);
}

// For x below 128, which is all that a softmax needs.
__device__ inline float bounded_exp2(float x) {
  const float whole = floorf(x);
  const float fraction =
      horner(x - whole, 1.0F, 0.6931517F, 0.24015927F, 0.055818677F, 0.008990996F, 0.0018793186F);
  const float result = fraction * power_of_two(whole);
  return x < -126.0F ? 0.0F : result;
}

__device__ inline float contract_exp2(float x) { return x >= 128.0F ? kInfinity : bounded_exp2(x); }

// For t of at least 1.
__device__ inline float contract_ln(float t) {
  const uint32_t bits = __float_as_uint(t);
  const float fraction = __uint_as_float((bits & 0x007FFFFF) | 0x3F800000);
  const bool halve = fraction > 1.4142135F;
  const float m = halve ? fraction * 0.5F : fraction;
  const int exponent = static_cast<int>(bits >> 23) - 127 + (halve ? 1 : 0);
  const float z = (m - 1.0F) / (m + 1.0F);
  const float q = horner(z * z, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  return fmaf(static_cast<float>(exponent), 0.6931472F, z * q);
}

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }
__device__ inline int warp_count() { return static_cast<int>(blockDim.x / kWarpSize); }

// Neighbours first, so this is the contract's pairwise sum, and every lane gets the same bits.
__device__ inline float warp_pairwise_sum(float value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

// Over each aligned run of kLanes lanes. It passes over NaN.
template <int kLanes>
__device__ float lanes_maximum(float value) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

}  // namespace lockstep::device
