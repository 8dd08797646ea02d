#include "device/runtime/prepared_step.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <string_view>
#include <utility>

#include "device/runtime/require.h"

namespace lockstep::device {
namespace {

void require_lanes(const RuntimeConfig& config, std::string_view what, size_t count) {
  require(std::cmp_equal(count, config->lanes), "got {} {} for {} lanes", count, what,
          config->lanes);
}

void require_token(const RuntimeConfig& config, int32_t token) {
  require(token >= 0 && token < config->vocabulary, "token {} is not in the vocabulary of {}",
          token, config->vocabulary);
}

std::vector<int32_t> live_lanes(const RuntimeConfig& config, const StepInput& input) {
  require_lanes(config, "requests", input.requests.size());
  require_lanes(config, "tokens", input.tokens.size());
  require_lanes(config, "positions", input.positions.size());
  std::vector<int32_t> live;
  for (int32_t lane = 0; lane < config->lanes; ++lane) {
    require(input.positions[lane] >= kIdlePosition, "lane {} has position {}; an idle one has -1",
            lane, input.positions[lane]);
    if (input.positions[lane] != kIdlePosition) live.push_back(lane);
  }
  return live;
}

void take_rows(const RuntimeConfig& config, const StepInput& input, std::span<const int32_t> live,
               PreparedStep& step) {
  std::vector<RequestId> requests;
  for (const int32_t lane : live) {
    if (input.tokens[lane] != kFedToken) require_token(config, input.tokens[lane]);
    step.requests[lane] = input.requests[lane];
    step.tokens[lane] = input.tokens[lane];
    step.positions[lane] = input.positions[lane];
    requests.push_back(input.requests[lane]);
  }
  std::ranges::sort(requests);
  const auto twice = std::ranges::adjacent_find(requests);
  if (twice != requests.end()) require(false, "request {} is in two lanes", *twice);
}

void take_remap(const RuntimeConfig& config, const StepInput& input, std::span<const int32_t> live,
                PreparedStep& step) {
  if (input.remap.empty()) return;
  require_lanes(config, "remap entries", input.remap.size());
  for (const int32_t lane : live) {
    const int32_t source = input.remap[lane];
    require(source >= 0 && source < config->lanes, "the remap fills lane {} from lane {} of {}",
            lane, source, config->lanes);
    step.remap[lane] = source;
  }
}

RowSampling normalise(const RuntimeConfig& config, model::SamplingParams params) {
  if (params.temperature == 0) {
    params.temperature = 1;
    params.top_k = 1;
    params.top_p = 1;
    params.min_p = 0;
  }
  model::validate(params);
  const int32_t top_k =
      params.top_k == 0 ? config->vocabulary : std::min(params.top_k, config->vocabulary);
  require(top_k <= *config->max_top_k, "top-k {} keeps more than the largest device top-k, {}",
          params.top_k, *config->max_top_k);
  return {.inverse_temperature = 1 / params.temperature,
          .top_k = top_k,
          .top_p = params.top_p,
          .min_p = params.min_p,
          .repetition_penalty = params.repetition_penalty,
          .frequency_penalty = params.frequency_penalty,
          .presence_penalty = params.presence_penalty,
          .logprobs = params.logprobs};
}

void take_sampling(const RuntimeConfig& config, const StepInput& input,
                   std::span<const int32_t> live, PreparedStep& step) {
  require(config->device_sampling, "sampling parameters were given, but device sampling is off");
  const bool shared = input.sampling.size() == 1;
  if (shared) {
    step.single_seed = input.sampling.front().seed;
  } else {
    require_lanes(config, "sets of sampling parameters", input.sampling.size());
  }

  StepSignature& signature = step.signature;
  bool greedy = true;
  for (const int32_t lane : live) {
    const model::SamplingParams& params = input.sampling[shared ? 0 : lane];
    step.sampling[lane] = normalise(config, params);
    if (!shared) step.seeds[lane] = params.seed;
    greedy = greedy && params.temperature == 0;
    signature.penalties = signature.penalties || model::has_penalties(params);
    signature.logprobs = signature.logprobs || params.logprobs != model::kNoLogprobs;
  }
  const bool argmax = greedy && !signature.penalties && !signature.logprobs && !config->force_top_k;
  signature.path = argmax ? SamplingPath::kArgmax : SamplingPath::kTopK;
  signature.feedback = config->feedback;
}

void require_history(const RuntimeConfig& config, const History& history, int32_t position) {
  require(std::cmp_equal(history.tokens.size(), position + 1),
          "a history of {} tokens does not end at position {}", history.tokens.size(), position);
  require(history.prompt_length >= 0 && history.prompt_length <= position + 1,
          "a history of {} tokens has no prompt of {}", position + 1, history.prompt_length);
  for (const int32_t token : history.tokens) require_token(config, token);
}

void take_histories(const RuntimeConfig& config, const StepInput& input, PreparedStep& step) {
  if (input.histories.empty()) return;
  require_lanes(config, "histories", input.histories.size());
  if (!input.reset || !step.signature.penalties) return;

  PaddedHistories& padded = step.histories;
  std::vector<int32_t> rebuilt;
  for (int32_t lane = 0; lane < config->lanes; ++lane) {
    if (!has_penalties(step.sampling[lane]) || input.histories[lane].tokens.empty()) continue;
    require_history(config, input.histories[lane], step.positions[lane]);
    padded.width = std::max(padded.width, step.positions[lane] + 1);
    rebuilt.push_back(lane);
  }
  padded.tokens.assign(static_cast<size_t>(config->lanes) * padded.width, -1);
  for (const int32_t lane : rebuilt) {
    const History& history = input.histories[lane];
    std::ranges::copy(history.tokens, &padded.tokens[static_cast<size_t>(lane) * padded.width]);
    padded.prompt_lengths[lane] = history.prompt_length;
  }
}

void make_room_for_drafts(PreparedStep& step, int32_t drafts) {
  step.signature.drafts = drafts;
  step.drafts.assign(static_cast<size_t>(drafts) * step.signature.lanes, kNoDraft);
}

void take_drafts(const RuntimeConfig& config, const StepInput& input, std::span<const int32_t> live,
                 PreparedStep& step) {
  if (input.drafts.empty()) return;
  require_lanes(config, "lists of drafts", input.drafts.size());
  for (const int32_t lane : live) {
    const std::vector<int32_t>& drafts = input.drafts[lane];
    require(std::ssize(drafts) <= config->max_drafts, "lane {} has {} drafts, and the most is {}",
            lane, drafts.size(), config->max_drafts);
    for (const int32_t token : drafts) require_token(config, token);
    step.draft_counts[lane] = static_cast<int32_t>(drafts.size());
  }
  const uint32_t most = std::ranges::max(step.draft_counts);
  if (most == 0) return;
  // The room doubles, which keeps the graphs few.
  make_room_for_drafts(step,
                       std::min(static_cast<int32_t>(std::bit_ceil(most)), config->max_drafts));
  for (const int32_t lane : live) {
    for (int32_t level = 0; level < step.draft_counts[lane]; ++level) {
      step.drafts[level * step.signature.lanes + lane] = input.drafts[lane][level];
    }
  }
}

// Live lanes are copied over this, so whatever an idle one carried is never looked at.
PreparedStep neutral_step(const RuntimeConfig& config, bool sampled) {
  const size_t lanes = config->lanes;
  PreparedStep step{.requests = std::vector<RequestId>(lanes),
                    .tokens = std::vector<int32_t>(lanes),
                    .positions = std::vector<int32_t>(lanes, kIdlePosition),
                    .remap = std::vector<int32_t>(lanes),
                    .histories = {.prompt_lengths = std::vector<int32_t>(lanes, -1)},
                    .draft_counts = std::vector<int32_t>(lanes)};
  std::iota(step.remap.begin(), step.remap.end(), 0);
  if (sampled) {
    step.sampling.resize(config->sampler_rows);
    step.seeds.assign(lanes, model::kNoSeed);
  }
  return step;
}

}  // namespace

std::vector<int32_t> PreparedStep::last_positions() const {
  std::vector<int32_t> last = positions;
  for (size_t lane = 0; lane < last.size(); ++lane) last[lane] += draft_counts[lane];
  return last;
}

PreparedStep prepare_step(const RuntimeConfig& config, const StepInput& input,
                          TableNormaliser& tables) {
  const std::vector<int32_t> live = live_lanes(config, input);
  PreparedStep step = neutral_step(config, !input.sampling.empty());
  step.signature.lanes = config.lane_bucket(live.empty() ? 0 : live.back() + 1);
  step.reset = input.reset;
  take_rows(config, input, live, step);
  take_remap(config, input, live, step);
  if (!input.sampling.empty()) take_sampling(config, input, live, step);
  take_histories(config, input, step);
  take_drafts(config, input, live, step);
  step.table =
      tables.normalise(config->layout, input.table, step.last_positions(), step.signature.feedback);
  step.signature.table_width = step.table->width;
  return step;
}

PageTable prepare_prompt(const RuntimeConfig& config, const PromptInput& input) {
  const size_t rows = input.tokens.size();
  require(rows > 0 && std::cmp_less_equal(rows, config->prompt_rows),
          "a prefill takes 1 to {} rows, not {}", config->prompt_rows, rows);
  require(input.positions.size() == rows && input.table_rows.size() == rows,
          "got {} positions and {} table rows for {} prompt tokens", input.positions.size(),
          input.table_rows.size(), rows);
  for (size_t row = 0; row < rows; ++row) {
    require_token(config, input.tokens[row]);
    require(input.positions[row] >= 0, "prompt row {} has position {}", row, input.positions[row]);
  }
  PageTable table = normalise_prompt_table(config->layout, input);
  require(std::cmp_less_equal(table.entries.size() / table.width, config->lanes),
          "a prefill's table has more rows than the {} lanes", config->lanes);
  return table;
}

PreparedStep idle_step(const RuntimeConfig& config, const StepSignature& signature) {
  require(signature.lanes > 0 && config.lane_bucket(signature.lanes) == signature.lanes,
          "no step runs {} of the {} lanes", signature.lanes, config->lanes);
  const int32_t width = signature.table_width;
  require(width > 0 && width <= config->layout.width && width % kTableAlignment == 0,
          "no table has a width of {}", width);
  const bool sampled = signature.path != SamplingPath::kLogits;
  require(!sampled || config->device_sampling, "device sampling is off");
  require(signature.feedback == (sampled && config->feedback),
          "the signature's feedback is not the configuration's");
  require(signature.path == SamplingPath::kTopK || !(signature.penalties || signature.logprobs),
          "only the top-k path has penalties and logprobs");
  require(signature.drafts >= 0 && signature.drafts <= config->max_drafts,
          "no step has room for {} drafts", signature.drafts);

  PreparedStep step = neutral_step(config, sampled);
  step.signature = signature;
  make_room_for_drafts(step, signature.drafts);
  step.table = std::make_shared<const PageTable>(PageTable{
      .width = width, .entries = std::vector<int32_t>(static_cast<size_t>(config->lanes) * width)});
  return step;
}

}  // namespace lockstep::device
