// Where the kernels find one layer's keys and values, and which rows they work on.
#pragma once

#include <cstdint>

#include "model/config.h"

namespace lockstep::device {

// A sequence is a row of the page table, or a span of a linear cache. Position j of sequence s is
// token j % page_size of page page_table[s, j / page_size], whatever the window. Only the entries
// of positions that a row writes or sees are read.
struct CacheView {
  void* keys = nullptr;
  void* values = nullptr;
  const int32_t* page_table = nullptr;  // [sequences, table_width]; null makes page s sequence s.
  int32_t table_width = 1;
  int32_t page_size = 0;    // In tokens. With a page table, a power of two up to 1,024.
  int64_t page_stride = 0;  // Strides are in elements, and multiples of 16.
  int32_t token_stride = 0;
  int32_t head_stride = 0;
};

// Two pools of [pages, page_size, kv_heads, head_size].
constexpr CacheView paged_cache(const model::AttentionConfig& config, void* keys, void* values,
                                int32_t page_size, const int32_t* page_table, int32_t table_width) {
  return {.keys = keys,
          .values = values,
          .page_table = page_table,
          .table_width = table_width,
          .page_size = page_size,
          .page_stride = int64_t{page_size} * model::kv_width(config),
          .token_stride = model::kv_width(config),
          .head_stride = config.head_size};
}

// Two pools of [sequences, span_tokens, kv_heads, head_size].
constexpr CacheView linear_cache(const model::AttentionConfig& config, void* keys, void* values,
                                 int32_t span_tokens) {
  return paged_cache(config, keys, values, span_tokens, nullptr, 1);
}

// Every position must be below this.
constexpr int64_t capacity(const CacheView& cache) {
  return int64_t{cache.table_width} * cache.page_size;
}

// One token a row. Rows may share a sequence, which is how a prompt goes through.
struct TokenRows {
  int32_t count = 0;
  const int32_t* positions = nullptr;  // [count]; -1 is an idle row.
  const int32_t* sequences = nullptr;  // [count], not read for idle rows; null means 0, 1, 2...
};

}  // namespace lockstep::device
