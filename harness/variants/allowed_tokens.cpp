#include "harness/variants/allowed_tokens.h"

#include <fmt/core.h>
#include <lockstep/variant.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace lockstep::variants {
namespace {

// How far, relatively, an fp32 softmax with an approximate exponential may move a weight.
constexpr double kRounding = 1e-4;
constexpr double kFalseAlarms = 1e-7;
// No right sampler is ever seen to draw from a tail with so small a share.
constexpr double kUnheardOf = 1e-12;
constexpr size_t kLongestStride = 1024;

// By Chernoff's bound, n draws give a share this far from p with probability below exp(-n * this).
double divergence(double share, double p) {
  const auto term = [](double a, double b) { return a == 0 ? 0 : a * std::log(a / b); };
  return term(share, p) + term(1 - share, 1 - p);
}

// The greatest logit first, and ties by token. Sorting by comparison took longer than the kernel.
std::vector<int32_t> ranking_of(std::span<const float> logits) {
  constexpr int kDigitBits = 11;
  constexpr uint32_t kDigits = 1U << kDigitBits;
  std::vector<std::pair<uint32_t, int32_t>> keyed(logits.size());
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    const auto bits = std::bit_cast<uint32_t>(logits[token] + 0.0F);
    keyed[token] = {bits >> 31 != 0 ? bits : bits ^ INT32_MAX, token};
  }
  auto sorted = keyed;
  for (int shift = 0; shift < 32; shift += kDigitBits) {
    std::array<uint32_t, kDigits> starts = {};
    for (const auto& entry : keyed) ++starts[(entry.first >> shift) % kDigits];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const auto& entry : keyed) sorted[starts[(entry.first >> shift) % kDigits]++] = entry;
    keyed.swap(sorted);
  }
  std::vector<int32_t> ranking(logits.size());
  std::ranges::transform(keyed, ranking.begin(), [](const auto& entry) { return entry.second; });
  return ranking;
}

}  // namespace

AllowedTokens::AllowedTokens(std::span<const float> logits, const model::SamplingParams& params,
                             uint32_t rules)
    : ranking_(ranking_of(logits)), rank_of_(logits.size()), before_{0} {
  const model::SamplingParams filters =
      params.temperature == 0 ? model::SamplingParams{.top_k = 1} : params;

  for (int32_t rank = 0; rank < std::ssize(ranking_); ++rank) {
    rank_of_[ranking_[rank]] = rank;
    const double logit = logits[ranking_[rank]];
    if (std::isinf(logit)) continue;
    weights_.push_back(std::exp((logit - logits[ranking_[0]]) / filters.temperature));
    before_.push_back(before_.back() + weights_.back());
  }
  // The sampler's own penalties may round another way, and so make or break a tie.
  if (has_penalties(params)) rules |= LOCKSTEP_ANY_TIES;
  certain_ = kept(filters, rules, -kRounding);
  possible_ = kept(filters, rules, kRounding);
}

size_t AllowedTokens::kept(const model::SamplingParams& params, uint32_t rules,
                           double slack) const {
  const auto heavy_as = [&](double least) -> size_t {
    return std::ranges::upper_bound(weights_, least, std::greater()) - weights_.begin();
  };
  const auto with_ties = [&](size_t count) {
    const bool any = (rules & LOCKSTEP_ANY_TIES) != 0;
    if (!any && (rules & LOCKSTEP_KEEPS_TIES) == 0) return count;
    if (!any || slack > 0) return heavy_as(weights_[count - 1] * (1 - std::max(slack, 0.0)));
    // No token that ties with one that is dropped is sure to be kept.
    return count == weights_.size() ? count : heavy_as(weights_[count] * (1 - slack));
  };
  const size_t by_min_p = std::max<size_t>(1, heavy_as(params.min_p * (1 - slack)));
  const size_t k =
      params.top_k > 0 ? std::min<size_t>(weights_.size(), params.top_k) : weights_.size();
  const size_t count = std::min(by_min_p, with_ties(k));
  if (params.top_p == 1) return count;

  // Which of equal tokens top-k kept changes no sum, but how many it kept does.
  size_t shared_by = (rules & LOCKSTEP_KEEPS_TIES) != 0 ? std::max(k, with_ties(k)) : k;
  if ((rules & LOCKSTEP_MIN_P_LAST) == 0) shared_by = std::min(shared_by, by_min_p);
  const double total = (rules & LOCKSTEP_JOINT_FILTERS) != 0 ? before_.back() : before_[shared_by];
  const size_t nucleus =
      std::ranges::lower_bound(before_, (params.top_p + slack) * total) - before_.begin();
  return std::min(count, with_ties(std::clamp<size_t>(nucleus, 1, weights_.size())));
}

std::optional<std::string> AllowedTokens::fault_of(int32_t token) const {
  if (token < 0 || token >= std::ssize(ranking_)) {
    return fmt::format("token {} is outside the vocabulary of {}", token, ranking_.size());
  }
  const size_t rank = rank_of_[token];
  if (rank < possible_) {
    if (before_[possible_] - before_[rank] >= kUnheardOf * before_[possible_]) return std::nullopt;
    return fmt::format("token {} ranks number {}, and has a share of {:.1g}", token, rank + 1,
                       weights_[rank] / before_[possible_]);
  }
  if (rank >= weights_.size()) return fmt::format("token {} is masked", token);
  return fmt::format("token {} ranks number {}, but the filters keep {}", token, rank + 1,
                     possible_);
}

AllowedTokens::Tally& AllowedTokens::Tally::operator+=(const Tally& other) {
  count += other.count;
  sure += other.sure;
  possible += other.possible;
  return *this;
}

std::vector<AllowedTokens::Tally> AllowedTokens::tallies_by_token(
    std::span<const int32_t> tokens) const {
  std::vector<Tally> tallies(ranking_.size());
  for (size_t rank = 0; rank < possible_; ++rank) {
    tallies[ranking_[rank]] = {.sure = rank < certain_ ? weights_[rank] : 0,
                               .possible = weights_[rank]};
  }
  for (const int32_t token : tokens) ++tallies[token].count;
  return tallies;
}

// In a large vocabulary no one token is drawn often enough to tell. So tokens are also pooled, as
// filters pool them, by rank, and as blocks and lanes do, by id.
std::optional<std::string> AllowedTokens::fault_of_counts(std::span<const int32_t> tokens) const {
  const std::vector<Tally> tallies = tallies_by_token(tokens);
  const auto draws = static_cast<double>(tokens.size());
  const auto pools = static_cast<double>(3 * possible_ + 2 * kLongestStride);
  const double threshold = std::log(2 * pools / kFalseAlarms);
  std::optional<std::string> fault;
  const auto test = [&](const Tally& pool, std::string_view name, auto... numbers) {
    const double share = static_cast<double>(pool.count) / draws;
    const double nearest = std::clamp(share, pool.sure / before_[possible_] * (1 - kRounding),
                                      pool.possible / before_[certain_] * (1 + kRounding));
    if (fault || share == nearest || draws * divergence(share, nearest) < threshold) return;
    fault = fmt::format("{} came {} times in {} draws, where about {:.0f} are due",
                        fmt::format(fmt::runtime(name), numbers...), pool.count, tokens.size(),
                        nearest * draws);
  };

  Tally best;
  for (size_t rank = 0; rank < possible_; ++rank) {
    test(tallies[ranking_[rank]], "token {}", ranking_[rank]);
    test(best += tallies[ranking_[rank]], "one of the {} best tokens", rank + 1);
  }
  Tally last;
  for (size_t token = tallies.size() - 1; token > 0; --token) {
    test(last += tallies[token], "a token from {} on", token);
  }
  for (size_t stride = 2; stride <= kLongestStride; stride *= 2) {
    std::vector<Tally> lanes(stride);
    for (size_t token = 0; token < tallies.size(); ++token) lanes[token % stride] += tallies[token];
    for (size_t lane = 0; lane < stride; ++lane)
      test(lanes[lane], "a token that is {} modulo {}", lane, stride);
  }
  return fault;
}

bool AllowedTokens::is_unlikely_to_repeat(size_t draws) const {
  return std::pow(weights_.front() / before_[certain_], draws) < kFalseAlarms;
}

}  // namespace lockstep::variants
