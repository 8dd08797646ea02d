// Conversions to and from the 16-bit and 8-bit types. They work on pairs, the first in the low
// half.
#pragma once

#include <cstdint>

#include "model/config.h"

namespace lockstep::device {

using model::ElementType;

// The elements in one 16-byte vector.
inline constexpr int kRun = 8;

__device__ inline float2 widen_pair(ElementType element, uint32_t pair) {
  if (element == ElementType::kBf16) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  }
  float2 wide;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(wide.x), "=f"(wide.y)
      : "r"(pair));
  return wide;
}

__device__ inline uint32_t round_pair(ElementType element, float2 pair) {
  uint32_t rounded = 0;
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare the text of asm statements.
  if (element == ElementType::kBf16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(rounded) : "f"(pair.y), "f"(pair.x));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(rounded) : "f"(pair.y), "f"(pair.x));
  }
  return rounded;
}

// Consecutive values, aligned so that they move in as few vectors as possible.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Vector {
  T at[kCount];
};

template <int kCount>
using Floats = Vector<float, kCount>;

template <int kCount, typename T>
__device__ Vector<T, kCount> load_vector(const T* source) {
  return *reinterpret_cast<const Vector<T, kCount>*>(source);
}

template <typename T, int kCount>
__device__ void store_vector(T* destination, const Vector<T, kCount>& vector) {
  *reinterpret_cast<Vector<T, kCount>*>(destination) = vector;
}

template <int kPairs>
__device__ Floats<2 * kPairs> widen(ElementType element, const Vector<uint32_t, kPairs>& pairs) {
  Floats<2 * kPairs> wide;
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    const float2 pair = widen_pair(element, pairs.at[i]);
    wide.at[2 * i] = pair.x;
    wide.at[2 * i + 1] = pair.y;
  }
  return wide;
}

template <int kCount>
__device__ Vector<uint32_t, kCount / 2> load_pairs(const uint16_t* source) {
  return load_vector<kCount / 2>(reinterpret_cast<const uint32_t*>(source));
}

template <int kCount>
__device__ Floats<kCount> load_wide(ElementType element, const uint16_t* source) {
  return widen(element, load_pairs<kCount>(source));
}

template <int kCount>
__device__ Floats<kCount> load_wide(ElementType /*element*/, const float* source) {
  return load_vector<kCount>(source);
}

// Continues a chain over one run of each operand.
__device__ inline float chain_run(const Floats<kRun>& a, const Floats<kRun>& b, float sum) {
#pragma unroll
  for (int i = 0; i < kRun; ++i) sum = fmaf(a.at[i], b.at[i], sum);
  return sum;
}

__device__ inline uint16_t encode_int8_pair(float2 pair) {
  // The conversion saturates, and makes NaN zero.
  const auto encode = [](float x) { return min(max(__float2int_rn(x), -127), 127) & 0xFF; };
  return encode(pair.x) | encode(pair.y) << 8;
}

#if __CUDA_ARCH__ >= 890

__device__ inline uint16_t encode_fp8_pair(float2 pair) {
  uint16_t codes = 0;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(pair.y), "f"(pair.x));
  return codes;
}

__device__ inline uint32_t fp8_pair_to_halves(uint16_t codes) {
  uint32_t halves = 0;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(codes));
  return halves;
}

__device__ inline float2 decode_fp8_pair(uint16_t codes) {
  return widen_pair(ElementType::kFp16, fp8_pair_to_halves(codes));
}

#else

// These avoid branches, which the toolkit's own software conversions are full of.
inline constexpr uint32_t kFp8NaN = 0x7F;

__device__ inline uint16_t encode_fp8_pair(float2 pair) {
  const auto encode = [](float x) {
    const float size = fminf(fabsf(x), 448.0F);
    const uint32_t bits = __float_as_uint(size);
    const uint32_t normal = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3);
    const uint32_t code = size < 0x1p-6F ? __float2uint_rn(size * 0x1p9F) : normal;
    return isnan(x) ? kFp8NaN : code | (__float_as_uint(x) >> 24 & 0x80);
  };
  return encode(pair.x) | encode(pair.y) << 8;
}

__device__ inline float2 decode_fp8_pair(uint16_t codes) {
  const auto decode = [](uint32_t code) {
    const float value = __uint_as_float((code & 0x80) << 24 | (code & 0x7F) << 20) * 0x1p120F;
    return (code & 0x7F) == kFp8NaN ? nanf("") : value;
  };
  return {decode(codes), decode(codes >> 8)};
}

#endif

}  // namespace lockstep::device
