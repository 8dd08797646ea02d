#include "device/runtime/host_sampler.h"

#include <limits>
#include <set>

#include "reference/sampler.h"
#include "support.h"
#include "traces/recipes.h"

namespace lockstep::device {
namespace {

using testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::set<int64_t> tokens_drawn(const std::vector<float>& logits,
                               const model::SamplingParams& params, const History& history = {}) {
  std::set<int64_t> tokens;
  for (int32_t position = 0; position < 300; ++position) {
    tokens.insert(sample_on_host(logits, params, 7, position, history).token);
  }
  return tokens;
}

TEST(HostSampler, TopKKeepsExactlyKAndTiesGoToTheLowerId) {
  EXPECT_THAT(tokens_drawn({0, 1, 1, 1}, {.top_k = 2}), ElementsAre(1, 2));
  EXPECT_THAT(tokens_drawn({-1, -0.0F, 0, -1}, {.temperature = 0}), ElementsAre(1));
}

TEST(HostSampler, TopPActsOnWhatMinPAndTopKLeave) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), std::log(0.3F),
                                     std::log(0.2F)};
  EXPECT_THAT(tokens_drawn(logits, {.top_p = 0.55F}), ElementsAre(1, 2));
  EXPECT_THAT(tokens_drawn(logits, {.top_k = 2, .top_p = 0.55F}), ElementsAre(1));
  EXPECT_THAT(tokens_drawn(logits, {.min_p = 0.45F}), ElementsAre(1, 2, 3));
  EXPECT_THAT(tokens_drawn(logits, {.top_p = 0.55F, .min_p = 0.6F}), ElementsAre(1));
}

TEST(HostSampler, ATokenOfWeightZeroIsNeverDrawn) {
  EXPECT_THAT(tokens_drawn({-kInfinity, 0, -40, 0, -kInfinity}, {}), ElementsAre(1, 3));
}

TEST(HostSampler, RepetitionSeesThePromptAndTheOtherPenaltiesOnlyTheOutput) {
  const std::vector<int32_t> tokens = {0, 1, 1};
  const History history{.tokens = tokens, .prompt_length = 1};
  const auto best = [&](const std::vector<float>& logits, model::SamplingParams params) {
    params.temperature = 0;
    return sample_on_host(logits, params, 0, 2, history).token;
  };
  EXPECT_EQ(best({0.5, 0.5, 0.3F}, {.repetition_penalty = 2}), 2);
  EXPECT_EQ(best({-0.5, -0.5, -0.7F}, {.repetition_penalty = 2}), 2);
  EXPECT_EQ(best({1, 2.5, 0}, {.frequency_penalty = 1}), 0);
  EXPECT_EQ(best({1, 2.5, 0}, {.presence_penalty = 1}), 1);
}

TEST(HostSampler, RowsThatAreNotFiniteHaveADefinedResult) {
  const auto sample = [](const std::vector<float>& logits) {
    return bits_of(sample_on_host(logits, {.logprobs = 2}, 1, 0, {}));
  };
  EXPECT_EQ(sample({1, std::nanf(""), 2}), "token 0, status 2, logprob nan, 0:nan, 1:nan");
  EXPECT_EQ(sample({-kInfinity}), "token 0, status 2, logprob nan, 0:nan");
  EXPECT_EQ(sample({1, kInfinity}), "token 1, status 1, logprob 00000000, 1:00000000, 0:ff800000");
}

TEST(HostSampler, AgreesWithTheReferenceInEveryBit) {
  for (uint64_t seed = 0; seed < 4000; ++seed) {
    uint64_t index = 0;
    const auto below = [&](uint32_t end) {
      return static_cast<int32_t>(traces::random_word(seed, index++) % end);
    };
    const auto one_of = [&](const std::vector<float>& values) {
      return values[below(values.size())];
    };

    const int32_t vocabulary = 1 + below(200);
    std::vector<float> logits = traces::expand({.distribution = traces::Distribution(below(5)),
                                                .seed = seed,
                                                .scale = one_of({0.5, 4, 60, 3e38F})},
                                               vocabulary);
    if (below(4) == 0) logits[below(vocabulary)] = one_of({kInfinity, -kInfinity, std::nanf("")});
    std::vector<int32_t> tokens(1 + below(40));
    for (int32_t& token : tokens) token = below(vocabulary);
    const int32_t prompt_length = below(tokens.size() + 1);
    const model::SamplingParams params{.temperature = one_of({0, 1e-42F, 0.7F, 1, 9, 3e38F}),
                                       .top_k = below(2) * below(vocabulary + 5),
                                       .top_p = one_of({0, 0.25, 0.9F, 1, 1}),
                                       .min_p = one_of({0, 0, 0.05F, 1}),
                                       .repetition_penalty = one_of({1, 0.6F, 1.3F}),
                                       .frequency_penalty = one_of({0, -0.3F, 0.7F}),
                                       .presence_penalty = one_of({0, -1.1F, 0.9F}),
                                       .logprobs = below(22) - 1};
    const uint64_t key = seed * 0x9E3779B97F4A7C15;
    const int32_t position = below(1 << 24);

    const std::span<const int32_t> seen = tokens;
    ASSERT_EQ(bits_of(sample_on_host(logits, params, key, position, {tokens, prompt_length})),
              bits_of(reference::sample(logits, params,
                                        {seen.first(prompt_length), seen.subspan(prompt_length)},
                                        reference::draw(key, position))))
        << "case " << seed;
  }
}

}  // namespace
}  // namespace lockstep::device
