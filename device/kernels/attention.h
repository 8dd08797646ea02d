// Decode attention over a cache that already holds each row's own token.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "device/kernels/cache_view.h"
#include "device/kernels/device_info.h"
#include "model/config.h"

namespace lockstep::device {

// What a block works on. Automatic takes a KV head's whole group of query heads if that fills the
// device, or if the environment variable LOCKSTEP_FORCE_HEAD_GROUP is 1.
enum class Dispatch : uint8_t { kAutomatic, kHeadGroup, kSingleHead };

// Sequences g * width to g * width + width - 1 are the beams of one group. Sequence s finds an
// earlier position j in beam sources[s, j] of its group, and its newest position in itself.
struct Beams {
  int32_t width = 1;
  const int32_t* sources = nullptr;  // [sequences, capacity(cache)]; not read for width 1.
};

// A score is written where the mask is 1. Everything else is zeroed.
struct ScoreDump {
  float* scores = nullptr;  // [rows, query_heads, capacity(cache)]; null asks for no dump.
  uint8_t* mask = nullptr;  // [rows, capacity(cache)]
};

struct AttentionParams {
  model::AttentionConfig config;
  model::Profile profile = model::Profile::kFp32;
  CacheView cache;
  TokenRows rows;
  Beams beams;
  const uint16_t* queries = nullptr;       // [rows, query_width]
  const uint16_t* sink_queries = nullptr;  // [rows, query_width], if needs_sink_queries().
  const float* alibi_slopes = nullptr;     // From alibi_slopes().
  uint16_t* output = nullptr;              // [rows, query_width]; zeros for an idle row.
  void* workspace = nullptr;               // It may hold anything. Its size caps the splits.
  size_t workspace_bytes = 0;
  int32_t max_splits = 0;  // Of one row; 0 leaves it to the dispatcher.
  // The workspace is as an earlier call left it, whose shapes and positions were this one's. So the
  // layers of a step share one work list.
  bool reuse_work_list = false;
  Dispatch dispatch = Dispatch::kAutomatic;
  ScoreDump dump;
};

// How a call is cut into launches and blocks. No choice here changes a bit of the output. The host
// knows no lengths, so it only makes room: the device splits the rows by what they hold.
struct AttentionPlan {
  int32_t micro_batches = 0;
  int32_t micro_batch_rows = 0;
  int32_t slots = 0;  // Room for this many splits in a micro-batch. An unsplit row takes none.
  // What the device chooses if every row fills the cache's capacity. No split is ever longer.
  int32_t splits = 1;
  int32_t split_positions = 0;
  int32_t heads_per_block = 1;
  int32_t shared_bytes = 0;
  size_t workspace_bytes = 0;  // What the call uses.
  // [micro_batches], in the workspace: log2 of the span that the device chose. Null with no slots.
  const int32_t* split_shifts = nullptr;
};

struct AttentionLimits {
  int32_t rows = 0;
  int64_t capacity = 0;
  int32_t splits = 0;  // Of one row; 0 leaves it to the dispatcher.
};

// Enough for every call within the limits. It is 0 when no such call would split.
size_t attention_workspace_bytes(const DeviceInfo& device, const model::AttentionConfig& config,
                                 const AttentionLimits& limits);

// What launch_attention would do. It follows no pointer and makes no CUDA call.
AttentionPlan plan_attention(const DeviceInfo& device, const AttentionParams& params);

// `device` describes the current device.
void launch_attention(const DeviceInfo& device, const AttentionParams& params, cudaStream_t stream);

}  // namespace lockstep::device
