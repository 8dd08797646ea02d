// Tables that the host computes once for a model, and uploads. Each is empty under other schemes.
#pragma once

#include <cstdint>
#include <vector>

#include "model/config.h"

namespace lockstep::device {

// [rotary_size / 2]: how far each pair turns for each position, in units of 2^-64 turns.
std::vector<uint64_t> rotary_turns(const model::AttentionConfig& config);

// [query_heads], already multiplied by log2(e).
std::vector<float> alibi_slopes(const model::AttentionConfig& config);

}  // namespace lockstep::device
