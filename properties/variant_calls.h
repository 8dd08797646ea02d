// Calls for a kernel variant, in the shapes that it supports.
#pragma once

#include <cstdint>
#include <vector>

#include "model/config.h"
#include "traces/trace.h"

namespace lockstep::properties {

inline constexpr uint64_t kDefaultVariantCases = 200;

// A window or sinks of 1 stand for any number of them.
struct AttentionShape {
  model::AttentionConfig config;
  int32_t page_size = 0;
};

struct SamplerShape {
  int32_t vocabulary = 0;
  bool greedy = false;
  bool top_k = false;
  bool top_p = false;
  bool min_p = false;
};

// Everything that a variant may be asked for.
std::vector<AttentionShape> attention_shapes();
std::vector<SamplerShape> sampler_shapes();

// `supported` may not be empty.
traces::Trace variant_call(const std::vector<AttentionShape>& supported, uint64_t seed,
                           uint64_t index);
traces::Trace variant_call(const std::vector<SamplerShape>& supported, uint64_t seed,
                           uint64_t index);

}  // namespace lockstep::properties
