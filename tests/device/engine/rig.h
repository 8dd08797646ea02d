// A small engine with everything that it has produced so far.
#pragma once

#include <gmock/gmock.h>

#include <bit>
#include <map>
#include <vector>

#include "device/engine/engine.h"
#include "traces/recipes.h"

namespace lockstep::device::testing {

inline model::ModelConfig small_model() { return {.mlp_width = 64, .vocabulary = 64}; }

inline std::vector<int32_t> prompt(int32_t length, int32_t first = 0) {
  std::vector<int32_t> tokens(length);
  for (int32_t index = 0; index < length; ++index) tokens[index] = (first + 5 * index) % 64;
  return tokens;
}

// With logprobs, a wrong bit in the cache shows even where the token stays the same.
inline model::SamplingParams seeded(int64_t seed) {
  return {.frequency_penalty = 0.5F, .seed = seed, .logprobs = 0};
}

// For each position, the token and the bits of its logprob.
using Samples = std::map<int32_t, std::pair<int64_t, uint32_t>>;

struct Rig {
  explicit Rig(const EngineSettings& settings, const model::ModelConfig& model = small_model(),
               EngineSeams seams = {})
      : engine(model, traces::seeded_weights(model, 1), model::Profile::kFp32, settings, {0},
               std::move(seams)) {}

  void step(int count) {
    for (int done = 0; done < count; ++done) EXPECT_TRUE(engine.step());
  }

  std::map<RequestId, Samples> finish() {
    while (engine.step()) {
    }
    engine.flush();
    EXPECT_THAT(engine.audit(), ::testing::IsEmpty());
    std::map<RequestId, Samples> samples;
    for (const Output& output : engine.take_outputs()) {
      samples[output.request][output.position] = {output.sample.token,
                                                  std::bit_cast<uint32_t>(output.sample.logprob)};
    }
    return samples;
  }

  [[nodiscard]] uint64_t count(const std::string& name) const { return engine.counters().at(name); }

  Engine engine;
};

// What a request gives with a plain engine to itself.
inline Samples alone(const std::vector<int32_t>& tokens, int32_t max_output, int64_t seed,
                     const model::ModelConfig& model = small_model()) {
  Rig rig({.lanes = 1, .pages = 4, .max_length = 48}, model);
  rig.engine.admit(1, tokens, max_output, seeded(seed));
  Samples samples = rig.finish()[1];
  EXPECT_EQ(samples.size(), max_output);
  return samples;
}

}  // namespace lockstep::device::testing
