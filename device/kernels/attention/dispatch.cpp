// Cuts an attention call into micro-batches, splits and blocks, and launches it.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <string_view>

#include "device/kernels/append.h"
#include "device/kernels/attention.h"
#include "device/kernels/attention/kernel_table.h"
#include "device/kernels/cuda_error.h"

namespace lockstep::device {
namespace {

using model::AttentionConfig;

constexpr int32_t kMaxMicroBatch = 144;
constexpr int32_t kLeastSplitShift = 9;
constexpr int32_t kMaxWaves = 8;
constexpr int32_t kBlocksToFill = 4;  // A device is full with a block for every 4 multiprocessors.
constexpr size_t kPartAlignment = 128;

struct WorkspaceLayout {
  size_t arrivals = 0;  // The size of each part, in order.
  size_t totals = 0;
  size_t sums = 0;

  [[nodiscard]] size_t bytes() const { return arrivals + totals + sums; }
};

WorkspaceLayout lay_out_workspace(const AttentionConfig& config, int32_t rows, int32_t splits) {
  if (splits == 1) return {};
  const auto part = [](size_t bytes) { return divide_up(bytes, kPartAlignment) * kPartAlignment; };
  const size_t heads = static_cast<size_t>(rows) * config.query_heads;
  return {.arrivals = part(heads * sizeof(uint32_t)),
          .totals = part(heads * splits * sizeof(float2)),
          .sums = part(heads * splits * config.head_size * sizeof(float))};
}

int32_t micro_batch_rows(const DeviceInfo& device, int32_t rows) {
  return std::min({rows, kMaxMicroBatch, device.multiprocessors});
}

// The positions that a grid must cover.
int32_t reach_of(int64_t capacity) {
  return static_cast<int32_t>(std::min(capacity, int64_t{model::kMaxPosition} + 1));
}

int32_t tree_levels(int32_t leaves) { return std::bit_width(static_cast<uint32_t>(leaves - 1)); }

int32_t most_splits(const DeviceInfo& device, const AttentionConfig& config, int32_t rows) {
  const int32_t within_waves = kMaxWaves * device.multiprocessors / (config.kv_heads * rows);
  return std::clamp(within_waves, 1, device.multiprocessors);
}

bool is_head_group_forced() {
  const char* value = std::getenv("LOCKSTEP_FORCE_HEAD_GROUP");
  return value != nullptr && std::string_view(value) == "1";
}

bool wants_head_group(const DeviceInfo& device, const AttentionParams& params,
                      const AttentionPlan& plan) {
  if (params.dispatch != Dispatch::kAutomatic) return params.dispatch == Dispatch::kHeadGroup;
  const int32_t blocks = params.config.kv_heads * plan.micro_batch_rows * plan.splits;
  return blocks * kBlocksToFill >= device.multiprocessors || is_head_group_forced();
}

attention::SharedLayout shared_layout(const AttentionParams& params, const AttentionPlan& plan) {
  const int32_t positions = std::min(plan.split_positions, reach_of(capacity(params.cache)));
  return attention::lay_out_shared(
      {.profile = params.profile,
       .head_size = params.config.head_size,
       .heads = plan.heads_per_block,
       .query_sets = needs_sink_queries(params.config) ? 2 : 1,
       .tile_levels = tree_levels(divide_up(positions, attention::kTileTokens)),
       .split_levels = tree_levels(plan.splits)});
}

void validate_buffers(const AttentionParams& params) {
  validate(params.cache);
  require(params.beams.width == 1 || params.beams.sources != nullptr,
          "beams need their table of sources");
  require(!needs_sink_queries(params.config) || params.sink_queries != nullptr,
          "position shift needs sink_queries");
  require(params.config.position.scheme != model::PositionScheme::kAlibi ||
              params.alibi_slopes != nullptr,
          "ALiBi needs its slopes");
  require(params.dump.scores == nullptr || params.dump.mask != nullptr,
          "a dump of scores needs a mask");
  require(is_vector_aligned(params.queries) && is_vector_aligned(params.sink_queries) &&
              is_vector_aligned(params.output) && is_vector_aligned(params.workspace),
          "attention's buffers must be aligned to 16 bytes");
}

attention::Kernel find_kernel(const DeviceInfo& device, const AttentionParams& params) {
  const auto key = attention::key_of(params.profile, params.config, params.beams.width);
  const attention::Kernel kernel =
      attention::KernelTable::of(device, params.config.element).find(key);
  if (kernel != nullptr) return kernel;
  throw std::invalid_argument(
      fmt::format("no attention kernel takes head size {} and beam width {} on sm_{}",
                  key.head_size, key.beam_width, device.architecture));
}

attention::Arguments make_arguments(const AttentionParams& params, const AttentionPlan& plan) {
  const AttentionConfig& config = params.config;
  attention::Arguments arguments{params};
  if (!needs_sink_queries(config)) arguments.sink_queries = nullptr;
  if (config.position.scheme != model::PositionScheme::kAlibi) arguments.alibi_slopes = nullptr;
  arguments.group_size = model::group_size(config);
  arguments.heads_per_block = plan.heads_per_block;
  arguments.split_shift = tree_levels(plan.split_positions);
  arguments.element_bytes = model::cache_element_bytes(config);
  arguments.capacity = capacity(params.cache);
  arguments.score_scale =
      static_cast<float>(1.4426950408889634 / std::sqrt(config.head_size) * config.key_scale);
  arguments.shared = shared_layout(params, plan);

  const WorkspaceLayout parts = lay_out_workspace(config, plan.micro_batch_rows, plan.splits);
  auto* workspace = static_cast<std::byte*>(params.workspace);
  arguments.arrivals = reinterpret_cast<uint32_t*>(workspace);
  arguments.split_totals = reinterpret_cast<float2*>(workspace + parts.arrivals);
  arguments.split_sums = reinterpret_cast<float*>(workspace + parts.arrivals + parts.totals);
  return arguments;
}

void clear_dump(const AttentionParams& params, cudaStream_t stream) {
  const size_t entries = params.rows.count * capacity(params.cache);
  const size_t score_bytes = entries * params.config.query_heads * sizeof(float);
  check(cudaMemsetAsync(params.dump.scores, 0, score_bytes, stream), "clearing the dumped scores");
  check(cudaMemsetAsync(params.dump.mask, 0, entries, stream), "clearing the dumped mask");
}

}  // namespace

size_t attention_workspace_bytes(const DeviceInfo& device, const AttentionConfig& config,
                                 const AttentionLimits& limits) {
  int32_t cap = std::max(1, divide_up(reach_of(limits.capacity), 1 << kLeastSplitShift));
  if (limits.splits > 0) cap = std::min(cap, limits.splits);
  // Fewer rows split more, so any batch may be the one that needs the most.
  size_t bytes = 0;
  for (int32_t rows = 1; rows <= micro_batch_rows(device, limits.rows); ++rows) {
    const int32_t splits = std::min(cap, most_splits(device, config, rows));
    bytes = std::max(bytes, lay_out_workspace(config, rows, splits).bytes());
  }
  return bytes;
}

AttentionPlan plan_attention(const DeviceInfo& device, const AttentionParams& params) {
  model::validate(params.config);
  require(params.rows.count >= 0 && capacity(params.cache) > 0,
          "attention needs a count of rows and a cache with room for a token");
  AttentionPlan plan;
  if (params.rows.count == 0) return plan;
  plan.micro_batch_rows = micro_batch_rows(device, params.rows.count);
  plan.micro_batches = divide_up(params.rows.count, plan.micro_batch_rows);

  const int32_t most = most_splits(device, params.config, plan.micro_batch_rows);
  for (plan.split_positions = 1 << kLeastSplitShift;; plan.split_positions *= 2) {
    plan.splits = divide_up(reach_of(capacity(params.cache)), plan.split_positions);
    plan.workspace_bytes =
        lay_out_workspace(params.config, plan.micro_batch_rows, plan.splits).bytes();
    if (plan.splits <= most && plan.workspace_bytes <= params.workspace_bytes) break;
  }

  if (wants_head_group(device, params, plan))
    plan.heads_per_block = model::group_size(params.config);
  // A large group over a very long split has too deep a stack.
  if (shared_layout(params, plan).total > attention::shared_budget(device))
    plan.heads_per_block = 1;
  plan.shared_bytes = shared_layout(params, plan).total;
  return plan;
}

void launch_attention(const DeviceInfo& device, const AttentionParams& params,
                      cudaStream_t stream) {
  if (params.rows.count == 0) return;
  validate_buffers(params);
  const AttentionPlan plan = plan_attention(device, params);
  const attention::Kernel kernel = find_kernel(device, params);
  attention::Arguments arguments = make_arguments(params, plan);

  if (params.dump.scores != nullptr) clear_dump(params, stream);
  if (plan.splits > 1) {
    const size_t bytes =
        lay_out_workspace(params.config, plan.micro_batch_rows, plan.splits).arrivals;
    check(cudaMemsetAsync(arguments.arrivals, 0, bytes, stream), "clearing attention's counters");
  }
  const dim3 block(attention::block_threads(params.profile, plan.heads_per_block));
  for (; arguments.first_row < params.rows.count; arguments.first_row += plan.micro_batch_rows) {
    const dim3 grid(plan.splits, params.config.query_heads / plan.heads_per_block,
                    std::min(plan.micro_batch_rows, params.rows.count - arguments.first_row));
    void* argument = &arguments;
    check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, block, &argument,
                           plan.shared_bytes, stream),
          "launching attention");
  }
}

}  // namespace lockstep::device
