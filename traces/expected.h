// The logits that an Expected operation names. Both functions throw InputError.
#pragma once

#include <cstdint>
#include <vector>

#include "traces/trace.h"

namespace lockstep::traces {

void check_tensors(const Expected& expected, int32_t vocabulary);

// The logits from which output token `index` was chosen.
std::vector<float> read_logits(const Expected& expected, int32_t vocabulary, int32_t index);

}  // namespace lockstep::traces
