#include "reference/oracle.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/positions.h"

namespace lockstep::reference {
namespace {

using Eigen::ArrayXd;

constexpr double kUnitRoundoff = 0x1p-24;

double least_normal(model::ElementType type) {
  return type == model::ElementType::kFp16 ? 0x1p-14 : 0x1p-126;
}

double epsilon(model::ElementType type) {
  return type == model::ElementType::kFp16 ? 0x1p-10 : 0x1p-7;
}

// Tensor cores align a subnormal as if it were the least normal number, so it counts as one.
ArrayXd magnitudes(model::ElementType type, const ArrayXd& x) {
  return (x == 0).select(0, x.abs().max(least_normal(type)));
}

ArrayXd query_head(const model::AttentionConfig& config, std::span<const Element> heads,
                   int32_t head) {
  ArrayXd x(config.head_size);
  for (int32_t i = 0; i < x.size(); ++i) x[i] = widen(config.element, heads[head * x.size() + i]);
  return x;
}

ArrayXd cached_head(const model::AttentionConfig& config, std::span<const Code> codes,
                    int32_t position, int32_t head) {
  const std::span<const float> value_of = code_values(config);
  const int64_t row = int64_t{position} * config.kv_heads + head / model::group_size(config);
  ArrayXd x(config.head_size);
  for (int32_t i = 0; i < x.size(); ++i) x[i] = value_of[codes[row * x.size() + i]];
  return x;
}

struct Score {
  int32_t position;
  double value;
  double magnitude;
};

std::vector<Score> visible_scores(const model::AttentionConfig& config, const Query& query,
                                  History history, int32_t head) {
  const ArrayXd own = query_head(config, query.heads, head);
  const ArrayXd shifted = query.shifted.empty() ? own : query_head(config, query.shifted, head);
  const double scale = config.key_scale / std::sqrt(config.head_size);
  const bool alibi = config.position.scheme == model::PositionScheme::kAlibi;
  const double slope = alibi ? alibi_slope(head, config.query_heads) : 0;

  std::vector<Score> scores;
  for (int32_t j = 0; j <= query.position; ++j) {
    if (!is_visible(config, query.position, j)) continue;
    const bool sink = j < config.sinks;
    const ArrayXd& q = sink ? shifted : own;
    const ArrayXd k = cached_head(config, history.keys, j, head);
    const double bias =
        slope * ((sink ? position_for_sinks(config, query.position) : query.position) - j);
    const double size = (magnitudes(config.element, q) * magnitudes(config.element, k)).sum();
    scores.push_back({j, (q * k).sum() * scale - bias, size * scale + bias});
  }
  return scores;
}

void append_to(std::vector<double>& all, const ArrayXd& head) {
  all.insert(all.end(), head.data(), head.data() + head.size());
}

}  // namespace

ExactAttention attend_exactly(const model::AttentionConfig& config, const Query& query,
                              History history) {
  ExactAttention exact;
  for (int32_t head = 0; head < config.query_heads; ++head) {
    const std::vector<Score> scores = visible_scores(config, query, history, head);
    const double largest = std::ranges::max(scores, {}, &Score::value).value;
    double total = 0;
    ArrayXd sum = ArrayXd::Zero(config.head_size);
    ArrayXd magnitude = sum;
    ArrayXd largest_value = sum;
    for (const Score& score : scores) {
      const double weight = std::exp(score.value - largest);
      const ArrayXd value = cached_head(config, history.values, score.position, head);
      total += weight;
      sum += weight * value;
      magnitude += weight * magnitudes(config.element, value);
      largest_value = largest_value.max(value.abs());
    }
    append_to(exact.output, sum * (config.value_scale / total));
    append_to(exact.value_magnitude, magnitude * (config.value_scale / total));
    append_to(exact.largest_value, largest_value * config.value_scale);
    exact.score_magnitude.push_back(std::ranges::max(scores, {}, &Score::magnitude).magnitude);
  }
  return exact;
}

std::vector<double> error_bounds(const model::AttentionConfig& config, model::Profile profile,
                                 const ExactAttention& exact) {
  // Counts of fp32 roundings. An Ampere step, the coarser kind, is worth 22.
  const bool mma = profile == model::Profile::kMma;
  const double score_roundings = (mma ? 22 * config.head_size / 16 : 13) + 6;
  const double exp2_roundings = 5;
  const double sum_roundings = (mma ? 22 * 4 : 64) + 18 + 2;
  const double weight_rounding = mma ? epsilon(config.element) / 2 : 0;
  const double underflow = mma && config.element == model::ElementType::kFp16 ? 0x1p-31 : 0x1p-100;

  std::vector<double> bounds(exact.output.size());
  for (size_t i = 0; i < bounds.size(); ++i) {
    const double score_magnitude = exact.score_magnitude[i / config.head_size];
    const double relative = std::expm1(
        (score_roundings * score_magnitude + exp2_roundings + sum_roundings) * kUnitRoundoff +
        weight_rounding);
    const double size = std::abs(exact.output[i]);
    // However wrong the weights are, the output is still an average of the values.
    double error = (size + exact.largest_value[i]) * (1 + 2 * sum_roundings * kUnitRoundoff);
    if (relative < 1) {
      error = std::min(error, relative / (1 - relative) * (exact.value_magnitude[i] + size));
    }
    error += underflow * exact.largest_value[i] + 0x1p-140;
    bounds[i] = error + ulp(config.element, size + error) / 2;
  }
  return bounds;
}

double ulp(model::ElementType type, double x) {
  if (!std::isfinite(x)) return std::numeric_limits<double>::quiet_NaN();
  return std::ldexp(epsilon(type), std::ilogb(std::max(std::abs(x), least_normal(type))));
}

}  // namespace lockstep::reference
