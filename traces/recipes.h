// The numbers that a trace names by seed. They are part of the format: none may ever change.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/config.h"
#include "model/weights.h"
#include "traces/trace.h"

namespace lockstep::traces {

// Word `index` of the seed's stream of random bits: for a beam's choices, a transfer's bytes.
uint32_t random_word(uint64_t seed, uint64_t index);

float element(const Recipe& recipe, uint64_t index);

// Writes elements first, first + 1 and so on.
void fill(const Recipe& recipe, uint64_t first, std::span<float> out);

// The first `count` elements.
std::vector<float> expand(const Recipe& recipe, uint64_t count);

inline int64_t token_count(const Prompt& prompt) {
  return static_cast<int64_t>(prompt.tokens.size()) + prompt.length;
}

std::vector<int32_t> expand(const Prompt& prompt, int32_t vocabulary);

// Scaled so that logits are finite and spread, and attention is neither flat nor one-hot. Keys and
// values have a standard deviation of about 1.4 and 1, which suits 8-bit scales of 1/32 to 1/16.
model::Weights seeded_weights(const model::ModelConfig& config, uint64_t seed);

}  // namespace lockstep::traces
