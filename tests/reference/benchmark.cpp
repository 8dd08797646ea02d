#include <benchmark/benchmark.h>

#include "reference/attention.h"
#include "reference/sampler.h"
#include "reference/transformer.h"
#include "traces/recipes.h"

namespace lockstep::reference {
namespace {

std::vector<float> bell(uint64_t count) {
  return traces::expand({.distribution = traces::Distribution::kNormal}, count);
}

void prompt_tokens_through_one_layer(benchmark::State& state) {
  const model::ModelConfig config{.layers = 1};
  Sequence sequence({config, traces::seeded_weights(config, 1), {}});
  while (state.KeepRunning()) sequence.feed(sequence.length() % config.vocabulary, Logits::kSkip);
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(prompt_tokens_through_one_layer);

void longest_context(benchmark::State& state, model::Profile profile) {
  constexpr int32_t kLength = 131'072;
  const model::AttentionConfig config{.query_heads = 4, .head_size = 128};
  const std::vector<Code> cache = store_keys(config, bell(kLength * model::kv_width(config)));
  const Query query = Appender(config).query(bell(model::query_width(config)), kLength - 1);
  while (state.KeepRunning()) attend(config, {.profile = profile}, query, {cache, cache});
}
BENCHMARK_CAPTURE(longest_context, fp32, model::Profile::kFp32)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(longest_context, mma, model::Profile::kMma)->Unit(benchmark::kMillisecond);

void top_p_over_the_largest_vocabulary(benchmark::State& state) {
  const std::vector<float> logits = bell(model::kMaxVocabulary);
  while (state.KeepRunning()) sample(logits, {.top_p = 0.9F}, {}, draw(1, 0));
}
BENCHMARK(top_p_over_the_largest_vocabulary)->Unit(benchmark::kMillisecond);

void recipe_elements(benchmark::State& state) {
  constexpr int64_t kCount = 1 << 16;
  while (state.KeepRunning()) bell(kCount);
  state.SetItemsProcessed(state.iterations() * kCount);
}
BENCHMARK(recipe_elements);

}  // namespace
}  // namespace lockstep::reference
