#include "reference/append.h"

#include <cassert>

namespace lockstep::reference {

Appender::Appender(const model::AttentionConfig& config) : config_(config), rotary_(config) {}

Appended Appender::append(std::span<const float> projected, std::span<const Element> bias,
                          int32_t position) const {
  assert(std::ssize(projected) == model::qkv_width(config_));
  assert(bias.empty() || bias.size() == projected.size());
  std::vector<float> row(projected.begin(), projected.end());
  for (size_t i = 0; i < bias.size(); ++i) row[i] += widen(config_.element, bias[i]);

  const size_t query_width = model::query_width(config_);
  return {.query = query(std::span(row).first(query_width), position),
          .stored = store(std::span(row).subspan(query_width), position)};
}

Query Appender::query(std::span<const float> heads, int32_t position) const {
  const auto rotated_at = [&](int32_t place) {
    std::vector<float> rotated(heads.begin(), heads.end());
    rotary_.rotate(rotated, place);
    return to_elements(config_.element, rotated);
  };
  Query query{.position = position, .heads = rotated_at(position)};
  if (config_.position_shift && model::is_rotary(config_.position)) {
    query.shifted = rotated_at(position_for_sinks(config_, position));
  }
  return query;
}

KeyValue Appender::store(std::span<const float> key_then_value, int32_t position) const {
  const int32_t kv_width = model::kv_width(config_);
  std::vector<float> key(key_then_value.begin(), key_then_value.begin() + kv_width);
  rotary_.rotate(key, position);
  return {.key = store_keys(config_, key),
          .value = store_values(config_, key_then_value.subspan(kv_width))};
}

}  // namespace lockstep::reference
