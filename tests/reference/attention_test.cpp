#include "reference/attention.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/oracle.h"
#include "traces/recipes.h"

namespace lockstep::reference {
namespace {

using model::AttentionConfig;
using model::CacheType;
using model::ElementType;
using model::PositionScheme;
using model::Profile;
using traces::Distribution;

constexpr std::array kArithmetics{Arithmetic{Profile::kFp32},
                                  Arithmetic{Profile::kMma, model::TensorCoreFamily::kHopper},
                                  Arithmetic{Profile::kMma, model::TensorCoreFamily::kAmpere}};

struct Case {
  Case(const AttentionConfig& shape, int32_t length, traces::Recipe recipe) : config(shape) {
    const auto next = [&](int64_t count) {
      ++recipe.seed;
      return traces::expand(recipe, count);
    };
    query = Appender(config).query(next(model::query_width(config)), length - 1);
    keys = store_keys(config, next(length * model::kv_width(config)));
    values = store_values(config, next(length * model::kv_width(config)));
  }

  [[nodiscard]] ExactAttention exact() const {
    return attend_exactly(config, query, {keys, values});
  }
  [[nodiscard]] std::vector<float> output(Arithmetic arithmetic) const {
    return widen(config.element, attend(config, arithmetic, query, {keys, values}));
  }

  AttentionConfig config;
  Query query;
  std::vector<Code> keys;
  std::vector<Code> values;
};

struct Errors {
  double ulps = 0;  // Of the head's largest output.
  double share_of_bound = 0;

  void add(const AttentionConfig& config, Profile profile, const ExactAttention& exact,
           std::span<const float> output) {
    const std::vector<double> bounds = error_bounds(config, profile, exact);
    for (size_t head = 0; head < output.size(); head += config.head_size) {
      const auto [least, most] =
          std::ranges::minmax(std::span(exact.output).subspan(head, config.head_size));
      const double unit = ulp(config.element, std::max(-least, most));
      for (size_t i = head; i < head + config.head_size; ++i) {
        const double error = std::abs(output[i] - exact.output[i]);
        ASSERT_TRUE(std::isfinite(error) && std::isfinite(bounds[i]));
        ulps = std::max(ulps, error / unit);
        share_of_bound = std::max(share_of_bound, error / bounds[i]);
      }
    }
  }
};

// The worst errors of each profile over many cases.
struct Survey {
  Errors fp32;
  Errors mma;

  void add(const Case& c) {
    const ExactAttention exact = c.exact();
    for (const Arithmetic arithmetic : kArithmetics) {
      (arithmetic.profile == Profile::kFp32 ? fp32 : mma)
          .add(c.config, arithmetic.profile, exact, c.output(arithmetic));
    }
  }

  void expect_within_the_bound() const {
    testing::Test::RecordProperty("fp32_ulps", std::to_string(fp32.ulps));
    testing::Test::RecordProperty("mma_ulps", std::to_string(mma.ulps));
    testing::Test::RecordProperty("fp32_share_of_bound", std::to_string(fp32.share_of_bound));
    testing::Test::RecordProperty("mma_share_of_bound", std::to_string(mma.share_of_bound));
    EXPECT_LE(fp32.share_of_bound, 1);
    EXPECT_LE(mma.share_of_bound, 1);
  }
};

// Walks through every type, head size, position scheme and kind of window.
AttentionConfig feature_mix(int index) {
  AttentionConfig config{.query_heads = 6,
                         .kv_heads = 1 + index % 2,
                         .head_size = 64 << index / 2 % 3,
                         .element = static_cast<ElementType>(index / 6 % 2),
                         .cache = static_cast<CacheType>(index / 12 % 3),
                         .position = {.scheme = static_cast<PositionScheme>(index % 7 % 4)}};
  if (config.cache != CacheType::kElement) {
    config.key_scale = 0.03F;
    config.value_scale = 0.025F;
  }
  if (index % 5 < 2) {
    config.window = 100;
    config.sinks = index % 5 * 70;
    config.position_shift = index % 3 == 0 && config.position.scheme != PositionScheme::kLearned;
  }
  return config;
}

TEST(Attention, IsWithinTwoUlpsOnUnitScaleInputs) {
  Survey survey;
  uint64_t seed = 0;
  for (int index = 0; index < 36; ++index) {
    for (const int32_t length : {1, 2, 17, 64, 65, 129, 700}) {
      survey.add({feature_mix(index), length, {Distribution::kNormal, seed += 3}});
    }
  }
  for (const ElementType type : {ElementType::kFp16, ElementType::kBf16}) {
    for (const int32_t length : {4097, 131'072}) {
      survey.add({{.element = type}, length, {Distribution::kNormal, seed += 3}});
    }
  }
  survey.expect_within_the_bound();
  EXPECT_LT(survey.fp32.ulps, 0.51);
  EXPECT_LT(survey.mma.ulps, 2);
}

TEST(Attention, IsWithinTheBoundOnHostileInputs) {
  const std::vector<traces::Recipe> recipes{
      {.distribution = Distribution::kWide, .scale = 30'000},
      {.distribution = Distribution::kWide, .scale = 0.001F},
      {.distribution = Distribution::kNormal, .scale = 4},
      {.distribution = Distribution::kLevels, .scale = 2},
      {.distribution = Distribution::kUniform, .scale = 0.01F, .offset = 100},
      {.distribution = Distribution::kFlat}};
  Survey survey;
  for (int index = 0; index < 36; ++index) {
    for (traces::Recipe recipe : recipes) {
      recipe.seed = 3 * index;
      survey.add({feature_mix(index), 3 + 9 * index, recipe});
    }
  }
  survey.expect_within_the_bound();
}

TEST(Attention, TheBoundIsTightEnoughToCatchADroppedToken) {
  for (const Arithmetic arithmetic : kArithmetics) {
    Case c({.position = {.scheme = PositionScheme::kLearned}}, 200, {Distribution::kUniform});
    const ExactAttention exact = c.exact();
    --c.query.position;
    Errors errors;
    errors.add(c.config, arithmetic.profile, exact, c.output(arithmetic));
    EXPECT_GT(errors.share_of_bound, 5);
  }
}

TEST(Attention, KeepsSmallWeightsBehindAStrongSink) {
  Case c({}, 4096, {.distribution = Distribution::kNormal, .offset = 1});
  const auto element = [](float x) { return to_element(ElementType::kFp16, x); };
  std::ranges::fill(c.query.heads, element(0.25F));
  std::fill_n(c.keys.begin(), 64, element(10));  // 18 nats above the rest.
  std::fill_n(c.values.begin(), 64, element(0));
  Survey survey;
  survey.add(c);
  EXPECT_LT(survey.mma.ulps, 2);
}

TEST(Attention, IgnoresWhatItCannotSee) {
  const Case clean({.window = 70, .sinks = 3}, 300, {Distribution::kNormal});
  for (const Arithmetic arithmetic : kArithmetics) {
    const auto with_nan_values_in = [&](int32_t first, int32_t end) {
      Case c = clean;
      std::fill(&c.keys[first * 64], &c.keys[end * 64], 0x7fff);
      std::fill(&c.values[first * 64], &c.values[end * 64], 0x7fff);
      return c.output(arithmetic);
    };
    EXPECT_EQ(with_nan_values_in(3, 230), clean.output(arithmetic));
    EXPECT_TRUE(std::isnan(with_nan_values_in(2, 3)[0]));
    EXPECT_TRUE(std::isnan(with_nan_values_in(230, 231)[0]));
  }
}

TEST(Attention, GivesZeroWhenEveryScoreIsMinusInfinity) {
  Case c({}, 130, {Distribution::kUniform});
  std::ranges::fill(c.query.heads, to_element(ElementType::kFp16, 1));
  std::ranges::fill(c.keys, to_element(ElementType::kFp16, -INFINITY));
  for (const Arithmetic arithmetic : kArithmetics) {
    EXPECT_EQ(attend(c.config, arithmetic, c.query, {c.keys, c.values}), std::vector<Element>(64));
  }
}

// Appends these tokens at positions 0, 1 and so on, and attends from the last.
std::vector<float> attend_over(const AttentionConfig& config, const std::vector<uint64_t>& tokens) {
  const Appender appender(config);
  std::vector<Code> keys;
  std::vector<Code> values;
  Appended newest;
  for (int32_t position = 0; position < std::ssize(tokens); ++position) {
    const traces::Recipe row{Distribution::kNormal, tokens[position]};
    newest = appender.append(traces::expand(row, model::qkv_width(config)), {}, position);
    keys.insert(keys.end(), newest.stored.key.begin(), newest.stored.key.end());
    values.insert(values.end(), newest.stored.value.begin(), newest.stored.value.end());
  }
  return widen(config.element, attend(config, {}, newest.query, {keys, values}));
}

TEST(Attention, PositionShiftScoresKeysByTheirPlaceInTheCache) {
  std::vector<uint64_t> all(300);
  std::iota(all.begin(), all.end(), 0);
  std::vector<uint64_t> cached = all;
  cached.erase(cached.begin() + 4, cached.end() - 20);
  for (const PositionScheme scheme : {PositionScheme::kRotaryHalf, PositionScheme::kAlibi}) {
    AttentionConfig config{.query_heads = 4, .position = {.scheme = scheme}};
    const std::vector<float> compacted = attend_over(config, cached);
    const auto distance = [&] {
      const std::vector<float> windowed = attend_over(config, all);
      return std::transform_reduce(
          windowed.begin(), windowed.end(), compacted.begin(), 0.0F,
          [](float a, float b) { return std::max(a, b); },
          [](float a, float b) { return std::abs(a - b); });
    };
    config.window = 20;
    config.sinks = 4;
    EXPECT_GT(distance(), 0.1);
    config.position_shift = true;
    EXPECT_LT(distance(), 0.003);  // Keys round to fp16 after rotating by other angles.
  }
}

TEST(Attention, ScoresCarryTheMask) {
  const Case c({.query_heads = 2, .window = 5, .sinks = 1}, 70, {Distribution::kNormal});
  const std::vector<float> scores = attention_scores(c.config, {}, c.query, {c.keys, c.values});
  ASSERT_EQ(scores.size(), 2 * 70);
  for (size_t i = 0; i < scores.size(); ++i) {
    EXPECT_EQ(std::isfinite(scores[i]), i % 70 == 0 || i % 70 >= 65) << i;
  }
}

}  // namespace
}  // namespace lockstep::reference
