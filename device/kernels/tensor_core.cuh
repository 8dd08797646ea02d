// Tensor-core steps. In a fragment, lane l holds elements 2(l % 4) and 2(l % 4) + 1 of
// row l / 4 of an 8 x 8 matrix.
#pragma once

#include <cstdint>

#include "device/kernels/elements.cuh"

namespace lockstep::device {

// The two fragments that make up 16 consecutive terms.
using Terms = uint2;

struct TermsPair {
  Terms first;
  Terms second;
};

// Adds a * transpose(b) to c. `a` has 16 rows: the first eight are its x fragments, and go to c.x
// and c.y; the others are its y fragments. Its first pair holds terms 0 to 7.
template <ElementType kElement>
__device__ void accumulate_step(float4& c, const TermsPair& a, Terms b) {
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare the text of asm statements.
  if constexpr (kElement == ElementType::kFp16) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(a.first.x), "r"(a.first.y), "r"(a.second.x), "r"(a.second.y), "r"(b.x), "r"(b.y));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(a.first.x), "r"(a.first.y), "r"(a.second.x), "r"(a.second.y), "r"(b.x), "r"(b.y));
  }
}

// Four fragments from shared memory. Lane l gives the address of row l % 8 of matrix l / 8, less
// kOffset bytes.
template <int kOffset = 0>
__device__ TermsPair load_fragments(uint32_t address) {
  TermsPair f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4 + %5];"
               : "=r"(f.first.x), "=r"(f.first.y), "=r"(f.second.x), "=r"(f.second.y)
               : "r"(address), "n"(kOffset)
               : "memory");
  return f;
}

template <int kOffset = 0>
__device__ TermsPair load_transposed_fragments(uint32_t address) {
  TermsPair f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4 + %5];"
               : "=r"(f.first.x), "=r"(f.first.y), "=r"(f.second.x), "=r"(f.second.y)
               : "r"(address), "n"(kOffset)
               : "memory");
  return f;
}

// Two fragments, whose rows' addresses come from the first 16 lanes.
template <int kOffset = 0>
__device__ Terms load_transposed_terms(uint32_t address) {
  Terms f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2 + %3];"
               : "=r"(f.x), "=r"(f.y)
               : "r"(address), "n"(kOffset)
               : "memory");
  return f;
}

}  // namespace lockstep::device
