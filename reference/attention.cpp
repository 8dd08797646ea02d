#include "reference/attention.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <utility>

#include "model/attention_problem.h"
#include "reference/functions.h"
#include "reference/positions.h"
#include "reference/sums.h"

namespace lockstep::reference {
namespace {

constexpr int32_t kTileSize = 64;

// One KV head's keys and values over one tile. What the query cannot see is zero.
struct Tile {
  int32_t first_position;
  Matrix keys;    // [head_size, kTileSize]
  Matrix values;  // [kTileSize, head_size + 1]: the last column is the denominator's ones.
};

struct Partial {
  float maximum;
  Row sums;  // o, then l.
};

void merge_into(Partial& high, Partial low) {
  if (low.maximum > high.maximum) std::swap(low, high);
  const float factor = low.maximum == high.maximum ? 1 : exp2(low.maximum - high.maximum);
  high.sums = low.sums.binaryExpr(
      high.sums, [factor](float o_low, float o_high) { return std::fma(o_low, factor, o_high); });
}

// One query against one history.
class Attention {
 public:
  Attention(const model::AttentionConfig& config, Arithmetic arithmetic, const Query& query,
            History history)
      : config_(config),
        hooks_(model::problem_of(config)),
        arithmetic_(arithmetic),
        position_(query.position),
        history_(history),
        query_(widen(config.element, query.heads)),
        shifted_query_(widen(config.element, query.shifted)),
        score_scale_(
            static_cast<float>((kLog2e / std::sqrt(config.head_size)) * config.key_scale)) {
    [[maybe_unused]] const int64_t codes = int64_t{position_ + 1} * model::kv_width(config);
    assert(std::ssize(history.keys) >= codes && std::ssize(history.values) >= codes);
    assert(std::ssize(query.heads) == model::query_width(config));
    if (config.position.scheme != model::PositionScheme::kAlibi) return;
    for (int32_t head = 0; head < config.query_heads; ++head) {
      slopes_.push_back(static_cast<float>(alibi_slope(head, config.query_heads) * kLog2e));
    }
  }

  [[nodiscard]] int32_t tile_count() const { return position_ / kTileSize + 1; }

  [[nodiscard]] Tile load(int32_t kv_head, int32_t tile_number) const {
    const int32_t size = config_.head_size;
    const std::span<const float> value_of = code_values(config_);
    Tile tile{.first_position = tile_number * kTileSize,
              .keys = Matrix::Zero(size, kTileSize),
              .values = Matrix::Zero(kTileSize, size + 1)};
    tile.values.col(size) = 1;
    for (int32_t j = 0; j < kTileSize; ++j) {
      const int32_t position = tile.first_position + j;
      if (!sees(position)) continue;
      const int64_t row = (int64_t{position} * config_.kv_heads + kv_head) * size;
      for (int32_t i = 0; i < size; ++i) {
        tile.keys.data()[i * kTileSize + j] = value_of[history_.keys[row + i]];
        tile.values.data()[j * (size + 1) + i] = value_of[history_.values[row + i]];
      }
    }
    return tile;
  }

  // Minus infinity stands for a position that is not visible: it too gives a weight of +0.
  [[nodiscard]] Row scores(int32_t head, const Tile& tile) const {
    Row dots = dot(query_, head, tile);
    const int32_t sinks = std::clamp(config_.sinks - tile.first_position, 0, kTileSize);
    if (sinks > 0 && !shifted_query_.empty()) {
      dots.head(sinks) = dot(shifted_query_, head, tile).head(sinks);
    }
    Row s = dots * score_scale_;
    for (int32_t j = 0; j < kTileSize; ++j) {
      const int32_t position = tile.first_position + j;
      if (!sees(position)) {
        s[j] = -kInfinity;
      } else if (!slopes_.empty()) {
        const int32_t from = j < sinks ? position_for_sinks(config_, position_) : position_;
        s[j] = std::fma(-slopes_[head], static_cast<float>(from - position), s[j]);
      }
    }
    return s;
  }

  // For each query head of the group, the merge of an aligned power-of-two run of tiles. A run with
  // nothing visible gives nothing.
  [[nodiscard]] std::vector<Partial> subtree(int32_t kv_head, int32_t first, int32_t count) const {
    if (!sees_any(first * kTileSize, (first + count) * kTileSize - 1)) return {};
    if (count == 1) return leaf(kv_head, first);
    std::vector<Partial> left = subtree(kv_head, first, count / 2);
    std::vector<Partial> right = subtree(kv_head, first + count / 2, count / 2);
    if (left.empty()) return right;
    for (size_t i = 0; i < right.size(); ++i) merge_into(left[i], std::move(right[i]));
    return left;
  }

 private:
  [[nodiscard]] bool on_tensor_cores() const {
    return arithmetic_.profile != model::Profile::kFp32;
  }

  [[nodiscard]] bool sees(int32_t key) const { return hooks_.sees({.position = position_}, key); }

  // Sinks are the start of any run that holds some, and the window is its end.
  [[nodiscard]] bool sees_any(int32_t first, int32_t last) const {
    return first <= position_ && (sees(first) || sees(std::min(last, position_)));
  }

  [[nodiscard]] Row steps(const RowView& a, const Matrix& b) const {
    return tensor_core_steps(arithmetic_.family, config_.element, a, b, Row::Zero(b.cols()));
  }

  [[nodiscard]] Row dot(std::span<const float> heads, int32_t head, const Tile& tile) const {
    const auto query = as_row(heads.subspan(head * config_.head_size, config_.head_size));
    return on_tensor_cores() ? steps(query, tile.keys) : pairwise_dot(query, tile.keys);
  }

  [[nodiscard]] float weight(float score, float maximum) const {
    const float w = score == -kInfinity ? 0 : exp2(score - maximum);
    if (!on_tensor_cores()) return w;
    const float scaled = config_.element == model::ElementType::kFp16 ? w * 0x1p15F : w;
    return widen(config_.element, to_element(config_.element, scaled));
  }

  [[nodiscard]] Partial partial(int32_t head, const Tile& tile) const {
    const Row s = scores(head, tile);
    float largest = -kInfinity;
    for (const float score : as_span(s)) {
      if (score > largest) largest = score;
    }
    const float maximum = std::ceil(largest);
    const Row w = s.unaryExpr([&](float score) { return weight(score, maximum); });
    return {maximum, on_tensor_cores() ? steps(w, tile.values) : chain(w, tile.values)};
  }

  [[nodiscard]] std::vector<Partial> leaf(int32_t kv_head, int32_t tile_number) const {
    const Tile tile = load(kv_head, tile_number);
    const int32_t group = model::group_size(config_);
    std::vector<Partial> partials;
    partials.reserve(group);
    for (int32_t i = 0; i < group; ++i) partials.push_back(partial(kv_head * group + i, tile));
    return partials;
  }

  const model::AttentionConfig& config_;
  model::Hooks hooks_;
  Arithmetic arithmetic_;
  int32_t position_;
  History history_;
  std::vector<float> query_;
  std::vector<float> shifted_query_;
  float score_scale_;
  std::vector<float> slopes_;  // Empty without ALiBi.
};

}  // namespace

std::vector<Element> attend(const model::AttentionConfig& config, Arithmetic arithmetic,
                            const Query& query, History history) {
  const Attention attention(config, arithmetic, query, history);
  const auto tiles = static_cast<int32_t>(std::bit_ceil<uint32_t>(attention.tile_count()));
  std::vector<Element> output;
  for (int32_t kv_head = 0; kv_head < config.kv_heads; ++kv_head) {
    for (const Partial& root : attention.subtree(kv_head, 0, tiles)) {
      const float l = root.sums[config.head_size];
      for (const float o : as_span(root.sums).first(config.head_size)) {
        output.push_back(
            to_element(config.element, l == 0 ? 0 : ((o + 0) / l) * config.value_scale));
      }
    }
  }
  return output;
}

std::vector<float> attention_scores(const model::AttentionConfig& config, Arithmetic arithmetic,
                                    const Query& query, History history) {
  const Attention attention(config, arithmetic, query, history);
  std::vector<float> scores;
  for (int32_t head = 0; head < config.query_heads; ++head) {
    for (int32_t number = 0; number < attention.tile_count(); ++number) {
      const Tile tile = attention.load(head / model::group_size(config), number);
      const Row s = attention.scores(head, tile);
      const int32_t count = std::min(kTileSize, query.position + 1 - tile.first_position);
      scores.insert(scores.end(), s.data(), s.data() + count);
    }
  }
  return scores;
}

}  // namespace lockstep::reference
