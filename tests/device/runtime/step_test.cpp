// Paths, graphs, feedback and what each step uploads.
#include "device/runtime/host_sampler.h"
#include "rig.h"

namespace lockstep::device {
namespace {

using testing::_;
using testing::Field;
using testing::SizeIs;

using Step = Rig;

constexpr model::SamplingParams kGreedy{.temperature = 0, .top_k = 40, .top_p = 0.5};

TEST_F(Step, CollaboratorsOnOtherDevicesAreRefused) {
  start();
  const auto building = [this](const RuntimeOptions& other) {
    return [this, other] { DecodeRuntime(RuntimeConfig(other), {*stream, mock_model, entropy}); };
  };
  RuntimeOptions other = options;
  other.devices = {1};
  EXPECT_THAT(building(other), refuses("the stream is on device 0, and the runtime on device 1"));
  other.devices = {0, 1};
  EXPECT_THAT(building(other), refuses("the model is on devices [0], and the runtime on [0, 1]"));
  other = options;
  other.vocabulary = 100;
  EXPECT_THAT(building(other), refuses("vocabulary of 101"));
  other = options;
  other.lanes = 5;
  EXPECT_THAT(building(other), refuses("takes 4 decode rows"));
}

TEST_F(Step, ObservedAttentionAndLogitsAreRightEagerlyAndUnderAGraph) {
  options.observe = true;
  config.layers = 3;
  config.qkv_bias = true;
  config.attention.query_heads = 2;
  start();
  admit(1, 0, seeded(1), {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5});
  admit(2, 2, seeded(2));
  submit(input(true));
  submit(input());
  launch = Launch::kEager;
  submit(input());
  EXPECT_THAT(step().attention, SizeIs(3 * 4 * 128));
}

TEST_F(Step, EveryPositionSchemeRunsThroughTheModel) {
  options.observe = true;
  config.tied_embeddings = true;
  config.attention.window = 3;
  config.attention.sinks = 1;
  using model::PositionScheme;
  for (const auto scheme :
       {PositionScheme::kRotaryInterleaved, PositionScheme::kAlibi, PositionScheme::kLearned}) {
    const bool learned = scheme == PositionScheme::kLearned;
    config.attention.position = {.scheme = scheme, .learned_positions = learned ? 9 : 0};
    config.attention.position_shift = !learned;
    start();
    admit(1, 1, seeded(1), {3, 1, 4, 1, 5, 9, 2, 6});
    reset();
    step();
  }
  EXPECT_THAT(submitting(input()), refuses("position 9 is past the model's length of 9"));
}

TEST_F(Step, ExtraSamplerRowsChangeNothing) {
  options.lanes = 1;
  options.sampler_rows = 32;
  start();
  model::SamplingParams sampling = penalised(5);
  sampling.logprobs = 4;
  admit(1, 0, sampling);
  reset();
  steps(2);
  requests.at(1).sampling = {.temperature = 0, .seed = 5};
  EXPECT_THAT(step().samples, SizeIs(1));
}

TEST_F(Step, AGreedyRowGivesTheSameTokenOnEveryPath) {
  options.feedback = false;
  start();
  admit(1, 0, kGreedy);
  admit(2, 1, seeded(2));
  const auto run = [this](const StepInput& step) {
    return runtime->run(runtime->prepare(step), launch);
  };

  StepInput step = input(true);
  const int64_t token = run(step).samples[0].token;
  step.positions[1] = kIdlePosition;
  EXPECT_EQ(run(step).samples[0].token, token);
  step.sampling.clear();
  const std::vector<float> logits = run(step).logits;
  EXPECT_EQ(sample_on_host(std::span(logits).first(kVocabulary), kGreedy, 0, 0, {}).token, token);

  EXPECT_EQ(statistics().top_k_steps, 1);
  EXPECT_EQ(statistics().argmax_steps, 1);
  EXPECT_EQ(statistics().logits_steps, 1);
  EXPECT_EQ(reset().samples[0].token, token);
}

TEST_F(Step, OneGraphIsCapturedForEachSignatureAndReadsItsLengthsOnTheDevice) {
  start();
  EXPECT_CALL(mock_model, decode(Field(&ModelRows::table_width, 8), _, _)).Times(1);
  EXPECT_CALL(mock_model, decode(Field(&ModelRows::table_width, 16), _, _)).Times(3);
  table_width = 8;
  admit(1, 0, seeded(1));
  reset();
  steps(4);
  table_width = 16;
  steps(2);
  requests.at(1).sampling.logprobs = 1;
  step();
  requests.at(1).sampling = {.temperature = 0, .seed = 1};
  step();
  table_width = 8;
  requests.at(1).sampling = seeded(1);
  steps(2);
  EXPECT_EQ(statistics().graph_captures, 4);
  EXPECT_EQ(statistics().graph_replays, 11);
}

TEST_F(Step, TheModelRunsTheLeastBucketThatHoldsEveryLiveLane) {
  options.lanes = 20;
  options.observe = true;
  start();
  for (const int32_t bucket : {8, 16, 20}) {
    EXPECT_CALL(mock_model, decode(Field(&ModelRows::count, bucket), _, _)).Times(1);
  }
  admit(1, 0, seeded(1));
  admit(2, 7, penalised(2));
  reset();
  // Its fed token and its counts follow the request into each bucket, and out of it.
  int32_t lane = 7;
  for (const int32_t next : {8, 15, 16, 19, 3}) {
    std::swap(lanes[std::exchange(lane, next)], lanes[next]);
    EXPECT_EQ(step().logits.size(), 20U * kVocabulary);
  }
  EXPECT_EQ(statistics().graph_captures, runtime->config().bucket_count());
  EXPECT_EQ(statistics().partial_buckets, 4);
}

TEST_F(Step, FeedbackRunsAheadOfTheHostAcrossPages) {
  for (const Launch how : {Launch::kEager, Launch::kGraph}) {
    launch = how;
    start();
    admit(1, 0, seeded(1));
    admit(2, 3, penalised(2));
    submit(input(true));
    for (int i = 0; i < 2; ++i) submit(input());
    for (int i = 0; i < 6; ++i) {
      submit(input());
      read();
    }
    EXPECT_EQ(statistics().row_uploads, 1);
    EXPECT_EQ(statistics().steps_ahead, 8);
  }
}

TEST_F(Step, WhatFollowsDraftsIsUnknownUntilTheyAreRead) {
  options.max_drafts = 2;
  start();
  admit(1, 2, penalised(1));
  StepInput drafted = input(true);
  const int64_t token = runtime->run(runtime->prepare(drafted), launch).samples[2].token;
  drafted.drafts = {{}, {}, {static_cast<int32_t>(token)}, {}};
  PendingStep pending = runtime->submit(runtime->prepare(drafted), launch);

  StepInput next = input();
  next.tokens[2] = kFedToken;
  next.positions[2] = drafted.positions[2] + 1;
  EXPECT_THAT(submitting(next), refuses("holds no token"));
  EXPECT_EQ(runtime->read(pending).accepted, (std::vector{0, 0, 1, 0}));
  EXPECT_THAT(submitting(next), refuses("holds no token"));
  ++next.positions[2];
  EXPECT_NO_THROW(submitting(next)());

  next.drafts = {{}, {}, {1, 2, 3}, {}};
  EXPECT_THAT(submitting(next), refuses("has 3 drafts, and the most is 2"));
}

TEST_F(Step, AFedTokenSurvivesAResetARemapAndASwitchOfGraph) {
  start();
  admit(1, 0, seeded(1));
  admit(2, 1, penalised(2));
  submit(input(true));
  std::swap(lanes[0], lanes[1]);
  table_width = 8;
  admit(3, 2, seeded(3));
  StepInput next = input();
  next.reset = true;
  step(next);
  EXPECT_EQ(statistics().fed_tokens, 2);
  EXPECT_EQ(statistics().penalty_moves, 1);
}

TEST_F(Step, AnExplicitTokenOverridesTheFedOne) {
  start();
  admit(1, 0, seeded(1));
  reset();
  int32_t& newest = requests.at(1).tokens.back();
  newest = (newest + 1) % kVocabulary;
  StepInput next = input();
  next.tokens[0] = newest;
  step(next);
  steps(3);
}

TEST_F(Step, AFedTokenThatTheDeviceDoesNotHoldIsRefused) {
  start();
  admit(1, 0, seeded(1));
  StepInput next = input(true);
  next.tokens[0] = kFedToken;
  EXPECT_THAT(submitting(next), refuses("holds no token for request 1"));
  reset();
  next = input();
  --next.positions[0];
  EXPECT_THAT(submitting(next), refuses("holds no token for request 1"));
}

TEST_F(Step, ARefusedStepLeavesAllStateAsItWas) {
  start();
  admit(1, 0, penalised(1));
  admit(2, 1, unseeded());
  reset();
  StepInput bad = input();
  bad.positions[1] = kCapacity * kPageSize;
  EXPECT_THAT(submitting(bad), refuses("past the paged capacity"));
  bad = input();
  bad.table = {.width = 1, .entries = {1, 2, 3, 4}};
  EXPECT_THAT(submitting(bad), refuses("too narrow"));
  bad = input();
  bad.sampling[1].seed = 9;
  EXPECT_THAT(submitting(bad), refuses("needs a batch reset"));
  steps(2);
  EXPECT_EQ(statistics().row_uploads, 1);
}

TEST_F(Step, ATableIsComparedWithTheLastOneSubmittedNotTheLastOnePrepared) {
  const int32_t* device_table = nullptr;
  start();
  EXPECT_CALL(mock_model, decode).WillOnce([&](const ModelRows& rows, uint16_t*, float* logits) {
    device_table = rows.table;
    stream->fill(logits, 0, sizeof(float) * rows.count * kVocabulary);
  });
  admit(1, 0, seeded(1), {5});
  const auto with_page = [this](int32_t page, bool reset = false) {
    StepInput step = input(reset);
    step.table.entries[0] = page;
    return runtime->prepare(step);
  };
  const auto page_on_device = [&] {
    const PinnedBuffer<int32_t> page(1);
    stream->download(page.data(), device_table, sizeof(int32_t));
    stream->synchronize();
    return *page.data();
  };

  const PendingStep first = runtime->submit(with_page(7, true), launch);
  const PreparedStep b = with_page(8);
  const PreparedStep a = with_page(7);
  const PendingStep second = runtime->submit(b, launch);
  const PendingStep third = runtime->submit(a, launch);
  EXPECT_EQ(page_on_device(), 7);
  EXPECT_EQ(statistics().table_uploads, 3);

  StepInput other_junk = input();
  other_junk.table.entries.assign(other_junk.table.entries.size(), 99);
  other_junk.table.entries[0] = 7;
  runtime->run(runtime->prepare(other_junk), launch);
  EXPECT_EQ(statistics().table_uploads, 3) << "only used entries are compared";
}

TEST_F(Step, AReplacedLayoutLimitsLaterStepsAndLeavesEarlierOnesValid) {
  start();
  admit(1, 0, seeded(1), {1, 2, 3, 4, 5});
  const RuntimeConfig before = runtime->config();
  const PreparedStep prepared = runtime->prepare(input(true));
  runtime->replace_layout({.page_size = kPageSize, .capacity = 2});
  EXPECT_EQ(before->layout.capacity, kCapacity);
  EXPECT_THAT(submitting(input(true)), refuses("paged capacity of 4"));
  submit(prepared);
  runtime->replace_layout(before->layout);
  step();
}

TEST_F(Step, AReplayRefreshesOnlyWhatChanged) {
  using Uploads = std::array<uint64_t, 3>;  // Of rows, the table, and sampling parameters.
  start();
  const auto uploads_of = [this](bool reset) {
    const RuntimeStatistics before = statistics();
    step(input(reset));
    return Uploads{statistics().row_uploads - before.row_uploads,
                   statistics().table_uploads - before.table_uploads,
                   statistics().sampling_uploads - before.sampling_uploads};
  };
  admit(1, 0, seeded(1), {1, 2});
  EXPECT_EQ(uploads_of(true), (Uploads{1, 1, 1}));
  EXPECT_EQ(uploads_of(false), (Uploads{0, 0, 0}));
  EXPECT_EQ(uploads_of(false), (Uploads{0, 1, 0})) << "a new page";
  requests.at(1).sampling.top_k = 3;
  EXPECT_EQ(uploads_of(false), (Uploads{0, 0, 1})) << "a new k";
  step();
  EXPECT_EQ(uploads_of(true), (Uploads{1, 1, 1})) << "a reset";
  step();
  requests.at(1).sampling.logprobs = 0;
  EXPECT_EQ(uploads_of(false), (Uploads{1, 1, 1})) << "a switch of graph";

  options.feedback = false;
  start();
  admit(1, 0, seeded(1), {1});
  reset();
  EXPECT_EQ(uploads_of(false), (Uploads{1, 1, 1})) << "no feedback";
}

TEST_F(Step, ResultsComeBackInLaneOrderWithWhatEachLaneAskedFor) {
  static_assert(std::is_same_v<decltype(model::Sample::token), int64_t>);
  static_assert(std::is_same_v<decltype(model::Sample::logprob), float>);
  start();
  admit(1, 3, {.temperature = 0.7F, .top_k = 9, .top_p = 0.9F, .seed = 1, .logprobs = 20});
  admit(2, 0, {.temperature = 3, .min_p = 0.4F, .seed = 2, .logprobs = 0});
  admit(3, 1, penalised(3));
  const StepResult result = reset();
  ASSERT_THAT(result.samples, SizeIs(4));
  EXPECT_THAT(result.samples[3].top, SizeIs(20));
  EXPECT_LT(result.samples[0].logprob, 0);
  EXPECT_THAT(result.logits, SizeIs(0));
  steps(5);
}

TEST_F(Step, ShardedLogitsHaveTheBitsThatOneDeviceGives) {
  int device_count = 0;
  check(cudaGetDeviceCount(&device_count), "counting devices");
  if (device_count < 3) GTEST_SKIP() << "needs three devices";
  options.device_sampling = false;
  options.feedback = false;
  for (const bool tied : {false, true}) {
    config.tied_embeddings = tied;
    std::vector<std::vector<float>> logits;
    for (const std::vector<int>& devices : {std::vector{0}, {0, 2}, {0, 1, 2}}) {
      options.devices = devices;
      start();
      admit(1, 0, seeded(1));
      admit(2, 3, seeded(2));
      launch = Launch::kEager;
      submit(input(true));
      launch = Launch::kGraph;
      submit(input());
      std::vector<float>& live = logits.emplace_back(step().logits);
      ASSERT_THAT(live, SizeIs(4 * kVocabulary));
      live.erase(live.begin() + kVocabulary, live.end() - kVocabulary);  // Lanes 1 and 2 are idle.
    }
    EXPECT_THAT(logits, testing::Each(logits[0]));
  }
}

}  // namespace
}  // namespace lockstep::device
