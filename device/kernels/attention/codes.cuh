// Turns an 8-bit cache's codes into elements, in registers. Every code is exact in both types.
#pragma once

#include <cstdint>

#include "device/kernels/elements.cuh"

namespace lockstep::device::attention {

using model::CacheType;

template <ElementType kElement>
__device__ uint32_t subtract_pairs(uint32_t a, uint32_t b) {
  uint32_t difference = 0;
  // An A100 has no subtraction for bf16.
  if constexpr (kElement == ElementType::kFp16) {
    asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(difference) : "r"(b), "r"(0xBF80BF80), "r"(a));
  }
  return difference;
}

// Bytes kFirst and kSecond of `word`, as a pair of elements.
template <ElementType kElement, CacheType kCache, int kFirst, int kSecond>
__device__ uint32_t widen_codes(uint32_t word) {
  if constexpr (kCache == CacheType::kInt8) {
    // A code is its low seven bits less its top one. Under this high byte, which spells 1,024 in
    // fp16 and 128 in bf16, each of the two adds its own value to that constant.
    constexpr uint32_t kHighByte = kElement == ElementType::kFp16 ? 0x64 : 0x43;
    const uint32_t spread = __byte_perm(word, kHighByte, 0x4040 | kSecond << 8 | kFirst);
    return subtract_pairs<kElement>(spread & 0xFF7FFF7F, spread & 0xFF80FF80);
  } else {
    const uint16_t codes =
        kFirst == 0 && kSecond == 1 ? word : __byte_perm(word, 0, kSecond << 4 | kFirst);
#if __CUDA_ARCH__ >= 890
    if constexpr (kElement == ElementType::kFp16) return fp8_pair_to_halves(codes);
#endif
    return round_pair(kElement, decode_fp8_pair(codes));
  }
}

}  // namespace lockstep::device::attention
