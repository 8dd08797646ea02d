#pragma once

#include <cstdint>

#include "device/kernels/cache_view.h"

namespace lockstep::device {

__device__ inline int sequence_of(const TokenRows& rows, int row) {
  return rows.sequences == nullptr ? row : rows.sequences[row];
}

// In elements, from the start of either pool. It is 64 bits wide from the first product on: a 4 GiB
// pool already holds 2^31 halves.
__device__ inline int64_t cache_offset(const CacheView& cache, int sequence, int position,
                                       int kv_head) {
  int64_t page = sequence;
  int token = position;
  if (cache.page_table != nullptr) {
    const int entry = position >> (31 - __clz(cache.page_size));
    page = cache.page_table[int64_t{sequence} * cache.table_width + entry];
    token = position & (cache.page_size - 1);
  }
  return page * cache.page_stride + int64_t{token} * cache.token_stride +
         int64_t{kv_head} * cache.head_stride;
}

}  // namespace lockstep::device
