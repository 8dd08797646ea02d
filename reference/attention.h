// Attention of one query over one request's dense history.
#pragma once

#include <span>
#include <vector>

#include "model/config.h"
#include "reference/append.h"
#include "reference/numbers.h"

namespace lockstep::reference {

struct Arithmetic {
  model::Profile profile = model::Profile::kFp32;
  model::TensorCoreFamily family = model::TensorCoreFamily::kHopper;  // Not for kFp32.
};

// Every position from 0 to the query's own, which is included. Later rows are ignored.
struct History {
  std::span<const Code> keys;    // [positions, kv_width]
  std::span<const Code> values;  // [positions, kv_width]
};

// Gives [query_width].
std::vector<Element> attend(const model::AttentionConfig& config, Arithmetic arithmetic,
                            const Query& query, History history);

// The contract's scores, [query_heads, position + 1], with minus infinity where nothing is visible.
std::vector<float> attention_scores(const model::AttentionConfig& config, Arithmetic arithmetic,
                                    const Query& query, History history);

}  // namespace lockstep::reference
