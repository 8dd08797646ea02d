#include <algorithm>

#include "properties/choices.h"
#include "properties/commands.h"
#include "properties/configurations.h"
#include "properties/generators.h"

namespace lockstep::properties {
namespace {

// Two layers or more: with one, a prefix hit on the wrong chain would give the right keys.
model::ModelConfig any_model(int32_t max_length, bool slim) {
  model::ModelConfig config;
  config.layers = slim || chance(90) ? 2 : 3;
  config.width = slim ? one_of({16, 32}) : one_of({16, 32, 64, 72, 136});
  config.mlp_width = slim ? 16 : one_of({8, 32, 64, 72});
  config.vocabulary = one_of({5, 17, 64, 97, 256, 515});
  config.norm_epsilon = one_of({1e-5F, 1e-6F, 0.01F});
  config.qkv_bias = chance(40);
  config.qk_norm = !config.qkv_bias && chance(40);
  config.tied_embeddings = chance(30);
  const bool wide = !slim && config.width <= 32;
  config.attention = any_attention(wide ? between(1, 2) : 1, wide ? between(1, 4) : between(1, 2),
                                   wide ? one_of({64, 64, 128, 256}) : 64, max_length);
  return config;
}

// Accepted drafts finish requests sooner, so theirs are longer.
struct Speculation {
  int32_t max_drafts = chance(55) ? 0 : one_of({1, 2, 3, 3, 5});
  int32_t ngram = max_drafts > 0 && chance(25) ? between(1, 3) : 0;

  [[nodiscard]] int32_t stretch(int32_t max_output) const { return max_output + max_drafts; }
};

traces::EngineSettings any_engine(int32_t lanes, int32_t page_size, int32_t max_length,
                                  const Speculation& speculation) {
  traces::EngineSettings engine{.lanes = lanes, .page_size = page_size, .max_length = max_length};
  engine.sampler_rows = chance(80) ? 0 : one_of({lanes + 1, std::max(lanes, 32)});
  engine.prompt_rows = chance(15) ? between(1, 7) : one_of({16, 40, 128});
  engine.steps_ahead = one_of({0, 1, 2, 3});
  engine.max_drafts = speculation.max_drafts;
  engine.draft_ngram = speculation.ngram;
  engine.graphs = chance(55);
  engine.device_sampling = chance(90);
  engine.device_feedback = engine.device_sampling && chance(60);
  engine.force_top_k = engine.device_sampling && chance(10);
  engine.observe = chance(85);
  return engine;
}

// The pages that the longest request needs, with one to copy a shared page into.
int32_t pages_for_one(const traces::EngineSettings& engine) {
  return engine.max_length / engine.page_size + 2;
}

traces::Trace scenario_trace(const traces::Scenario& scenario, const Workload& workload) {
  traces::Trace trace{.header = any_header()};
  trace.header.scenario = scenario;
  trace.header.seeds.weights = any_bits();
  trace.header.seeds.page_order = chance(85) ? any_bits() : 0;
  if (chance(12)) trace.header.device.count = between(2, 3);
  append_commands(trace, workload);
  if (trace.header.profile == model::Profile::kMma && chance(60)) {
    trace.header.profile = model::Profile::kMma16;
  }
  return trace;
}

}  // namespace

traces::Trace serving_scenario(uint64_t ordinal) {
  const bool splits = ordinal % 20 == 1;
  const bool crowded = ordinal % 15 == 2;
  const bool huge_pool = ordinal % 20 == 3;
  const bool roomy = ordinal % 15 == 9;  // Few requests, which remaps take from bucket to bucket.
  const int32_t lanes = crowded ? one_of({17, 32, 32})
                        : roomy ? one_of({9, 12, 17, 40})
                                : one_of({1, 2, 3, 4, 4, 8});
  Speculation speculation;
  if (crowded) speculation.max_drafts = std::min(speculation.max_drafts, 2);
  Workload workload{.operations = between(20, 36),
                    .first_requests = between(1, std::min(lanes, 4)),
                    .max_prompt = one_of({6, 20, 70}),
                    .max_output = speculation.stretch(one_of({6, 12})),
                    .long_prompt = splits ? between(509, 513) : 0,
                    .greedy_percent = one_of({0, 0, 60, 90}),
                    .penalised_percent = ordinal % 4 == 0 ? 90 : 0};
  if (crowded) {
    workload.first_requests = lanes;
    workload.operations = lanes + 20;
    workload.max_prompt = workload.max_output = 6;
  }
  const int32_t max_length =
      std::max(workload.max_prompt, workload.long_prompt) + 2 * workload.max_output;

  traces::Scenario scenario{.model = any_model(max_length, splits || crowded)};
  traces::EngineSettings& engine = scenario.engine;
  engine = any_engine(lanes, one_of({1, 2, 4, 8, 16, 32, 128}), max_length, speculation);
  if (splits) engine.prompt_rows = 600;
  engine.pages = 1 + (lanes + 1) * pages_for_one(engine);
  engine.host_pages = chance(70) ? 2 * pages_for_one(engine) : 0;
  engine.prefix_sharing = chance(40);
  if (huge_pool) {
    // A fifth of each layer's pages lie past 2^32 elements.
    scenario.model.layers = 2;
    engine.page_size = std::max(engine.page_size, 32);
    engine.pages = static_cast<int32_t>((int64_t{5} << 30) / engine.page_size /
                                        kv_width(scenario.model.attention));
  }
  // So large that several blocks share a row's top-p, here among idle rows and under graphs.
  if (ordinal % 60 == 13) {
    scenario.model.vocabulary = 4100;
    scenario.model.width = 16;
    workload.greedy_percent = 0;
  }
  return scenario_trace(scenario, workload);
}

traces::Trace cache_scenario(uint64_t /*ordinal*/) {
  const int32_t page_size = one_of({1, 2, 4, 4, 8, 16});
  const Speculation speculation;
  const Workload workload{.operations = between(20, 40),
                          .first_requests = between(1, 2),
                          .max_prompt = std::clamp(between(2, 4) * page_size + 1, 7, 35),
                          .max_output = speculation.stretch(one_of({6, 10})),
                          .greedy_percent = one_of({0, 30}),
                          .shared_percent = 65,
                          .pressure = true};
  const int32_t max_length = workload.max_prompt + 2 * workload.max_output;

  traces::Scenario scenario{.model = any_model(max_length, chance(70))};
  // Short enough for requests to outgrow it.
  model::AttentionConfig& attention = scenario.model.attention;
  attention.window = std::min(attention.window, between(1, 2 * page_size + 3));
  attention.sinks = std::min(attention.sinks, page_size + 1);

  traces::EngineSettings& engine = scenario.engine;
  engine = any_engine(between(2, 5), page_size, max_length, speculation);
  const int32_t one = pages_for_one(engine);
  engine.pages = 1 + one + (chance(60) ? 0 : between(1, one));
  engine.host_pages = chance(85) ? between(1, 2 * one) : 0;
  engine.prefix_sharing = chance(80);
  return scenario_trace(scenario, workload);
}

}  // namespace lockstep::properties
