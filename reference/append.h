// From one token's projected row to its query and to what the cache stores for it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/config.h"
#include "reference/numbers.h"
#include "reference/positions.h"

namespace lockstep::reference {

struct Query {
  int32_t position = 0;
  std::vector<Element> heads;    // [query_width]
  std::vector<Element> shifted;  // Scores the sinks. Empty without rotary position shift.
};

struct KeyValue {
  std::vector<Code> key;    // [kv_width]
  std::vector<Code> value;  // [kv_width]
};

struct Appended {
  Query query;
  KeyValue stored;
};

class Appender {
 public:
  explicit Appender(const model::AttentionConfig& config);

  // `projected` is [qkv_width]. `bias` is [qkv_width], or empty.
  [[nodiscard]] Appended append(std::span<const float> projected, std::span<const Element> bias,
                                int32_t position) const;

  // The two halves of `append`, for rows whose bias has been added.
  [[nodiscard]] Query query(std::span<const float> heads, int32_t position) const;
  [[nodiscard]] KeyValue store(std::span<const float> key_then_value, int32_t position) const;

 private:
  model::AttentionConfig config_;
  Rotary rotary_;
};

}  // namespace lockstep::reference
