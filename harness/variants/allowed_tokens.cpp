#include "harness/variants/allowed_tokens.h"

#include <fmt/core.h>
#include <lockstep/variant.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep::variants {
namespace {

// How far, relatively, an fp32 softmax with an approximate exponential may move a weight.
constexpr double kRounding = 1e-4;
constexpr double kFalseAlarms = 1e-7;

// By Chernoff's bound, n draws give a share this far from p with probability below exp(-n * this).
double divergence(double share, double p) {
  const auto term = [](double a, double b) { return a == 0 ? 0 : a * std::log(a / b); };
  return term(share, p) + term(1 - share, 1 - p);
}

}  // namespace

AllowedTokens::AllowedTokens(std::span<const float> logits, const model::SamplingParams& params,
                             uint32_t rules)
    : ranking_(logits.size()), rank_of_(logits.size()), before_{0} {
  const model::SamplingParams filters =
      params.temperature == 0 ? model::SamplingParams{.top_k = 1} : params;
  std::iota(ranking_.begin(), ranking_.end(), 0);
  std::ranges::stable_sort(ranking_, std::greater(), [&](int32_t token) { return logits[token]; });
  for (int32_t rank = 0; rank < std::ssize(ranking_); ++rank) {
    rank_of_[ranking_[rank]] = rank;
    const double logit = logits[ranking_[rank]];
    if (std::isinf(logit)) continue;
    weights_.push_back(std::exp((logit - logits[ranking_[0]]) / filters.temperature));
    before_.push_back(before_.back() + weights_.back());
  }
  certain_ = kept(filters, rules, -kRounding);
  possible_ = kept(filters, rules, kRounding);
}

size_t AllowedTokens::kept(const model::SamplingParams& params, uint32_t rules,
                           double slack) const {
  const auto heavy_as = [&](double least) -> size_t {
    return std::ranges::upper_bound(weights_, least, std::greater()) - weights_.begin();
  };
  const auto with_ties = [&](size_t count) {
    if ((rules & LOCKSTEP_KEEPS_TIES) == 0) return count;
    return heavy_as(weights_[count - 1] * (1 - std::max(slack, 0.0)));
  };
  size_t count = std::max<size_t>(1, heavy_as(params.min_p * (1 - slack)));
  if (params.top_k > 0) count = std::min(count, with_ties(std::min<size_t>(count, params.top_k)));
  if (params.top_p == 1) return count;

  const double total = (rules & LOCKSTEP_JOINT_FILTERS) != 0 ? before_.back() : before_[count];
  const size_t nucleus =
      std::ranges::lower_bound(before_, (params.top_p + slack) * total) - before_.begin();
  return std::min(count, with_ties(std::clamp<size_t>(nucleus, 1, count)));
}

std::optional<std::string> AllowedTokens::fault_of(int32_t token) const {
  if (token < 0 || token >= std::ssize(ranking_)) {
    return fmt::format("token {} is outside the vocabulary of {}", token, ranking_.size());
  }
  const size_t rank = rank_of_[token];
  if (rank < possible_) return std::nullopt;
  if (rank >= weights_.size()) return fmt::format("token {} is masked", token);
  return fmt::format("token {} ranks number {}, but the filters keep {}", token, rank + 1,
                     possible_);
}

std::optional<std::string> AllowedTokens::fault_of_counts(std::span<const int32_t> tokens) const {
  std::vector<int64_t> drawn_before(possible_ + 1);
  for (const int32_t token : tokens) ++drawn_before[rank_of_[token] + 1];
  std::partial_sum(drawn_before.begin(), drawn_before.end(), drawn_before.begin());

  // Each token alone, and each prefix of the ranking, on both sides.
  const auto draws = static_cast<double>(tokens.size());
  const double threshold = std::log(4.0 * static_cast<double>(possible_) / kFalseAlarms);
  for (size_t end = 1; end <= possible_; ++end) {
    for (const size_t first : {end - 1, size_t{0}}) {
      const double sure = before_[std::min(end, certain_)] - before_[std::min(first, certain_)];
      const double least = sure / before_[possible_] * (1 - kRounding);
      const double most = (before_[end] - before_[first]) / before_[certain_] * (1 + kRounding);
      const int64_t count = drawn_before[end] - drawn_before[first];
      const double share = static_cast<double>(count) / draws;
      const double nearest = std::clamp(share, least, most);
      if (share == nearest || draws * divergence(share, nearest) < threshold) continue;
      const std::string what = first + 1 == end ? fmt::format("token {}", ranking_[first])
                                                : fmt::format("one of the {} best tokens", end);
      return fmt::format("{} came {} times in {} draws, where about {:.0f} are due", what, count,
                         tokens.size(), nearest * draws);
    }
  }
  return std::nullopt;
}

bool AllowedTokens::is_unlikely_to_repeat(size_t draws) const {
  return std::pow(weights_.front() / before_[certain_], draws) < kFalseAlarms;
}

}  // namespace lockstep::variants
