#include "reference/sampler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "traces/recipes.h"

namespace lockstep::reference {
namespace {

using model::RowStatus;
using model::SamplingParams;
using testing::ElementsAre;
using testing::Field;
using Logits = std::vector<float>;

constexpr uint64_t kGreatestDraw = ~uint64_t{0};

std::vector<double> softmax(const Logits& logits, double temperature) {
  std::vector<double> p;
  double total = 0;
  for (const float logit : logits) total += p.emplace_back(std::exp(logit / temperature));
  for (double& share : p) share /= total;
  return p;
}

// The token rises with the draw, so bisection finds the least draw that gives `token` or more.
uint64_t first_draw(const Logits& logits, const SamplingParams& params, int64_t token) {
  uint64_t low = 0;
  for (uint64_t high = kGreatestDraw; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    if (sample(logits, params, {}, middle).token >= token) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// The share of all 2^64 draws that gives the token.
double rate(const Logits& logits, const SamplingParams& params, int64_t token) {
  const uint64_t draws = first_draw(logits, params, token + 1) - first_draw(logits, params, token);
  return std::ldexp(static_cast<double>(draws), -64);
}

std::set<int64_t> drawable(const Logits& logits, const SamplingParams& params) {
  std::set<int64_t> tokens;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (rate(logits, params, token) > 0) tokens.insert(token);
  }
  return tokens;
}

TEST(Sampler, SeededDrawsFollowTheSoftmax) {
  const Logits logits = traces::expand({.distribution = traces::Distribution::kNormal}, 20);
  const std::vector<double> p = softmax(logits, 0.8F);
  constexpr int kDraws = 200'000;
  for (const bool over_seeds : {false, true}) {
    std::vector<int> counts(logits.size());
    for (int i = 0; i < kDraws; ++i) {
      const uint64_t random = over_seeds ? draw(uint64_t(i) << 32, 5) : draw(1234, i);
      ++counts[sample(logits, {.temperature = 0.8F}, {}, random).token];
    }
    double chi_squared = 0;
    for (size_t i = 0; i < p.size(); ++i) {
      chi_squared += std::pow(counts[i] - kDraws * p[i], 2) / (kDraws * p[i]);
    }
    EXPECT_LT(chi_squared, 43.8);  // The 0.999 quantile at 19 degrees of freedom.
  }
}

// No number of trials reaches a rate of 1e-12, so the rates are counted over all draws instead.
TEST(Sampler, RatesAreRightInTheFarTail) {
  Logits logits;
  for (int i = 0; i < 113; ++i) logits.push_back(static_cast<float>(i * 37 % 113) / -4);
  const std::vector<double> p = softmax(logits, 1);
  double worst_to_20_nats = 0;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    const double error = std::abs(rate(logits, {}, token) / p[token] - 1);
    EXPECT_LT(error, 3e-6 + 0x1p-46 / std::exp(logits[token])) << "at logit " << logits[token];
    if (logits[token] >= -20) worst_to_20_nats = std::max(worst_to_20_nats, error);
  }
  RecordProperty("relative_error_to_20_nats", testing::PrintToString(worst_to_20_nats));
}

TEST(Sampler, AHugeTailOfRareTokensKeepsItsShare) {
  Logits logits(model::kMaxVocabulary, -20);
  logits[0] = 0;
  const double tail = 1 - std::ldexp(static_cast<double>(first_draw(logits, {}, 1)), -64);
  EXPECT_NEAR(tail / (1 - softmax(logits, 1)[0]), 1, 1e-5);
  std::ranges::fill(logits, 3);  // The weights now add up to 2^63.
  EXPECT_EQ(sample(logits, {}, {}, kGreatestDraw).token, model::kMaxVocabulary - 1);
}

TEST(Sampler, FiltersApplyInOrderAndTiesGoToTheLowerId) {
  const Logits logits{std::log(0.1F), std::log(0.4F), std::log(0.1F), std::log(0.3F),
                      std::log(0.1F)};
  EXPECT_THAT(drawable(logits, {.top_k = 3}), ElementsAre(0, 1, 3));
  EXPECT_THAT(drawable(logits, {.top_k = 9}), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(drawable(logits, {.top_p = 0.85F}), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(drawable(logits, {.top_p = 0}), ElementsAre(1));
  EXPECT_THAT(drawable(logits, {.min_p = 0.5F}), ElementsAre(1, 3));
  EXPECT_THAT(drawable(logits, {.top_k = 2, .top_p = 0.55F}), ElementsAre(1));
  EXPECT_THAT(drawable(logits, {.top_p = 0.55F, .min_p = 0.5F}), ElementsAre(1));
  EXPECT_NEAR(rate(logits, {.top_k = 2}, 3), 3.0 / 7, 1e-6);
  EXPECT_THAT(drawable({-0.0F, 0.0F, -1}, {.temperature = 0, .top_k = 3}), ElementsAre(0));
  EXPECT_THAT(drawable({0, 1e-30F}, {.top_k = 1}), ElementsAre(1));  // Their weights are equal.
}

TEST(Sampler, NeverDrawsAWeightOfZero) {
  for (const uint64_t random : {uint64_t{0}, kGreatestDraw}) {
    EXPECT_EQ(sample(Logits{-INFINITY, -40, 0, -40}, {}, {}, random).token, 2);
    EXPECT_EQ(sample(Logits{1, 1.0001F, 1}, {.temperature = 1e-45F}, {}, random).token, 1);
  }
}

TEST(Sampler, PenaltiesSeeThePromptOnlyForRepetition) {
  const std::vector<int32_t> once{0};
  const std::vector<int32_t> twice{0, 0};
  const auto best = [](const Logits& logits, SamplingParams params, SeenTokens seen) {
    params.temperature = 0;
    return sample(logits, params, seen, 0).token;
  };
  EXPECT_EQ(best({3, 2}, {.repetition_penalty = 2}, {.prompt = once}), 1);
  EXPECT_EQ(best({3, 1}, {.repetition_penalty = 2}, {.prompt = twice, .output = twice}), 0);
  EXPECT_EQ(best({-2, -3}, {.repetition_penalty = 2}, {.output = once}), 1);
  EXPECT_EQ(best({3, 2}, {.frequency_penalty = 9, .presence_penalty = 9}, {.prompt = once}), 0);
  EXPECT_EQ(best({3, 2}, {.frequency_penalty = 0.6F}, {.output = twice}), 1);
  EXPECT_EQ(best({3, 2}, {.presence_penalty = 0.6F}, {.output = twice}), 0);
  EXPECT_EQ(best({3, 2}, {.presence_penalty = 1.1F}, {.output = once}), 1);
}

TEST(Sampler, LogprobsAreOfTheRawLogits) {
  const Logits logits{1, 4, -7, 4, 2};
  const std::vector<int32_t> output{1, 3};
  const model::Sample result =
      sample(logits, {.temperature = 0.1F, .top_k = 1, .presence_penalty = 5, .logprobs = 20},
             {.output = output}, 0);
  const std::vector<double> p = softmax(logits, 1);
  EXPECT_EQ(result.token, 4);
  EXPECT_NEAR(result.logprob, std::log(p[4]), 1e-6);
  std::vector<int64_t> order;
  for (const model::TokenLogprob& top : result.top) {
    order.push_back(top.token);
    EXPECT_NEAR(top.logprob, std::log(p[top.token]), 1e-6);
  }
  EXPECT_THAT(order, ElementsAre(1, 3, 4, 0, 2));
}

TEST(Sampler, RowsWithoutAFiniteMaximumHaveADefinedResult) {
  for (const Logits& logits : {Logits{1, NAN, 2}, Logits{-INFINITY, -INFINITY}}) {
    const model::Sample result = sample(logits, {.logprobs = 2}, {}, kGreatestDraw);
    EXPECT_EQ(result.status, RowStatus::kInvalid);
    EXPECT_EQ(result.token, 0);
    EXPECT_TRUE(std::isnan(result.logprob));
    EXPECT_THAT(result.top, ElementsAre(Field(&model::TokenLogprob::token, 0),
                                        Field(&model::TokenLogprob::token, 1)));
  }
  const Logits infinite{INFINITY, 3e38F, INFINITY};
  EXPECT_EQ(sample(infinite, {}, {}, 0).status, RowStatus::kInfinite);
  EXPECT_THAT(drawable(infinite, {}), ElementsAre(0, 2));
}

TEST(Sampler, SaysWhetherACutFellOnATie) {
  SamplingEvents events;
  sample(Logits{2, 1, 1}, {.top_k = 2}, {}, 0, &events);
  EXPECT_TRUE(events.top_k_cut && events.tie_at_top_k && !events.top_p_cut);
  sample(Logits{2, 1, 0}, {.top_k = 2, .top_p = 0.5F}, {}, 0, &events);
  EXPECT_TRUE(events.top_k_cut && events.top_p_cut && !events.tie_at_top_k && !events.tie_at_top_p);
  sample(Logits{1, 1, 1}, {.top_p = 0.5F}, {}, 0, &events);
  EXPECT_TRUE(events.tie_at_top_p);
  EXPECT_EQ(events.kept_count, 2);
}

}  // namespace
}  // namespace lockstep::reference
