#include "device/runtime/step_executor.h"

#include <algorithm>
#include <utility>

namespace lockstep::device {
namespace {

constexpr size_t kEntryBytes = sizeof(int32_t);

size_t row_entries(const RuntimeConfig& config) {
  return 2 * static_cast<size_t>(config->sampler_rows);
}

size_t table_entries(const RuntimeConfig& config) {
  return static_cast<size_t>(config->lanes) * config.first_layout().width;
}

size_t prompt_entries(const RuntimeConfig& config) {
  return 3 * static_cast<size_t>(config->prompt_rows) + table_entries(config);
}

// Sampler rows past the lanes are always idle, and the sampler reads no logits of an idle row.
size_t logit_count(const RuntimeConfig& config) {
  return static_cast<size_t>(config.decode_rows()) * config->vocabulary;
}

size_t attention_elements(const RuntimeConfig& config, const ModelShape& model) {
  if (!config->observe) return 0;
  const size_t layers = model.layers;
  return std::max(layers * config.decode_rows(), (layers - 1) * config->prompt_rows) *
         model.query_width;
}

size_t step_upload_bytes(const RuntimeConfig& config) {
  return (row_entries(config) + table_entries(config)) * kEntryBytes +
         DeviceSampler::upload_bytes(config) + PenaltyCounts::upload_bytes(config) +
         DraftBuffers::upload_bytes(config);
}

// A step's block comes round again only after that step was read, so it is never waited for.
size_t step_blocks(const RuntimeConfig& config) { return config->steps_in_flight; }

// A long prompt has no reads between its prefills. With a block to spare, the host fills one while
// the device works through another.
size_t prompt_blocks(const RuntimeConfig& config) { return step_blocks(config) + 1; }

std::vector<uint64_t> stream_keys(const Roster& roster, size_t sampler_rows) {
  std::vector<uint64_t> keys(sampler_rows);
  std::ranges::transform(roster.lanes(), keys.begin(), &LaneState::stream_key);
  return keys;
}

}  // namespace

StepExecutor::StepExecutor(const RuntimeConfig& config, const Stream& stream, DeviceModel& model,
                           StreamProgress& progress, Allocator& allocator)
    : config_(config),
      stream_(stream),
      model_(model),
      shape_(model.shape()),
      rows_(row_entries(config), allocator),
      fed_tokens_(config->lanes, allocator),
      table_(table_entries(config), allocator),
      prompt_(prompt_entries(config), allocator),
      logits_(logit_count(config), allocator),
      attention_(attention_elements(config, shape_), allocator),
      sampler_(config, stream, allocator),
      counts_(config, stream, allocator),
      drafts_(config, allocator),
      step_staging_(stream, progress, step_blocks(config), step_upload_bytes(config), allocator),
      prompt_staging_(stream, progress, prompt_blocks(config), prompt_.size_bytes(), allocator) {
  sampler_.clear();
  counts_.clear();
}

RuntimeBytes StepExecutor::planned_bytes(const RuntimeConfig& config, const ModelShape& model) {
  const size_t entries =
      row_entries(config) + config->lanes + table_entries(config) + prompt_entries(config);
  return {.device = entries * kEntryBytes + logit_count(config) * sizeof(float) +
                    attention_elements(config, model) * sizeof(uint16_t) +
                    DeviceSampler::device_bytes(config) + PenaltyCounts::device_bytes(config) +
                    DraftBuffers::device_bytes(config),
          .pinned = step_blocks(config) * step_upload_bytes(config) +
                    prompt_blocks(config) * prompt_entries(config) * kEntryBytes};
}

size_t StepExecutor::output_bytes(const RuntimeConfig& config, const ModelShape& model) {
  return DeviceSampler::download_bytes(config) + DraftBuffers::download_bytes(config) +
         logit_count(config) * sizeof(float) + attention_elements(config, model) * sizeof(uint16_t);
}

StepOutputs StepExecutor::decode(const PreparedStep& step, const Roster& roster, Launch launch,
                                 RuntimeStatistics& statistics) {
  const StepSignature& signature = step.signature;
  Contents contents = refresh(step, roster, launch, statistics);
  if (launch == Launch::kGraph) {
    graph_for(signature, statistics).launch(stream_);
  } else {
    enqueue(signature);
  }

  // What the feedback kernel does to the rows.
  for (int32_t lane = 0; signature.feedback && lane < signature.lanes; ++lane) {
    if (step.positions[lane] == kIdlePosition) continue;
    contents.rows[lane] = token_fed_from(lane);
    ++contents.rows[config_->sampler_rows + lane];
  }
  // What verifying does to them depends on the drafts.
  if (signature.drafts > 0) contents.rows.clear();
  contents_ = std::move(contents);

  StepOutputs outputs{.attention = attention_region(shape_.layers, signature.rows())};
  const bool sampled = signature.path != SamplingPath::kLogits;
  if (sampled) outputs.samples = sampler_.outputs(signature);
  if (sampled && signature.drafts > 0) outputs.accepted = drafts_.accepted(signature);
  if (!sampled || config_->observe) {
    outputs.logits = {logits_.data(), sizeof(float) * signature.rows() * config_->vocabulary};
  }
  return outputs;
}

StepExecutor::Contents StepExecutor::refresh(const PreparedStep& step, const Roster& roster,
                                             Launch launch, RuntimeStatistics& statistics) {
  const std::optional<Contents> held = std::exchange(contents_, std::nullopt);
  Contents next{step.signature, launch, encode_rows(step), step.table, step.sampling};
  const bool switched = !held || held->signature != next.signature || held->launch != launch;
  const bool everything = switched || step.reset || !step.signature.feedback;

  step_staging_.begin();
  counts_.refresh(step, step_staging_, statistics);
  drafts_.upload(step, step_staging_);
  if (everything || next.rows != held->rows) {
    step_staging_.upload(rows_.data(), next.rows);
    if (std::ranges::count(step.tokens, kFedToken) > 0) {
      launch_resolve_tokens(feedback_params(), stream_.get());
    }
    ++statistics.row_uploads;
  }
  if (everything || (next.table != held->table && *next.table != *held->table)) {
    step_staging_.upload(table_.data(), next.table->entries);
    ++statistics.table_uploads;
  }
  if (step.signature.path != SamplingPath::kLogits) {
    if (everything || next.sampling != held->sampling) {
      sampler_.upload_parameters(next.sampling, step_staging_);
      ++statistics.sampling_uploads;
    }
    sampler_.upload_seeds(stream_keys(roster, config_->sampler_rows), step_staging_);
  }
  step_staging_.end();
  return next;
}

std::vector<int32_t> StepExecutor::encode_rows(const PreparedStep& step) const {
  const size_t sampler_rows = config_->sampler_rows;
  std::vector<int32_t> rows(sampler_rows, 0);
  rows.resize(2 * sampler_rows, kIdlePosition);
  for (size_t lane = 0; lane < step.tokens.size(); ++lane) {
    const int32_t token = step.tokens[lane];
    rows[lane] = token == kFedToken ? token_fed_from(step.remap[lane]) : token;
    rows[sampler_rows + lane] = step.positions[lane];
  }
  return rows;
}

// A graph freezes its arguments, so nothing here may depend on more than the signature.
void StepExecutor::enqueue(const StepSignature& signature) {
  if (signature.drafts > 0) return enqueue_with_drafts(signature);
  const FeedbackParams rows = feedback_params();
  model_.decode({.count = signature.lanes,
                 .tokens = rows.tokens,
                 .positions = rows.positions,
                 .table = table_.data(),
                 .table_width = signature.table_width},
                attention_.data(), logits_.data());
  if (signature.path == SamplingPath::kLogits) return;
  sampler_.launch(signature, 0, logits_.data(), rows.positions, counts_.data());
  if (signature.feedback) launch_feedback(rows, sampler_.tokens(signature, 0), stream_.get());
}

// The model runs all levels at once. The sampler takes them in turn, so that each finds the penalty
// counts that a step of its own would, and a rejected draft is never counted.
void StepExecutor::enqueue_with_drafts(const StepSignature& signature) {
  const DraftParams drafts = drafts_.params(feedback_params(), signature);
  launch_spread_drafts(drafts, stream_.get());
  model_.decode({.count = signature.rows(),
                 .tokens = drafts.tokens,
                 .positions = drafts.positions,
                 .table_rows = drafts.table_rows,
                 .table = table_.data(),
                 .table_width = signature.table_width},
                attention_.data(), logits_.data());
  if (signature.path == SamplingPath::kLogits) return;
  const size_t level_logits = static_cast<size_t>(signature.lanes) * config_->vocabulary;
  for (int32_t level = 0; level <= signature.drafts; ++level) {
    sampler_.launch(signature, level, logits_.data() + level * level_logits, drafts.lanes.positions,
                    counts_.data());
    launch_verify_drafts(drafts, level, sampler_.tokens(signature, level), stream_.get());
  }
}

const Graph& StepExecutor::graph_for(const StepSignature& signature,
                                     RuntimeStatistics& statistics) {
  const auto [graph, captured] =
      graphs_.try_emplace(signature, stream_, [&] { enqueue(signature); });
  if (captured) ++statistics.graph_captures;
  return graph->second;
}

StepOutputs StepExecutor::prefill(const PromptInput& input, const PageTable& table) {
  std::vector<int32_t> entries;
  for (const auto* part : {&input.tokens, &input.positions, &input.table_rows, &table.entries}) {
    entries.insert(entries.end(), part->begin(), part->end());
  }
  prompt_staging_.begin();
  prompt_staging_.upload(prompt_.data(), entries);
  prompt_staging_.end();

  const size_t rows = input.tokens.size();
  model_.prefill({.count = static_cast<int32_t>(rows),
                  .tokens = prompt_.data(),
                  .positions = prompt_.data() + rows,
                  .table_rows = prompt_.data() + 2 * rows,
                  .table = prompt_.data() + 3 * rows,
                  .table_width = table.width},
                 attention_.data());
  return {.attention = attention_region(shape_.layers - 1, rows)};
}

FeedbackParams StepExecutor::feedback_params() const {
  return {.lanes = config_->lanes,
          .tokens = rows_.data(),
          .positions = rows_.data() + config_->sampler_rows,
          .fed_tokens = fed_tokens_.data()};
}

DeviceRegion StepExecutor::attention_region(size_t layers, size_t rows) const {
  if (!config_->observe) return {};
  return {attention_.data(), layers * rows * shape_.query_width * sizeof(uint16_t)};
}

}  // namespace lockstep::device
