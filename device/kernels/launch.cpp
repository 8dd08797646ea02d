#include "device/kernels/launch.h"

#include <algorithm>
#include <bit>

namespace lockstep::device {

void validate(const CacheView& cache) {
  require(cache.keys != nullptr && cache.values != nullptr, "the cache needs both of its pools");
  require(is_vector_aligned(cache.keys) && is_vector_aligned(cache.values),
          "the cache's pools must be aligned to 16 bytes");
  require(
      cache.page_stride % 16 == 0 && cache.token_stride % 16 == 0 && cache.head_stride % 16 == 0,
      "the cache's strides must be multiples of 16 elements");
  require(cache.page_size > 0 && cache.table_width > 0, "the cache must have room for a token");
  if (cache.page_table == nullptr) {
    require(cache.table_width == 1, "a linear cache has one span for each sequence");
  } else {
    require(std::has_single_bit(static_cast<uint32_t>(cache.page_size)) &&
                cache.page_size <= model::kMaxPageSize,
            "page_size must be a power of two from 1 to 1024");
  }
}

RowGrid row_grid(int32_t rows, int32_t pieces) {
  constexpr int32_t kThreads = 256;
  const int32_t across = std::min(pieces, kThreads);
  const int32_t down = std::min(rows, kThreads / across);
  return {.grid = dim3(divide_up(rows, down), divide_up(pieces, across)),
          .block = dim3(across, down)};
}

}  // namespace lockstep::device
