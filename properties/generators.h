// One generator for each property. `ordinal` steers a few choices, so that even a short run meets
// the situations that chance alone would seldom give.
#pragma once

#include <cstdint>

#include "traces/trace.h"

namespace lockstep::properties {

traces::Trace serving_scenario(uint64_t ordinal);
traces::Trace cache_scenario(uint64_t ordinal);
traces::Trace attention_call(uint64_t ordinal);
traces::Trace long_attention_call(uint64_t ordinal);
traces::Trace sampling_call(uint64_t ordinal);
traces::Trace large_sampling_call(uint64_t ordinal);
traces::Trace product_call(uint64_t ordinal);
traces::Trace transfer_call(uint64_t ordinal);

}  // namespace lockstep::properties
