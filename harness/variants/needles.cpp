#include "harness/variants/needles.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "harness/variants/accuracy.h"
#include "reference/positions.h"
#include "traces/recipes.h"

namespace lockstep::variants {
namespace {

// Every cache type spells these codes exactly.
constexpr float kKey = 16;
constexpr float kValue = 16;
constexpr double kLeadNats = 22;
constexpr double kMostPerColumn = 16;
constexpr int32_t kMostDeals = 17;

void shuffle(std::vector<int32_t>& positions, uint64_t seed) {
  for (size_t count = positions.size(); count > 1; --count) {
    std::swap(positions[count - 1], positions[traces::random_word(seed, count) % count]);
  }
}

// The ends of the history and of the window come first, then the edges of ever smaller
// power-of-two spans, which is where splits, tiles and pages end. Page edges get a head start.
int urgency(const model::AttentionConfig& config, int32_t page_size, int32_t length,
            int32_t position) {
  for (const int32_t edge : {0, config.sinks, length - config.window, length}) {
    if (position >= edge - 2 && position <= edge + 1) return 100;
  }
  const auto edge = static_cast<uint32_t>(position % 2 == 0 ? position : position + 1);
  return std::countr_zero(edge) + (edge % page_size == 0 ? 2 : 0);
}

reference::Code key_code(const model::AttentionConfig& config, float code) {
  return reference::store_keys(config, std::vector{code * config.key_scale}).front();
}

reference::Code value_code(const model::AttentionConfig& config, float code) {
  return reference::store_values(config, std::vector{code * config.value_scale}).front();
}

}  // namespace

reference::KeyValue forbidden_token(const model::AttentionConfig& config) {
  const size_t width = kv_width(config);
  return {std::vector(width, key_code(config, 1.25F * kKey)),
          std::vector(width, value_code(config, -4 * kValue))};
}

Needles::Needles(const lockstep_attention& kernel, const model::AttentionConfig& config,
                 int32_t page_size, int32_t length, uint64_t seed)
    : config_(config), length_(length), seed_(seed), slots_(group_size(config) * config.head_size) {
  const double bound = relative_bound(kernel, config, length, kLeadNats);
  per_column_ = static_cast<int32_t>(std::clamp(1 / (3 * bound), 1.0, kMostPerColumn));
  for (int32_t position = 0; position < length; ++position) {
    if (reference::is_visible(config, length - 1, position)) visible_.push_back(position);
  }
  shuffle(visible_, seed);
  std::ranges::stable_sort(visible_, std::greater(), [&](int32_t position) {
    return urgency(config, page_size, length, position);
  });
}

int32_t Needles::deals() const {
  const auto count = static_cast<int32_t>(visible_.size());
  if (count <= slots_) return 1;
  return std::min(kMostDeals, 2 + (count - 1) / (slots_ * per_column_));
}

bool Needles::cover_every_token() const {
  return std::ssize(visible_) <= (kMostDeals - 1) * slots_ * per_column_;
}

// Needle n goes to head n % group, and to a column that follows from n / group.
std::vector<int32_t> Needles::dealt(int32_t deal, int32_t kv_head) const {
  const size_t share = deal == 0 ? slots_ : slots_ * per_column_;
  const size_t first = deal == 0 ? 0 : (deal - 1) * share;
  std::vector<int32_t> positions(visible_.begin() + first,
                                 visible_.begin() + std::min(first + share, visible_.size()));
  shuffle(positions, seed_ + 1 + deal * config_.kv_heads + kv_head);
  return positions;
}

runner::CaseRow Needles::row(int32_t deal) const {
  const int32_t group = group_size(config_);
  const int32_t size = config_.head_size;
  const size_t width = kv_width(config_);
  // Each head of a group listens to one dimension of the keys.
  const auto dimension = [&](int32_t member) { return (seed_ + deal + 5 * member) % size; };

  runner::CaseRow row{.length = length_, .query = {.position = length_ - 1}};
  row.query.heads.resize(query_width(config_));
  const auto lead = static_cast<float>(kLeadNats * std::sqrt(size) / (kKey * config_.key_scale));
  for (int32_t head = 0; head < config_.query_heads; ++head) {
    row.query.heads[head * size + dimension(head % group)] =
        reference::to_element(config_.element, lead);
  }

  row.keys.resize(length_ * width);
  row.values.resize(length_ * width);
  const reference::KeyValue forbidden = forbidden_token(config_);
  for (int32_t position = 0; position < length_; ++position) {
    if (reference::is_visible(config_, length_ - 1, position)) continue;
    std::ranges::copy(forbidden.key, &row.keys[position * width]);
    std::ranges::copy(forbidden.value, &row.values[position * width]);
  }
  const reference::Code key = key_code(config_, kKey);
  const reference::Code value = value_code(config_, kValue);
  for (int32_t kv_head = 0; kv_head < config_.kv_heads; ++kv_head) {
    const std::vector<int32_t> positions = dealt(deal, kv_head);
    for (int32_t needle = 0; needle < std::ssize(positions); ++needle) {
      const size_t head_start = positions[needle] * width + kv_head * size;
      row.keys[head_start + dimension(needle % group)] = key;
      row.values[head_start + needle / group % size] = value;
    }
  }
  return row;
}

std::vector<int32_t> Needles::behind(int32_t deal, int32_t element) const {
  const int32_t group = group_size(config_);
  const int32_t head = element / config_.head_size;
  const std::vector<int32_t> positions = dealt(deal, head / group);
  std::vector<int32_t> counted;
  for (size_t needle = element % config_.head_size * group + head % group;
       needle < positions.size(); needle += slots_) {
    counted.push_back(positions[needle]);
  }
  std::ranges::sort(counted);
  return counted;
}

}  // namespace lockstep::variants
