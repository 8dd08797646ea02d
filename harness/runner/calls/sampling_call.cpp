#include <fmt/core.h>

#include <algorithm>

#include "device/kernels/sampler.h"
#include "harness/runner/calls/calls.h"
#include "harness/runner/calls/workbench.h"
#include "harness/runner/scenarios/scenario_run.h"
#include "traces/recipes.h"

namespace lockstep::runner {
namespace {

using model::kMaxTopLogprobs;
using traces::SamplingCall;
using traces::SamplingRow;

// Uploads one field of every row.
template <typename Field>
auto* column(const SamplingCall& call, Workbench& bench, const std::string& name, Field field) {
  std::vector<std::decay_t<decltype(field(model::SamplingParams()))>> values;
  values.reserve(call.rows.size());
  for (const SamplingRow& row : call.rows) values.push_back(field(row.sampling));
  return bench.input(name, values);
}

template <typename Test>
bool any_row(const SamplingCall& call, Test test) {
  return std::ranges::any_of(call.rows, test, &SamplingRow::sampling);
}

uint64_t draw_of(const SamplingRow& row) {
  return row.draw.value_or(reference::draw(row.sampling.seed, row.position));
}

// The device makes its own draws; a row that names its draw then replaces it.
const uint64_t* make_draws(const SamplingCall& call, const int32_t* positions, Workbench& bench) {
  const device::DrawParams params{
      .seeds = column(call, bench, "seeds", [](auto p) { return static_cast<uint64_t>(p.seed); }),
      .positions = positions,
      .rows = static_cast<int32_t>(call.rows.size()),
      .draws = bench.output<uint64_t>("draws", call.rows.size())};
  device::launch_draws(params, bench.stream().get());
  std::vector<uint64_t> draws = bench.read(params.draws, call.rows.size());
  for (size_t row = 0; row < draws.size(); ++row) {
    draws[row] = call.rows[row].draw.value_or(draws[row]);
  }
  return bench.input("draws", draws);
}

device::SamplerFilters make_filters(const SamplingCall& call, const int32_t* positions,
                                    Workbench& bench) {
  const auto greedy = [](const model::SamplingParams& p) { return p.temperature == 0; };
  if (!any_row(call, [&](auto p) { return !greedy(p) || has_penalties(p) || p.logprobs >= 0; })) {
    return {};
  }
  return {.inverse_temperature = column(call, bench, "inverse temperatures",
                                        [&](auto p) { return greedy(p) ? 1 : 1 / p.temperature; }),
          .top_k = column(call, bench, "top-k", [&](auto p) { return greedy(p) ? 1 : p.top_k; }),
          .top_p = column(call, bench, "top-p", [](auto p) { return p.top_p; }),
          .min_p = column(call, bench, "min-p", [](auto p) { return p.min_p; }),
          .draws = make_draws(call, positions, bench)};
}

device::SamplerPenalties make_penalties(const SamplingCall& call, Workbench& bench) {
  if (!any_row(call, model::has_penalties)) return {};
  std::vector<uint32_t> counts(call.rows.size() * call.vocabulary);
  for (size_t row = 0; row < call.rows.size(); ++row) {
    uint32_t* own = &counts[row * call.vocabulary];
    for (const int32_t token : call.rows[row].prompt) own[token] |= device::kInPrompt;
    for (const int32_t token : call.rows[row].output) ++own[token];
  }
  return {
      .counts = bench.input("token counts", counts),
      .repetition = column(call, bench, "repetition", [](auto p) { return p.repetition_penalty; }),
      .frequency = column(call, bench, "frequency", [](auto p) { return p.frequency_penalty; }),
      .presence = column(call, bench, "presence", [](auto p) { return p.presence_penalty; })};
}

device::SamplerLogprobs make_logprobs(const SamplingCall& call, Workbench& bench) {
  if (!any_row(call, [](auto p) { return p.logprobs >= 0; })) return {};
  const size_t rows = call.rows.size();
  return {.wanted = column(call, bench, "logprob counts", [](auto p) { return p.logprobs; }),
          .sampled = bench.output<float>("logprobs", rows),
          .top_tokens = bench.output<int32_t>("top tokens", rows * kMaxTopLogprobs),
          .top_logprobs = bench.output<float>("top logprobs", rows * kMaxTopLogprobs)};
}

model::Sample read_sample(const device::SamplerParams& params, size_t row, int32_t logprobs,
                          const Workbench& bench) {
  model::Sample sample{.token = bench.read(params.tokens + row, 1).front(),
                       .status = bench.read(params.statuses + row, 1).front()};
  if (logprobs < 0) return sample;
  sample.logprob = bench.read(params.logprobs.sampled + row, 1).front();
  const size_t count = std::min(logprobs, params.vocabulary);
  const auto tokens = bench.read(params.logprobs.top_tokens + row * kMaxTopLogprobs, count);
  const auto values = bench.read(params.logprobs.top_logprobs + row * kMaxTopLogprobs, count);
  for (size_t rank = 0; rank < count; ++rank) sample.top.push_back({tokens[rank], values[rank]});
  return sample;
}

}  // namespace

model::Sample expected_sample(std::span<const float> logits, const model::SamplingParams& params,
                              reference::SeenTokens seen, uint64_t draw, Judge& judge) {
  reference::SamplingEvents events;
  model::Sample sample = reference::sample(logits, params, seen, draw, &events);
  judge.reach(Situation::kFullVocabulary, logits.size() == model::kMaxVocabulary);
  judge.reach(Situation::kOneTokenVocabulary, logits.size() == 1);
  judge.reach(Situation::kTieAtTopK, events.tie_at_top_k);
  judge.reach(Situation::kTieAtTopP, events.tie_at_top_p);
  const bool spread = std::ssize(logits) > device::kSliceTokens && params.top_p < 1 &&
                      params.temperature > 0 &&
                      (params.top_k == 0 || params.top_k >= std::ssize(logits)) &&
                      sample.status != model::RowStatus::kInvalid;
  judge.reach(Situation::kSpreadTopP, spread);
  judge.reach(Situation::kTieAtSpreadTopP, spread && events.tie_at_top_p);
  judge.reach(Situation::kSpreadTopPWithPenalties,
              spread && has_penalties(params) && !seen.output.empty());
  judge.reach(Situation::kMinPCut, events.min_p_cut);
  judge.reach(Situation::kTopKPastVocabulary, params.top_k >= std::ssize(logits));
  judge.reach(Situation::kPenaltyChangedBest, events.penalties_changed_best);
  judge.reach(Situation::kLeastDraw, draw == 0);
  judge.reach(Situation::kGreatestDraw, draw == ~uint64_t{0});
  judge.reach(Situation::kInfiniteLogit, sample.status == model::RowStatus::kInfinite);
  judge.reach(Situation::kInvalidRow, sample.status == model::RowStatus::kInvalid);
  return sample;
}

Digests run_call(const SamplingCall& call, const Backend& backend, Judge& judge) {
  if (call.vocabulary > model::kMaxVocabulary) {
    throw Unservable(fmt::format("vocabulary is {}, but our sampler takes at most {}",
                                 call.vocabulary, model::kMaxVocabulary));
  }
  const auto rows = static_cast<int32_t>(call.rows.size());
  std::vector<float> logits(call.rows.size() * call.vocabulary);
  const auto logits_of = [&](size_t row) {
    return std::span(logits).subspan(row * call.vocabulary, call.vocabulary);
  };
  std::vector<int32_t> host_positions;
  for (size_t row = 0; row < call.rows.size(); ++row) {
    traces::fill(call.rows[row].logits, 0, logits_of(row));
    host_positions.push_back(call.rows[row].position);
  }

  Workbench bench(backend);
  const int32_t* positions = bench.input("positions", host_positions);
  const device::SamplerParams params{
      .logits = bench.input("logits", logits),
      .positions = positions,
      .rows = rows,
      .vocabulary = call.vocabulary,
      .filters = make_filters(call, positions, bench),
      .penalties = make_penalties(call, bench),
      .logprobs = make_logprobs(call, bench),
      .tokens = bench.output<int32_t>("tokens", rows),
      .statuses = bench.output<model::RowStatus>("statuses", rows),
      .workspace = bench.output<std::byte>("workspace",
                                           device::sampler_workspace_bytes(rows, call.vocabulary))};
  device::launch_sampler(params, bench.stream().get());

  recorder::Digest given;
  recorder::Digest expected;
  for (size_t index = 0; index < call.rows.size(); ++index) {
    const SamplingRow& row = call.rows[index];
    const model::Sample sample = read_sample(params, index, row.sampling.logprobs, bench);
    const model::Sample wanted = expected_sample(logits_of(index), row.sampling,
                                                 {row.prompt, row.output}, draw_of(row), judge);
    judge.compare_sample([=] { return fmt::format("row {}", index); }, wanted, sample);
    given.add(sample);
    expected.add(wanted);
  }
  return {given.value(), expected.value()};
}

}  // namespace lockstep::runner
