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

constexpr int32_t kLeastSplit = 1 << attention::kLeastSplitShift;
constexpr int32_t kMaxWaves = 8;
constexpr int32_t kShortWaves = 4;    // About the blocks that a multiprocessor holds at once.
constexpr int32_t kBlocksToFill = 4;  // A device is full with a block for every 4 multiprocessors.
constexpr size_t kPartAlignment = 128;

int32_t micro_batch_rows(const DeviceInfo& device, int32_t rows) {
  return std::min({rows, attention::kMaxMicroBatch, device.multiprocessors});
}

// The positions that a grid must cover.
int32_t reach_of(int64_t capacity) {
  return static_cast<int32_t>(std::min(capacity, int64_t{model::kMaxPosition} + 1));
}

int32_t tree_levels(int32_t leaves) { return std::bit_width(static_cast<uint32_t>(leaves - 1)); }

// Where each part starts. The first is the split shifts.
struct WorkspaceLayout {
  size_t work_list = 0;
  size_t arrivals = 0;
  size_t totals = 0;
  size_t sums = 0;
  size_t end = 0;
};

WorkspaceLayout lay_out_workspace(const DeviceInfo& device, const AttentionConfig& config,
                                  int32_t rows, size_t slots) {
  if (slots == 0) return {};
  const auto part = [](size_t bytes) { return divide_up(bytes, kPartAlignment) * kPartAlignment; };
  const size_t micro_batches = divide_up(rows, micro_batch_rows(device, rows));
  const size_t heads = config.query_heads;
  WorkspaceLayout layout;
  layout.work_list = part(micro_batches * sizeof(int32_t));
  layout.arrivals = layout.work_list + part(micro_batches * slots * sizeof(attention::Split));
  layout.totals = layout.arrivals + part(rows * heads * sizeof(uint32_t));
  layout.sums = layout.totals + part(slots * heads * sizeof(float2));
  layout.end = layout.sums + part(slots * heads * config.head_size * sizeof(float));
  return layout;
}

// It never shrinks as the limits grow.
attention::SplitBudget split_budget(const DeviceInfo& device, const AttentionConfig& config,
                                    const AttentionLimits& limits, size_t workspace_bytes) {
  const auto slots_in = [&](int32_t waves) {
    return waves * device.multiprocessors / config.kv_heads;
  };
  int32_t row_splits =
      std::min(device.multiprocessors, divide_up(reach_of(limits.capacity), kLeastSplit));
  if (limits.splits > 0) row_splits = std::min(row_splits, limits.splits);
  int32_t slots = std::min(slots_in(kMaxWaves), micro_batch_rows(device, limits.rows) * row_splits);
  while (lay_out_workspace(device, config, limits.rows, slots).end > workspace_bytes) --slots;
  if (std::min(slots, row_splits) < 2) return {};
  return {.slots = slots,
          .short_slots = std::min(slots, slots_in(kShortWaves)),
          .row_splits = row_splits};
}

attention::SplitBudget split_budget(const DeviceInfo& device, const AttentionParams& params) {
  return split_budget(device, params.config,
                      {params.rows.count, capacity(params.cache), params.max_splits},
                      params.workspace_bytes);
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
  const int32_t reach = reach_of(capacity(params.cache));
  const int32_t tiles = divide_up(std::min(plan.split_positions, reach), attention::kTileTokens);
  // A row's splits are numbered from 0, unless a window leaves some out.
  int32_t numbers = divide_up(reach, kLeastSplit);
  if (params.config.window == 0 || plan.slots == 0) numbers = std::clamp(plan.slots, 1, numbers);
  return attention::lay_out_shared(
      {.profile = params.profile,
       .head_size = params.config.head_size,
       .element_bytes = model::cache_element_bytes(params.config),
       .heads = plan.heads_per_block,
       .query_sets = needs_sink_queries(params.config) ? 2 : 1,
       .tile_levels = tree_levels(tiles),
       .bundle_levels = tree_levels(divide_up(numbers, 1 << attention::kBundleShift))});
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

attention::Arguments make_arguments(const DeviceInfo& device, const AttentionParams& params,
                                    const AttentionPlan& plan) {
  const AttentionConfig& config = params.config;
  attention::Arguments arguments{params};
  if (!needs_sink_queries(config)) arguments.sink_queries = nullptr;
  if (config.position.scheme != model::PositionScheme::kAlibi) arguments.alibi_slopes = nullptr;
  arguments.micro_batch_rows = plan.micro_batch_rows;
  arguments.group_size = model::group_size(config);
  arguments.heads_per_block = plan.heads_per_block;
  arguments.longest_shift = tree_levels(plan.split_positions);
  arguments.element_bytes = model::cache_element_bytes(config);
  arguments.capacity = capacity(params.cache);
  arguments.score_scale =
      static_cast<float>(1.4426950408889634 / std::sqrt(config.head_size) * config.key_scale);
  arguments.shared = shared_layout(params, plan);

  arguments.budget = split_budget(device, params);
  const WorkspaceLayout parts = lay_out_workspace(device, config, params.rows.count, plan.slots);
  auto* workspace = static_cast<std::byte*>(params.workspace);
  arguments.split_shifts = reinterpret_cast<int32_t*>(workspace);
  arguments.work_list = reinterpret_cast<attention::Split*>(workspace + parts.work_list);
  arguments.arrivals = reinterpret_cast<uint32_t*>(workspace + parts.arrivals);
  arguments.split_totals = reinterpret_cast<float2*>(workspace + parts.totals);
  arguments.split_sums = reinterpret_cast<float*>(workspace + parts.sums);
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
  const int32_t slots = split_budget(device, config, limits, SIZE_MAX).slots;
  return lay_out_workspace(device, config, limits.rows, slots).end;
}

AttentionPlan plan_attention(const DeviceInfo& device, const AttentionParams& params) {
  model::validate(params.config);
  require(params.rows.count >= 0 && capacity(params.cache) > 0,
          "attention needs a count of rows and a cache with room for a token");
  AttentionPlan plan;
  if (params.rows.count == 0) return plan;
  plan.micro_batch_rows = micro_batch_rows(device, params.rows.count);
  plan.micro_batches = divide_up(params.rows.count, plan.micro_batch_rows);

  const attention::SplitBudget budget = split_budget(device, params);
  plan.slots = budget.slots;
  plan.workspace_bytes =
      lay_out_workspace(device, params.config, params.rows.count, plan.slots).end;
  if (plan.slots > 0) plan.split_shifts = static_cast<const int32_t*>(params.workspace);
  for (int32_t shift = attention::kLeastSplitShift;; ++shift) {
    plan.split_positions = 1 << shift;
    plan.splits = divide_up(reach_of(capacity(params.cache)), plan.split_positions);
    const bool fits = budget.allows(shift, plan.micro_batch_rows * plan.splits, plan.splits);
    if (plan.splits == 1 || fits) break;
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
  attention::Arguments arguments = make_arguments(device, params, plan);

  if (params.dump.scores != nullptr) clear_dump(params, stream);
  if (plan.slots > 0 && !params.reuse_work_list) attention::launch_work_list(arguments, stream);
  const dim3 block(attention::block_threads(params.profile, plan.heads_per_block));
  for (; arguments.micro_batch < plan.micro_batches; ++arguments.micro_batch) {
    const int32_t rows_left = params.rows.count - arguments.micro_batch * plan.micro_batch_rows;
    const dim3 grid(params.config.query_heads / plan.heads_per_block,
                    plan.slots + std::min(plan.micro_batch_rows, rows_left));
    void* argument = &arguments;
    check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, block, &argument,
                           plan.shared_bytes, stream),
          "launching attention");
  }
}

}  // namespace lockstep::device
