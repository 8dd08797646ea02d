// What the launchers share.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <stdexcept>

#include "device/kernels/cache_view.h"

namespace lockstep::device {

inline constexpr int kWarpSize = 32;

template <typename T>
constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

inline void require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(rule);
}

inline bool is_vector_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

void validate(const CacheView& cache);

// One thread for each piece of each row. Narrow rows share a warp. A thread's row is
// blockIdx.x * blockDim.y + threadIdx.y, and its piece blockIdx.y * blockDim.x + threadIdx.x.
struct RowGrid {
  dim3 grid;
  dim3 block;
};

RowGrid row_grid(int32_t rows, int32_t pieces);

}  // namespace lockstep::device
