// Generators of what scenarios and calls have in common.
#pragma once

#include <cstdint>

#include "model/config.h"
#include "model/sampling.h"
#include "traces/trace.h"

namespace lockstep::properties {

// A profile, a device and seeds, with no scenario.
traces::Header any_header();

// Any types, position scheme and window, for these heads and for sequences up to `max_length`.
model::AttentionConfig any_attention(int32_t kv_heads, int32_t group_size, int32_t head_size,
                                     int32_t max_length);

model::SamplingParams any_sampling(int32_t vocabulary);

}  // namespace lockstep::properties
