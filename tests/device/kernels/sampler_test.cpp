#include "device/kernels/sampler.h"

#include <cmath>
#include <limits>

#include "kernel_test.h"
#include "reference/sampler.h"
#include "traces/recipes.h"

namespace lockstep::device {
namespace {

using model::kMaxTopLogprobs;
using model::RowStatus;
using model::SamplingParams;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr uint64_t kGreatestDraw = std::numeric_limits<uint64_t>::max();

struct Row {
  std::vector<float> logits;
  SamplingParams params;
  uint64_t draw = 0x9E3779B97F4A7C15;
  std::vector<int32_t> prompt;
  std::vector<int32_t> output;
};

std::vector<float> tied_logits(uint64_t seed, size_t count) {
  return traces::expand({traces::Distribution::kLevels, seed, 2}, count);
}

class Sampler : public KernelTest {
 protected:
  // Everything is on: filters, penalties and logprobs.
  SamplerParams prepare(const std::vector<Row>& rows) {
    const size_t vocabulary = rows[0].logits.size();
    std::vector<float> logits;
    std::vector<float> inverse_temperatures;
    std::vector<uint64_t> draws;
    std::vector<uint32_t> counts(rows.size() * vocabulary);
    for (const Row& row : rows) {
      for (const int32_t token : row.prompt) counts[logits.size() + token] |= kInPrompt;
      for (const int32_t token : row.output) ++counts[logits.size() + token];
      logits.insert(logits.end(), row.logits.begin(), row.logits.end());
      inverse_temperatures.push_back(1 / row.params.temperature);
      draws.push_back(row.draw);
    }
    const auto each = [&]<typename T>(T SamplingParams::*field) {
      std::vector<T> values(rows.size());
      for (size_t i = 0; i < rows.size(); ++i) values[i] = rows[i].params.*field;
      return upload(values);
    };
    const auto count = static_cast<int32_t>(rows.size());
    return {.logits = upload(logits),
            .rows = count,
            .vocabulary = static_cast<int32_t>(vocabulary),
            .filters = {upload(inverse_temperatures), each(&SamplingParams::top_k),
                        each(&SamplingParams::top_p), each(&SamplingParams::min_p), upload(draws)},
            .penalties = {upload(counts), each(&SamplingParams::repetition_penalty),
                          each(&SamplingParams::frequency_penalty),
                          each(&SamplingParams::presence_penalty)},
            .logprobs = {each(&SamplingParams::logprobs), unwritten<float>(count),
                         unwritten<int32_t>(count * kMaxTopLogprobs),
                         unwritten<float>(count * kMaxTopLogprobs)},
            .tokens = unwritten<int32_t>(count),
            .statuses = unwritten<RowStatus>(count),
            .workspace = unwritten<std::byte>(sampler_workspace_bytes(count, vocabulary))};
  }

  void expect_matches(const std::vector<Row>& rows) {
    const SamplerParams params = prepare(rows);
    launch_sampler(params, stream().get());
    for (size_t i = 0; i < rows.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "row " << i << " of vocabulary " << params.vocabulary);
      const Row& row = rows[i];
      const model::Sample wanted =
          reference::sample(row.logits, row.params, {row.prompt, row.output}, row.draw);
      EXPECT_EQ(download(params.tokens + i, 1)[0], wanted.token);
      EXPECT_EQ(download(params.statuses + i, 1)[0], wanted.status);
      EXPECT_EQ(bits_of(download(params.logprobs.sampled + i, 1)), bits_of({&wanted.logprob, 1}));

      std::vector<int32_t> tokens(kMaxTopLogprobs);
      std::vector<float> logprobs(kMaxTopLogprobs);
      for (size_t place = 0; place < wanted.top.size(); ++place) {
        tokens[place] = static_cast<int32_t>(wanted.top[place].token);
        logprobs[place] = wanted.top[place].logprob;
      }
      const size_t first = i * kMaxTopLogprobs;
      EXPECT_EQ(download(params.logprobs.top_tokens + first, kMaxTopLogprobs), tokens);
      EXPECT_EQ(bits_of(download(params.logprobs.top_logprobs + first, kMaxTopLogprobs)),
                bits_of(logprobs));
    }
  }
};

TEST_F(Sampler, DrawsFollowTheWholeSeedAndThePosition) {
  const std::vector<uint64_t> seeds = {1234, 1234, 1234 + (uint64_t{1} << 63), 5};
  auto* draws = unwritten<uint64_t>(4);
  launch_draws({upload(seeds), upload<int32_t>({0, 70'000, 0, -1}), 4, draws}, stream().get());
  EXPECT_EQ(download(draws, 4),
            (std::vector<uint64_t>{reference::draw(seeds[0], 0), reference::draw(seeds[1], 70'000),
                                   reference::draw(seeds[2], 0), 0}));
}

// The least and greatest draws take the first and last tokens kept, so a wrong cut shows.
TEST_F(Sampler, EveryFilterMatchesWithTiesAndExtremeDraws) {
  const SamplingParams filters[] = {{},
                                    {.top_k = 1, .logprobs = 0},
                                    {.top_k = 3, .logprobs = 20},
                                    {.temperature = 0.7F, .top_k = 60, .top_p = 0.8F},
                                    {.top_k = 1'000'000, .top_p = 0.3F, .logprobs = 2},
                                    {.top_p = 0},
                                    {.temperature = 1e-40F, .top_p = 0.999F},
                                    {.temperature = 3, .top_k = 100, .min_p = 0.6F}};
  for (const size_t vocabulary : {1, 2, 127, 128, 129, 1501}) {
    std::vector<Row> rows;
    for (const SamplingParams& params : filters) {
      for (const uint64_t draw : {uint64_t{0}, kGreatestDraw / 3, kGreatestDraw}) {
        rows.push_back({tied_logits(rows.size(), vocabulary), params, draw});
        rows.push_back({bell(rows.size(), vocabulary, 4), params, draw});
      }
    }
    expect_matches(rows);
  }
}

TEST_F(Sampler, TheLargestVocabularyMatchesEvenWhenItsWeightsSumToTheLimit) {
  constexpr size_t kSize = model::kMaxVocabulary;
  expect_matches({{std::vector(kSize, 0.5F), {}, kGreatestDraw},
                  {bell(1, kSize, 3), {.top_k = 50, .top_p = 0.9F, .logprobs = 5}},
                  {bell(2, kSize, 3), {.top_p = 0.95F}, kGreatestDraw}});
}

TEST_F(Sampler, TopPMatchesWhenItIsSpreadOverBlocks) {
  constexpr size_t kSize = kSliceTokens + 3;
  std::vector<float> far_tail = bell(1, kSize, 0.3F);
  far_tail[77] = 23;
  std::vector<float> infinite = bell(2, kSize);
  infinite[5] = infinite[300] = infinite[kSize - 1] = kInfinity;
  std::vector<Row> rows;
  for (const uint64_t draw :
       {kGreatestDraw / 3, kGreatestDraw - (uint64_t{1} << 41), kGreatestDraw}) {
    rows.push_back({bell(3, kSize, 3), {.top_p = 0.9F, .logprobs = 2}, draw});
    rows.push_back({bell(4, kSize, 1e-4F), {.top_p = 0.5F}, draw});
    rows.push_back({bell(5, kSize), {.top_p = 0}, draw});
    rows.push_back({bell(6, kSize), {.top_p = 0.999F, .min_p = 0.05F}, draw});
    rows.push_back({tied_logits(7, kSize), {.top_k = kSize, .top_p = 0.7F}, draw});
    rows.push_back({std::vector(kSize, 0.0F),
                    {.top_p = 0.25F, .presence_penalty = 0.01F},
                    draw,
                    {},
                    {0, 9, 200}});
    rows.push_back({far_tail, {.top_p = 0.99999994F}, draw});
    rows.push_back({infinite, {.top_p = 0.5F}, draw});
    rows.push_back({std::vector(kSize, -kInfinity), {.top_p = 0.5F}, draw});
  }
  expect_matches(rows);
}

// Its part of the workspace is never written, so the simulator reports any pass that uses it.
TEST_F(Sampler, AnIdleRowTakesNoPartInASpreadTopP) {
  const Row row = {bell(1, kSliceTokens + 1), {.top_p = 0.5F}};
  SamplerParams params = prepare({row, row});
  params.positions = upload<int32_t>({-1, 0});
  launch_sampler(params, stream().get());
  const auto wanted =
      static_cast<int32_t>(reference::sample(row.logits, row.params, {}, row.draw).token);
  EXPECT_EQ(download(params.tokens, 2), (std::vector{0, wanted}));
}

TEST_F(Sampler, TheBlockThatFinishesTopPReadsLessThanAQuarterOfTheRow) {
  sim::control::Simulator* simulator = sim::control::simulator();
  if (simulator == nullptr) GTEST_SKIP() << "needs the simulator";
  use_device({.count_traffic = true});
  constexpr size_t kSize = 32'000;
  launch_sampler(prepare({{bell(1, kSize, 3), {.top_p = 0.95F}}}), stream().get());
  stream().synchronize();
  uint64_t bytes = 0;
  for (const auto& [kernel, counts] : simulator->counters().traffic) {
    if (kernel.find("select_tokens") != std::string::npos)
      bytes += counts.at("global_load_used_bytes");
  }
  EXPECT_GT(bytes, 0U);
  EXPECT_LT(bytes, kSize * sizeof(float) / 4);
}

TEST_F(Sampler, PenaltiesApplyInOrderAndLeaveLogprobsAlone) {
  const SamplingParams params = {.repetition_penalty = 1.7F,
                                 .frequency_penalty = 0.3F,
                                 .presence_penalty = -0.4F,
                                 .logprobs = 3};
  std::vector<Row> rows(64, {{0.5F, -0.5F, 2, 1, -1}, params, 0, {0, 1, 2}, {2, 2, 4, 2}});
  for (uint64_t i = 0; i < rows.size(); ++i) rows[i].draw = i << 58;
  expect_matches(rows);
}

TEST_F(Sampler, ARowWithoutADistributionIsReportedAndHarmsNoNeighbour) {
  const SamplingParams params = {.top_k = 3, .top_p = 0.9F, .logprobs = 4};
  expect_matches({{{1, std::nanf(""), 2, 3}, params},
                  {{1, 4, 2, 3}, params},
                  {std::vector(4, -kInfinity), params},
                  {{1, kInfinity, -kInfinity, kInfinity}, params, kGreatestDraw},
                  {{-kInfinity, -0.0F, 0, -kInfinity}, params, kGreatestDraw},
                  {{3e38F, 1, 1, 1}, {.repetition_penalty = 0.5F, .logprobs = 1}, 0, {0}}});
}

TEST_F(Sampler, ArgmaxTakesTheLowestOfEqualTokensAndSkipsIdleRows) {
  std::vector<float> logits(5000, -1);
  logits[4999] = logits[4200] = 0;
  logits[4100] = -0.0F;
  SamplerParams params = prepare({{logits}, {std::vector(5000, std::nanf(""))}});
  params.positions = upload<int32_t>({9, -1});
  params.filters = {};
  params.logprobs = {};
  params.penalties.count_sampled = true;
  launch_sampler(params, stream().get());
  EXPECT_EQ(download(params.tokens, 2), (std::vector{4100, 0}));
  EXPECT_EQ(download(params.statuses, 2), std::vector(2, RowStatus::kOk));
  std::vector<uint32_t> counts(10'000);
  counts[4100] = 1;
  EXPECT_EQ(download(params.penalties.counts, counts.size()), counts);
}

}  // namespace
}  // namespace lockstep::device
