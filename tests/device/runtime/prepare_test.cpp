// The configuration, and what happens to a step before the device sees it.
#include <algorithm>
#include <functional>
#include <numeric>

#include "device/runtime/penalty_counts.h"
#include "device/runtime/prepared_step.h"
#include "support.h"

namespace lockstep::device {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::SizeIs;

constexpr RowSampling kNeutral{.inverse_temperature = 1,
                               .top_k = 1,
                               .top_p = 0,
                               .min_p = 0,
                               .repetition_penalty = 1,
                               .frequency_penalty = 0,
                               .presence_penalty = 0,
                               .logprobs = model::kNoLogprobs};

class Prepare : public testing::Test {
 protected:
  PreparedStep prepare() { return prepare_step(RuntimeConfig(options), input, tables); }
  auto preparing() {
    return [this] { prepare(); };
  }
  auto configuring(const std::function<void(RuntimeOptions&)>& change) {
    RuntimeOptions changed = options;
    change(changed);
    return [changed] { RuntimeConfig{changed}; };
  }

  RuntimeOptions options{.lanes = 2, .vocabulary = 100, .layout = {.page_size = 32, .capacity = 4}};
  StepInput input{.requests = {10, 11},
                  .tokens = {5, 6},
                  .positions = {3, 40},
                  .table = {.width = 3, .entries = {7, 8, 9, 4, 5, 6}},
                  .sampling = {{}, {}}};
  TableNormaliser tables;
};

TEST_F(Prepare, TheConfigurationResolvesItsDefaults) {
  const RuntimeConfig config(options);
  EXPECT_EQ(config->sampler_rows, 2);
  EXPECT_EQ(config->max_top_k, 100);
  EXPECT_EQ(config->layout.width, 8);
  options.lanes = 7;
  EXPECT_EQ(config->lanes, 2);
}

TEST_F(Prepare, TheConfigurationRefusesSizesThatAreNotPositive) {
  EXPECT_THAT(configuring([](auto& o) { o.lanes = 0; }), refuses("lane count"));
  EXPECT_THAT(configuring([](auto& o) { o.sampler_rows = -1; }), refuses("sampler has -1 rows"));
  EXPECT_THAT(configuring([](auto& o) { o.sampler_rows = 1; }), refuses("1 rows for 2 lanes"));
  EXPECT_THAT(configuring([](auto& o) { o.vocabulary = 0; }), refuses("vocabulary"));
  EXPECT_THAT(configuring([](auto& o) { o.max_top_k = 0; }), refuses("largest top-k"));
  EXPECT_THAT(configuring([](auto& o) { o.layout.page_size = 0; }), refuses("page size"));
  EXPECT_THAT(configuring([](auto& o) { o.layout.capacity = -4; }), refuses("capacity"));
  EXPECT_THAT(configuring([](auto& o) { o.layout.width = 12; }), refuses("multiple of 8"));
  EXPECT_THAT(configuring([](auto& o) { o.prompt_rows = 0; }), refuses("prompt row"));
  EXPECT_THAT(configuring([](auto& o) { o.steps_in_flight = 0; }), refuses("in flight"));
  EXPECT_THAT(configuring([](auto& o) { o.devices = {}; }), refuses("one device"));
  EXPECT_THAT(configuring([](auto& o) { o.devices = {1, 1}; }), refuses("named twice"));
}

TEST_F(Prepare, OnlyALiveRowIsHeldToTheLargestTopK) {
  input.sampling = {{.top_k = 32}, {.top_k = 1000}};
  EXPECT_EQ(prepare().sampling[1].top_k, 100);

  options.max_top_k = 32;
  EXPECT_THAT(preparing(), refuses("largest device top-k, 32"));
  input.sampling[1].top_k = 0;
  EXPECT_THAT(preparing(), refuses("largest device top-k, 32"));
  input.positions[1] = kIdlePosition;
  EXPECT_EQ(prepare().sampling[0].top_k, 32);
}

TEST_F(Prepare, TokensPositionsAndTableRowsMustMatchTheLanes) {
  const StepInput good = input;
  input.tokens = {5};
  EXPECT_THAT(preparing(), refuses("1 tokens for 2 lanes"));
  input = good;
  input.positions = {1, 2, 3};
  EXPECT_THAT(preparing(), refuses("3 positions for 2 lanes"));
  input = good;
  input.table.entries.resize(3);
  EXPECT_THAT(preparing(), refuses("1 rows for 2 lanes"));
  input = good;
  input.positions[0] = -2;
  EXPECT_THAT(preparing(), refuses("an idle one has -1"));
}

TEST_F(Prepare, ALiveLaneWithBadDataIsRefused) {
  const StepInput good = input;
  input.tokens[1] = 100;
  EXPECT_THAT(preparing(), refuses("token 100 is not in the vocabulary"));
  input = good;
  input.requests[1] = 10;
  EXPECT_THAT(preparing(), refuses("request 10 is in two lanes"));
  input = good;
  input.remap = {0, 2};
  EXPECT_THAT(preparing(), refuses("from lane 2 of 2"));
  input = good;
  input.table.entries[0] = -1;
  EXPECT_THAT(preparing(), refuses("negative page"));
  input = good;
  input.sampling[0].top_p = 2;
  EXPECT_THAT(preparing(), refuses("top_p"));
}

TEST_F(Prepare, ParametersComeOnceForAllLanesOrOnceForEach) {
  const std::vector<model::SamplingParams> shared = {{.temperature = 0, .top_k = 9, .logprobs = 3}};
  input.sampling = shared;
  EXPECT_THAT(prepare().sampling,
              Each(RowSampling{.inverse_temperature = 1, .top_k = 1, .top_p = 1, .logprobs = 3}));
  EXPECT_EQ(input.sampling, shared);

  input.sampling = {{.top_k = 4}, {.top_k = 5}};
  EXPECT_EQ(prepare().sampling[0].top_k, 4);
  EXPECT_EQ(prepare().sampling[1].top_k, 5);
  input.sampling.resize(3);
  EXPECT_THAT(preparing(), refuses("3 sets of sampling parameters for 2 lanes"));
}

TEST_F(Prepare, AskingForDeviceSamplingWhenItIsOffIsAnError) {
  options.device_sampling = false;
  EXPECT_THAT(preparing(), refuses("device sampling is off"));
  input.sampling.clear();
  EXPECT_EQ(prepare().signature.path, SamplingPath::kLogits);
}

TEST_F(Prepare, AnIdleLaneIsNeutralWhateverJunkItCarried) {
  options.max_top_k = 32;
  const std::vector<int32_t> history = {1, 2, 3, 5};
  const std::vector<int32_t> junk = {-7, 1'000'000};
  input.positions[1] = kIdlePosition;
  input.tokens[1] = 1'000'000;
  input.remap = {0, 99};
  input.sampling = {{.top_k = 4, .presence_penalty = 1},
                    {.temperature = -3,
                     .top_k = 999,
                     .top_p = 7,
                     .min_p = 7,
                     .repetition_penalty = 5,
                     .frequency_penalty = 5,
                     .presence_penalty = 5,
                     .seed = 42,
                     .logprobs = -2}};
  input.reset = true;
  input.histories = {{history, 2}, {junk, 9}};

  const PreparedStep step = prepare();
  EXPECT_EQ(step.sampling[1], kNeutral);
  EXPECT_EQ(step.seeds[1], model::kNoSeed);
  EXPECT_FALSE(step.signature.logprobs);
  EXPECT_THAT(step.histories.tokens, ElementsAre(1, 2, 3, 5, -1, -1, -1, -1));
  EXPECT_THAT(step.tokens, ElementsAre(5, 0));
}

TEST_F(Prepare, AHistoryMustEndAtItsLanesPosition) {
  const std::vector<int32_t> history = {1, 2, 3};
  input.sampling[0].frequency_penalty = 1;
  input.reset = true;
  input.histories = {{history, 2}, {}};
  EXPECT_THAT(preparing(), refuses("3 tokens does not end at position 3"));
}

TEST_F(Prepare, SamplerRowsPastTheLanesAreNeutral) {
  options.lanes = 1;
  options.sampler_rows = 32;
  input = {.requests = {1},
           .tokens = {5},
           .positions = {0},
           .table = {.width = 1, .entries = {3}},
           .sampling = {{.temperature = 4, .top_k = 7, .top_p = 0.5}}};
  const std::vector<RowSampling> rows = prepare().sampling;
  ASSERT_THAT(rows, SizeIs(32));
  EXPECT_EQ(rows[0], (RowSampling{.inverse_temperature = 0.25, .top_k = 7, .top_p = 0.5}));
  EXPECT_THAT(std::vector(rows.begin() + 1, rows.end()), Each(kNeutral));
}

TEST_F(Prepare, AStepTakesOneOfThreePaths) {
  const auto path_of = [this](const model::SamplingParams& second) {
    input.sampling = {{.temperature = 0, .top_k = 50, .top_p = 0.3F}, second};
    return prepare().signature.path;
  };
  EXPECT_EQ(path_of({.temperature = 0, .top_k = -5, .top_p = 9}), SamplingPath::kArgmax);
  EXPECT_EQ(path_of({.temperature = 0.5}), SamplingPath::kTopK);
  EXPECT_EQ(path_of({.temperature = 0, .repetition_penalty = 2}), SamplingPath::kTopK);
  EXPECT_EQ(path_of({.temperature = 0, .logprobs = 0}), SamplingPath::kTopK);
  input.positions[1] = kIdlePosition;
  EXPECT_EQ(path_of({.temperature = 0.5}), SamplingPath::kArgmax);
  options.force_top_k = true;
  EXPECT_EQ(path_of({}), SamplingPath::kTopK);
  input.sampling.clear();
  EXPECT_EQ(prepare().signature.path, SamplingPath::kLogits);
}

TEST_F(Prepare, TheSignatureNamesWhatTheLaunchesDependOn) {
  options.feedback = true;
  input.sampling = {{.presence_penalty = 1}, {.logprobs = 2}};
  EXPECT_EQ(prepare().signature, (StepSignature{.lanes = 2,
                                                .table_width = 8,
                                                .path = SamplingPath::kTopK,
                                                .feedback = true,
                                                .penalties = true,
                                                .logprobs = true}));
  input.sampling.clear();
  EXPECT_EQ(prepare().signature, (StepSignature{.lanes = 2, .table_width = 8}));
}

TEST_F(Prepare, FeedbackNeedsThePageOfTheNextPosition) {
  input.positions = {31, kIdlePosition};
  const auto first_row = [this] {
    std::vector<int32_t> entries = prepare().table->entries;
    entries.resize(3);
    return entries;
  };
  EXPECT_THAT(first_row(), ElementsAre(7, 0, 0));
  options.feedback = true;
  EXPECT_THAT(first_row(), ElementsAre(7, 8, 0));

  input.table = {.width = 1, .entries = {7, 4}};
  EXPECT_THAT(preparing(), refuses("position 31 needs 2 entries with feedback"));
  options.layout.capacity = 1;
  EXPECT_THAT(first_row(), ElementsAre(7, 0, 0)) << "the last position has no next one";
}

TEST_F(Prepare, ATableIsPaddedAndHoldsZerosWhereItIsUnused) {
  EXPECT_THAT(prepare().table->entries,
              ElementsAre(7, 0, 0, 0, 0, 0, 0, 0, 4, 5, 0, 0, 0, 0, 0, 0));
  input.positions[0] = kIdlePosition;
  EXPECT_THAT(prepare().table->entries,
              ElementsAre(0, 0, 0, 0, 0, 0, 0, 0, 4, 5, 0, 0, 0, 0, 0, 0));

  input.table = {.width = 9, .entries = std::vector<int32_t>(18, 1)};
  EXPECT_EQ(prepare().table->width, 8) << "never past the layout's width";
  options.layout.capacity = 20;
  EXPECT_EQ(prepare().table->width, 16);
}

TEST_F(Prepare, ATableIsReusedUntilItsSourceCountsOrFeedbackChange) {
  NormalisedTable last = prepare().table;
  const auto rebuilt = [&] { return std::exchange(last, prepare().table) != last; };
  input.positions = {4, 41};
  EXPECT_FALSE(rebuilt());

  input.table.entries[0] = 2;
  EXPECT_TRUE(rebuilt());
  EXPECT_EQ(last->entries[0], 2);
  input.positions[0] = 32;
  EXPECT_TRUE(rebuilt());
  options.feedback = true;
  EXPECT_TRUE(rebuilt());
  EXPECT_FALSE(rebuilt());
}

TEST_F(Prepare, APositionPastTheCapacityOrTheTableSaysWhichAndChangesNothing) {
  const NormalisedTable before = prepare().table;
  const StepInput good = input;
  input.positions[1] = 128;
  EXPECT_THAT(preparing(), refuses("position 128 is past the paged capacity of 128"));
  input.positions[1] = 96;
  EXPECT_THAT(preparing(), refuses("too narrow: position 96 needs 4 entries, and it has 3"));
  input = good;
  EXPECT_EQ(prepare().table, before);
}

TEST_F(Prepare, ALayoutMayShrinkAndReturnButNeverPassTheFirst) {
  options.layout = {.page_size = 32, .capacity = 12, .width = 16};
  const RuntimeConfig first(options);
  const RuntimeConfig smaller = first.with_layout({.page_size = 32, .capacity = 1});
  EXPECT_EQ(smaller->layout, (TableLayout{.page_size = 32, .capacity = 1, .width = 8}));
  EXPECT_EQ(smaller.with_layout(options.layout), first);

  const auto replacing = [&](TableLayout layout) {
    return [&smaller, layout] { (void)smaller.with_layout(layout); };
  };
  EXPECT_THAT(replacing({.page_size = 16, .capacity = 1}), refuses("page size cannot change"));
  EXPECT_THAT(replacing({.page_size = 32, .capacity = 13}), refuses("capacity cannot grow"));
  EXPECT_THAT(replacing({.page_size = 32, .capacity = 1, .width = 24}), refuses("width cannot"));

  EXPECT_THAT([&] { prepare_step(smaller, input, tables); }, refuses("paged capacity of 32"));
  EXPECT_EQ(prepare_step(first, input, tables).positions, input.positions);
}

TEST_F(Prepare, APromptsTableIsNoWiderThanItsRowsNeed) {
  options.layout.capacity = 100;
  PromptInput prompt{.tokens = {1, 2, 3},
                     .positions = {31, 32, 0},
                     .table_rows = {1, 1, 0},
                     .table = {.width = 100, .entries = std::vector<int32_t>(200)}};
  std::iota(prompt.table.entries.begin(), prompt.table.entries.end(), 1);
  const auto preparing_prompt = [&] { return prepare_prompt(RuntimeConfig(options), prompt); };
  EXPECT_THAT(preparing_prompt().entries,
              ElementsAre(1, 0, 0, 0, 0, 0, 0, 0, 101, 102, 0, 0, 0, 0, 0, 0));

  prompt.table_rows[2] = 2;
  EXPECT_THAT(preparing_prompt, refuses("names table row 2 of 2"));
  options.prompt_rows = 2;
  EXPECT_THAT(preparing_prompt, refuses("1 to 2 rows, not 3"));
}

TEST(RowMoves, EveryPermutationArrivesWhole) {
  constexpr int32_t kRows = 5;
  std::vector<int32_t> sources = {0, 1, 2, 3, 4};
  do {
    // Leaving out the last rows turns cycles into chains.
    for (int32_t live = 1; live <= kRows; ++live) {
      std::vector<RowMove> moves;
      for (int32_t row = 0; row < live; ++row) {
        if (sources[row] != row) moves.push_back({.to = row, .from = sources[row]});
      }
      std::vector<int32_t> rows = {0, 1, 2, 3, 4, -1};
      for (const auto [to, from] : order_moves(moves, kRows)) rows[to] = rows[from];
      ASSERT_TRUE(std::equal(sources.begin(), sources.begin() + live, rows.begin()));
    }
  } while (std::ranges::next_permutation(sources).found);
}

}  // namespace
}  // namespace lockstep::device
