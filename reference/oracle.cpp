#include "reference/oracle.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep::reference {
namespace {

using Eigen::ArrayXd;

constexpr double kUnitRoundoff = 0x1p-24;
constexpr double kEndless = std::numeric_limits<double>::infinity();
// So far below the best score, a weight is zero in every type.
constexpr double kWeightlessNats = 120;

double least_normal(model::ElementType type) {
  return type == model::ElementType::kFp16 ? 0x1p-14 : 0x1p-126;
}

double epsilon(model::ElementType type) {
  return type == model::ElementType::kFp16 ? 0x1p-10 : 0x1p-7;
}

struct Numbers {
  ArrayXd values;
  ArrayXd magnitudes;

  // Tensor cores align a subnormal as if it were the least normal number, so it counts as one.
  void load(std::span<const Code> codes, std::span<const float> value_of, double scale,
            model::ElementType type) {
    values.resize(std::ssize(codes));
    magnitudes.resize(std::ssize(codes));
    double* const value = values.data();
    double* const magnitude = magnitudes.data();
    const double least = least_normal(type);
    for (size_t i = 0; i < codes.size(); ++i) value[i] = value_of[codes[i]];
    for (size_t i = 0; i < codes.size(); ++i) {
      const double size = std::abs(value[i]);
      magnitude[i] = (size == 0 ? 0 : size < least ? least : size) * scale;
      value[i] *= scale;
    }
  }
};

// The softmax of one head: every score is noted first, and then every value is added.
class Average {
 public:
  Average(int32_t size, double score_error)
      : score_error_(score_error),
        sum_(ArrayXd::Zero(size)),
        magnitude_(sum_),
        plain_sum_(sum_),
        least_(sum_ + kEndless),
        greatest_(-least_) {}

  void note(double score, double magnitude) {
    best_ = std::max(best_, score);
    largest_score_ = std::max(largest_score_, std::abs(score));
    score_magnitude_ = std::max(score_magnitude_, magnitude);
  }

  void add(double score, const Numbers& value) {
    if (score < best_ - 2 * score_error_ * score_magnitude_ - kWeightlessNats) return;
    const double weight = std::exp(score - best_);
    total_ += weight;
    sum_ += weight * value.values;
    magnitude_ += weight * value.magnitudes;
    plain_sum_ += value.magnitudes;
    least_ = least_.min(value.values);
    greatest_ = greatest_.max(value.values);
  }

  void write(size_t head, ExactAttention& exact) const {
    const auto place = [&](std::vector<double>& all, const ArrayXd& columns) {
      all.resize(std::max(all.size(), (head + 1) * columns.size()));
      std::copy_n(columns.data(), columns.size(), &all[head * columns.size()]);
    };
    const double share = total_ == 0 ? 0 : 1 / total_;
    place(exact.output, sum_ * share);
    place(exact.value_magnitude, magnitude_ * share);
    place(exact.value_sum, plain_sum_);
    place(exact.least_value, total_ == 0 ? sum_ : least_);
    place(exact.greatest_value, total_ == 0 ? sum_ : greatest_);
    place(exact.log_sum_exp, ArrayXd::Constant(1, best_ + std::log(total_)));
    place(exact.score_magnitude, ArrayXd::Constant(1, score_magnitude_));
    place(exact.largest_score, ArrayXd::Constant(1, largest_score_));
  }

 private:
  double score_error_;
  double best_ = -kEndless;
  double largest_score_ = 0;
  double score_magnitude_ = 0;
  double total_ = 0;
  ArrayXd sum_;
  ArrayXd magnitude_;
  ArrayXd plain_sum_;
  ArrayXd least_;
  ArrayXd greatest_;
};

// The queries of one row that share a KV head. Each token is widened once for all of them.
class Group {
 public:
  Group(const model::AttentionProblem& problem, const ProblemRow& row, int32_t kv_head,
        double score_error)
      : problem_(problem), hooks_(problem), row_(row), kv_head_(kv_head) {
    const std::vector<model::QueryPlace> places =
        model::query_places(row.length, row.query_count, row.parents);
    const auto value_of = code_values(problem.element, model::CacheType::kElement);
    const size_t size = problem.head_size;
    for (size_t query = 0; query < places.size(); ++query) {
      for (int32_t member = 0; member < group_size(problem); ++member) {
        const int32_t head = kv_head * group_size(problem) + member;
        const size_t number = query * problem.query_heads + head;
        Reader reader{number, head, places[query], Average(value_size(problem), score_error)};
        const auto load = [&](Numbers& numbers, std::span<const Element> all) {
          numbers.load(all.subspan(number * size, size), value_of, score_scale(problem),
                       problem.element);
        };
        load(reader.query, row.queries);
        load(reader.sink_query, row.sink_queries.empty() ? row.queries : row.sink_queries);
        readers_.push_back(std::move(reader));
      }
    }
  }

  void attend(std::span<const float> sink_logits, ExactAttention& exact) {
    for (int32_t token = 0; token < row_.length; ++token) score(token);
    const Numbers nothing{ArrayXd::Zero(value_size(problem_)), ArrayXd::Zero(value_size(problem_))};
    for (Reader& reader : readers_) {
      if (sink_logits.empty()) break;
      reader.average.note(sink_logits[reader.head], std::abs(sink_logits[reader.head]));
      reader.average.add(sink_logits[reader.head], nothing);
    }
    for (int32_t token = 0; token < row_.length; ++token) add(token);
    for (const Reader& reader : readers_) reader.average.write(reader.number, exact);
  }

 private:
  struct Reader {
    size_t number;
    int32_t head;
    model::QueryPlace place;
    Average average;
    Numbers query;
    Numbers sink_query;
    std::vector<double> scores;  // Of the tokens that it sees.
    size_t added = 0;
  };

  void load(int32_t token, bool is_key, int32_t size) {
    const size_t slot = static_cast<size_t>(token) * problem_.kv_heads + kv_head_;
    const std::vector<float>& scales = is_key ? row_.key_scales : row_.value_scales;
    const float shared_scale = is_key ? problem_.key_scale : problem_.value_scale;
    const Code* codes = is_key ? &row_.keys[slot * problem_.head_size] : &row_.values[slot * size];
    cached_.load({codes, static_cast<size_t>(size)}, code_values(problem_.element, problem_.cache),
                 scales.empty() ? shared_scale : scales[slot], problem_.element);
  }

  void score(int32_t token) {
    load(token, true, problem_.head_size);
    for (Reader& reader : readers_) {
      if (!hooks_.sees(reader.place, token)) continue;
      const Numbers& query = token < problem_.sinks ? reader.sink_query : reader.query;
      const double dot = (query.values * cached_.values).sum();
      const double hooked = hooks_.score(reader.place, token, reader.head, dot);
      reader.scores.push_back(hooked);
      reader.average.note(hooked,
                          (query.magnitudes * cached_.magnitudes).sum() + std::abs(hooked - dot));
    }
  }

  void add(int32_t token) {
    load(token, problem_.latent, value_size(problem_));
    for (Reader& reader : readers_) {
      if (hooks_.sees(reader.place, token))
        reader.average.add(reader.scores[reader.added++], cached_);
    }
  }

  const model::AttentionProblem& problem_;
  model::Hooks hooks_;
  const ProblemRow& row_;
  int32_t kv_head_;
  std::vector<Reader> readers_;
  Numbers cached_;
};

}  // namespace

ExactAttention attend_exactly(const model::AttentionProblem& problem, const ProblemRow& row,
                              std::span<const float> sink_logits, double score_error) {
  ExactAttention exact;
  for (int32_t kv_head = 0; kv_head < problem.kv_heads; ++kv_head) {
    Group(problem, row, kv_head, score_error).attend(sink_logits, exact);
  }
  return exact;
}

ExactAttention attend_exactly(const model::AttentionConfig& config, const Query& query,
                              History history) {
  return attend_exactly(model::problem_of(config),
                        {.length = query.position + 1,
                         .queries = query.heads,
                         .sink_queries = query.shifted,
                         .keys = {history.keys.begin(), history.keys.end()},
                         .values = {history.values.begin(), history.values.end()}},
                        {});
}

ExactAttention merge_exactly(std::span<const float> outputs, std::span<const float> log_sum_exps,
                             int32_t heads, double score_error) {
  const auto size = static_cast<int32_t>(outputs.size() / log_sum_exps.size());
  ExactAttention exact;
  for (int32_t head = 0; head < heads; ++head) {
    std::vector<size_t> parts;
    for (size_t part = head; part < log_sum_exps.size(); part += heads) {
      if (log_sum_exps[part] != -kEndless) parts.push_back(part);
    }
    Average average(size, score_error);
    for (const size_t part : parts) average.note(log_sum_exps[part], std::abs(log_sum_exps[part]));
    for (const size_t part : parts) {
      const ArrayXd value = Eigen::ArrayXf::Map(&outputs[part * size], size).cast<double>();
      average.add(log_sum_exps[part], {value, value.abs()});
    }
    average.write(head, exact);
  }
  return exact;
}

std::vector<double> error_bounds(const model::AttentionConfig& config, model::Profile profile,
                                 const ExactAttention& exact) {
  // Counts of fp32 roundings. An Ampere step, the coarser kind, is worth 22.
  const bool mma = profile != model::Profile::kFp32;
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
    double error = (size + exact.largest_value(i)) * (1 + 2 * sum_roundings * kUnitRoundoff);
    if (relative < 1) {
      error = std::min(error, relative / (1 - relative) * (exact.value_magnitude[i] + size));
    }
    error += underflow * exact.largest_value(i) + 0x1p-140;
    bounds[i] = error + ulp(config.element, size + error) / 2;
  }
  return bounds;
}

double ulp(model::ElementType type, double x) {
  if (!std::isfinite(x)) return std::numeric_limits<double>::quiet_NaN();
  return std::ldexp(epsilon(type), std::ilogb(std::max(std::abs(x), least_normal(type))));
}

}  // namespace lockstep::reference
