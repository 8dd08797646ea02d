// Adds the bias, rotates, rounds the queries, and stores the keys and values, in one kernel.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "device/kernels/cache_view.h"
#include "model/config.h"

namespace lockstep::device {

// Whether sinks are scored with a second query, so that `sink_queries` is needed.
constexpr bool needs_sink_queries(const model::AttentionConfig& config) {
  return config.position_shift && config.sinks > 0 && model::is_rotary(config.position);
}

// An idle row reads and writes nothing.
struct AppendParams {
  model::AttentionConfig config;
  CacheView cache;
  TokenRows rows;
  const float* projected = nullptr;        // [rows, qkv_width]
  const uint16_t* bias = nullptr;          // [qkv_width], or null.
  const uint64_t* rotary_turns = nullptr;  // From rotary_turns().
  uint16_t* queries = nullptr;       // [rows, query_width]. If null, their columns are not read.
  uint16_t* sink_queries = nullptr;  // [rows, query_width], if needs_sink_queries().
};

void launch_append(const AppendParams& params, cudaStream_t stream);

}  // namespace lockstep::device
