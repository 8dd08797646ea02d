#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "harness/variants/allowed_tokens.h"
#include "harness/variants/traits.h"
#include "harness/variants/trials.h"
#include "reference/sampler.h"
#include "traces/recipes.h"

namespace lockstep::variants {
namespace {

using traces::SamplingCall;
using traces::SamplingRow;

// A call with this many draws from one row is there for the distribution, and runs once.
constexpr size_t kManyDraws = 100;
constexpr size_t kMovedRows = 64;
constexpr uint64_t kTokensForInvariance = 200;
constexpr uint64_t kDrawsForAccuracy = 1000;

template <typename Field>
auto column(const SamplingCall& call, Field field) {
  std::vector<decltype(field(call.rows.front()))> values(call.rows.size());
  std::ranges::transform(call.rows, values.begin(), field);
  return values;
}

std::vector<int32_t> launch(const lockstep_sampler& kernel, const SamplingCall& given, Rig& rig) {
  const lockstep_sampling_shape shape = shape_of(given);
  lockstep_needs needs{.size = sizeof(lockstep_needs)};
  call_variant("query", [&] { return kernel.query(&shape, &needs); });

  SamplingCall rows = given;
  std::vector<float> logits;
  for (SamplingRow& row : rows.rows) {
    const std::vector<float> own = traces::expand(row.logits, rows.vocabulary);
    logits.insert(logits.end(), own.begin(), own.end());
    model::SamplingParams& params = row.sampling;
    if (params.temperature == 0) params = {.top_k = 1, .seed = params.seed};
    if (params.top_k == 0 || params.top_k > rows.vocabulary) params.top_k = rows.vocabulary;
  }
  const auto seeds =
      column(rows, [](auto& row) { return static_cast<uint64_t>(row.sampling.seed); });
  const auto positions = column(rows, [](auto& row) { return row.position; });
  const auto temperatures = column(rows, [](auto& row) { return row.sampling.temperature; });

  runner::Workbench bench(rig.backend());
  lockstep_sampling_call call{
      .size = sizeof(lockstep_sampling_call),
      .shape = &shape,
      .logits = bench.input("logits", logits),
      .temperatures = bench.input("temperatures", temperatures),
      .top_k = bench.input("top_k", column(rows, [](auto& row) { return row.sampling.top_k; })),
      .top_p = bench.input("top_p", column(rows, [](auto& row) { return row.sampling.top_p; })),
      .min_p = bench.input("min_p", column(rows, [](auto& row) { return row.sampling.min_p; })),
      .seeds = bench.input("seeds", seeds),
      .positions = bench.input("positions", positions),
      .host_seeds = seeds.data(),
      .host_positions = positions.data(),
      .host_temperatures = temperatures.data(),
      .tokens = bench.output<int32_t>("tokens", shape.rows)};
  rig.invoke(needs, bench, [&](const lockstep_resources& resources) {
    call.resources = &resources;
    return kernel.run(&call);
  });
  return bench.read(call.tokens, shape.rows);
}

// In as many calls as it takes for the variant to accept them.
std::vector<int32_t> launch_in_parts(const lockstep_sampler& kernel, const SamplingCall& call,
                                     Rig& rig) {
  try {
    return launch(kernel, call, rig);
  } catch (const Declined&) {
    if (call.rows.size() == 1) throw;
  }
  const auto middle = call.rows.begin() + std::ssize(call.rows) / 2;
  auto tokens = launch_in_parts(kernel, {call.vocabulary, {call.rows.begin(), middle}}, rig);
  const auto rest = launch_in_parts(kernel, {call.vocabulary, {middle, call.rows.end()}}, rig);
  tokens.insert(tokens.end(), rest.begin(), rest.end());
  return tokens;
}

// What the interface cannot say, or promises never to ask.
bool is_out_of_scope(const SamplingRow& row, int32_t vocabulary) {
  const std::vector<float> logits = traces::expand(row.logits, vocabulary);
  return has_penalties(row.sampling) || row.draw.has_value() ||
         std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); }) ||
         std::isinf(std::ranges::max(logits));
}

// Whether the rows differ in their seeds and positions, and in nothing else.
bool is_many_draws(const SamplingCall& call) {
  std::set<std::pair<int64_t, int32_t>> streams;
  SamplingRow model_row = call.rows.front();
  for (const SamplingRow& row : call.rows) {
    model_row.sampling.seed = row.sampling.seed;
    model_row.position = row.position;
    if (row != model_row || !streams.emplace(row.sampling.seed, row.position).second) return false;
  }
  return call.rows.size() >= kManyDraws;
}

class SamplingTrial {
 public:
  SamplingTrial(const lockstep_sampler& kernel, const SamplingCall& call, Trial& trial)
      : kernel_(kernel), call_(call), trial_(trial) {}

  void run() {
    const bool many_draws = is_many_draws(call_);
    const bool ran = trial_.on_device(trial_.header(), [&](Rig& rig) {
      tokens_ = many_draws ? launch_in_parts(kernel_, call_, rig) : launch(kernel_, call_, rig);
    });
    if (!ran) return;
    trial_.judge().digest().add(std::as_bytes(std::span(tokens_)));
    bool allowed = true;
    for (size_t row = 0; row < tokens_.size(); ++row) allowed = check_row(row) && allowed;
    if (many_draws) {
      if (allowed) check_distribution();
      return;
    }

    if (trial_.simulated()) {
      expect_same(kSafe, ", as its output depends on what unused memory holds", trial_.other_junk(),
                  call_, 0);
    }
    if (trial_.promised(LOCKSTEP_REPEATABLE)) {
      expect_same(kRepeatable, " under another schedule", trial_.other_schedule(), call_, 0);
    }
    if (!trial_.promised(LOCKSTEP_BATCH_INVARIANT)) return;
    SamplingCall other = call_;
    other.rows = {call_.rows.back()};
    expect_same(kBatchInvariant, " when the row runs alone", trial_.header(), other,
                call_.rows.size() - 1);
    other = call_;
    std::ranges::rotate(other.rows, other.rows.begin() + 1);
    expect_same(kBatchInvariant, " with the rows turned by one, on a device of another size",
                trial_.other_size(), other, 1);
  }

 private:
  [[nodiscard]] std::vector<float> logits_of(size_t row) const {
    return traces::expand(call_.rows[row].logits, call_.vocabulary);
  }

  [[nodiscard]] AllowedTokens allowed_in(size_t row) const {
    return {logits_of(row), call_.rows[row].sampling, kernel_.rules};
  }

  void check_distribution() {
    const AllowedTokens allowed = allowed_in(0);
    if (!hold_to(0, allowed.fault_of_counts(tokens_), tokens_.size())) return;

    // The rows also differ in their index, so only a second call shows what moves the draws.
    if (!allowed.is_unlikely_to_repeat(kMovedRows)) return;
    expect_other_draws("another seed", [](SamplingRow& row) { row.sampling.seed ^= 1 << 20; });
    expect_other_draws("a seed with another high half",
                       [](SamplingRow& row) { row.sampling.seed ^= int64_t{1} << 40; });
    expect_other_draws("another position", [](SamplingRow& row) { row.position ^= 1 << 20; });
  }

  void expect_other_draws(const char* change, void (*apply)(SamplingRow&)) {
    SamplingCall moved = call_;
    moved.rows.resize(kMovedRows);
    std::ranges::for_each(moved.rows, apply);
    std::vector<int32_t> again;
    const auto work = [&](Rig& rig) { again = launch_in_parts(kernel_, moved, rig); };
    if (trial_.on_device(trial_.header(), work) &&
        std::equal(again.begin(), again.end(), tokens_.begin())) {
      hold_to(0, fmt::format("and in the next {}, {} drew the same token", kMovedRows - 1, change));
    }
  }

  // Only draws whose distribution was tested count towards the verdict.
  bool hold_to(size_t row, const std::optional<std::string>& fault, size_t draws = 0) {
    return trial_.hold(kAccurate, row, "", [&](runner::Judge& judge) {
      judge.count_compared(draws);
      if (fault) judge.mismatch(fmt::format("in row {}, {}", row, *fault));
    });
  }

  void compare(const char* promise, const std::string& context, size_t row, const char* source,
               int64_t expected, int32_t given) {
    trial_.hold(promise, row, context, [&](runner::Judge& judge) {
      judge.count_compared(1);
      if (expected == given) return;
      judge.mismatch(
          fmt::format("row {} drew token {}, but {} drew {}", row, given, source, expected));
    });
  }

  bool check_row(size_t index) {
    const bool allowed = hold_to(index, allowed_in(index).fault_of(tokens_[index]));
    if (trial_.promised(LOCKSTEP_BITWISE)) {
      const SamplingRow& row = call_.rows[index];
      const model::Sample sample = reference::sample(
          logits_of(index), row.sampling, {}, reference::draw(row.sampling.seed, row.position));
      compare(kBitwise, "", index, "the reference", sample.token, tokens_[index]);
    }
    return allowed;
  }

  // Row i of `call` is row (first + i) of the trace's, counted round.
  void expect_same(const char* promise, const std::string& context, const traces::Header& header,
                   const SamplingCall& call, size_t first) {
    std::vector<int32_t> again;
    if (!trial_.on_device(header, [&](Rig& rig) { again = launch(kernel_, call, rig); })) return;
    for (size_t index = 0; index < again.size(); ++index) {
      const size_t row = (first + index) % tokens_.size();
      compare(promise, context, row, "the first run", tokens_[row], again[index]);
    }
  }

  const lockstep_sampler& kernel_;
  const SamplingCall& call_;
  Trial& trial_;
  std::vector<int32_t> tokens_;
};

}  // namespace

lockstep_sampling_shape shape_of(const SamplingCall& call) {
  lockstep_sampling_shape shape{.size = sizeof(lockstep_sampling_shape),
                                .rows = static_cast<int32_t>(call.rows.size()),
                                .vocabulary = call.vocabulary};
  for (const SamplingRow& row : call.rows) {
    if (row.sampling.temperature == 0) shape.features |= LOCKSTEP_GREEDY;
    if (row.sampling.top_k > 0) shape.features |= LOCKSTEP_TOP_K;
    if (row.sampling.top_p < 1) shape.features |= LOCKSTEP_TOP_P;
    if (row.sampling.min_p > 0) shape.features |= LOCKSTEP_MIN_P;
  }
  return shape;
}

void try_call(const Plugin& plugin, const SamplingCall& call, Trial& trial) {
  const auto out_of_scope = [&](auto& row) { return is_out_of_scope(row, call.vocabulary); };
  if (!plugin.sampler || std::ranges::any_of(call.rows, out_of_scope)) throw Declined();
  for (const char* promise : {kRepeatable, kBatchInvariant, kBitwise}) {
    trial.require_elements(promise, kTokensForInvariance);
  }
  trial.require_elements(kAccurate, kDrawsForAccuracy);
  SamplingTrial(*plugin.sampler, call, trial).run();
  std::vector<Traits> traits = traits_of(call);
  // Equal rows are one piece of evidence.
  if (is_many_draws(call)) traits.resize(1);
  trial.close(traits);
}

}  // namespace lockstep::variants
