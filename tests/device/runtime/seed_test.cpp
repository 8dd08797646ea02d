// Whose random stream and penalty counts each lane has. The rig compares every token with the
// reference's, which knows only each request's own seed, position and history.
#include <set>

#include "rig.h"

namespace lockstep::device {
namespace {

using testing::Gt;
using testing::SizeIs;

class Seeds : public Rig {
 protected:
  Seeds() { config.layers = 1; }

  // Submits a step behind the rig's back, so its position can be repeated.
  std::vector<int64_t> peek(const StepInput& step) {
    std::vector<int64_t> tokens;
    for (const model::Sample& sample : runtime->run(runtime->prepare(step), launch).samples) {
      tokens.push_back(sample.token);
    }
    return tokens;
  }

  StepInput with_single_seed(int64_t seed, bool reset = false) {
    StepInput step = input(reset);
    step.sampling = {seeded(seed)};
    return step;
  }
};

std::set<int64_t> distinct(const std::vector<int64_t>& tokens) {
  return {tokens.begin(), tokens.end()};
}

TEST_F(Seeds, ADrawDependsOnTheSeedAndThePositionAlone) {
  start();
  admit(1, 2, seeded(77), {4, 5});
  reset();
  steps(7);
  const std::vector<int32_t> alone = requests.at(1).tokens;

  start();
  admit(9, 0, seeded(77), {4, 5});
  admit(2, 1, penalised(3));
  launch = Launch::kEager;
  reset();
  std::swap(lanes[0], lanes[3]);
  step();
  launch = Launch::kGraph;
  reset();
  lanes[3].reset();
  step();
  lanes[0] = 9;
  reset();
  lanes[1].reset();
  steps(4);
  EXPECT_EQ(requests.at(9).tokens, alone);
}

TEST_F(Seeds, All64BitsOfASeedCount) {
  options.lanes = 32;
  start();
  for (const int first_bit : {0, 32}) {
    for (int32_t lane = 0; lane < 32; ++lane) {
      if (first_bit == 0) admit(lane, lane, {}, {5});
      requests.at(lane).sampling = seeded(static_cast<int64_t>(uint64_t{1} << (first_bit + lane)));
    }
    reset();
  }
  EXPECT_EQ(runtime->stream_key(1, -2), ~uint64_t{1});
  EXPECT_EQ(runtime->stream_key(1, -1), entropy_of(1)) << "-1 means no seed";
}

TEST_F(Seeds, EqualSeedsShareOneStreamEvenAtTheSameMoment) {
  options.lanes = 32;
  start();
  for (int32_t lane = 0; lane < 32; ++lane) admit(lane, lane, seeded(1234), {5});
  EXPECT_THAT(distinct(peek(input(true))), SizeIs(1));
  reset();
}

TEST_F(Seeds, ASingleSeedBelongsToTheFirstLiveRequestAndStaysWithIt) {
  start();
  EXPECT_CALL(entropy, draw(2));
  EXPECT_CALL(entropy, draw(3));
  EXPECT_CALL(entropy, draw(4));
  admit(1, 1, seeded(42), {5});
  admit(2, 2, unseeded(), {5});
  admit(3, 3, unseeded(), {5});
  step(with_single_seed(42, true));
  std::swap(lanes[1], lanes[3]);
  step(with_single_seed(42));
  admit(4, 0, unseeded(), {5});
  step(with_single_seed(42, true));
  lanes[3].reset();
  step(with_single_seed(42));
  EXPECT_THAT(submitting(with_single_seed(43)), refuses("changing the seed of request 4"));
}

TEST_F(Seeds, AListOfSeedsIsIndexedBySlot) {
  start();
  EXPECT_CALL(entropy, draw).Times(0);
  admit(1, 1, seeded(11));
  admit(2, 3, seeded(33));
  StepInput first = input(true);
  first.sampling = {seeded(5), seeded(11), seeded(22), seeded(33)};
  step(first);
  steps(2);
}

TEST_F(Seeds, AnUnseededRequestHasItsOwnStreamThatRepeatsWithItsPosition) {
  options.lanes = 8;
  start();
  for (int32_t lane = 0; lane < 8; ++lane) {
    EXPECT_CALL(entropy, draw(lane));
    admit(lane, lane, {.temperature = 1e30F}, {5});
  }
  const std::vector<int64_t> first = peek(input(true));
  EXPECT_THAT(distinct(first), SizeIs(Gt(4)));
  EXPECT_EQ(peek(input()), first);
  reset();
  EXPECT_NE(peek(input(true)), first) << "the weights are equal, so only the position differs";
}

TEST_F(Seeds, EntropyOutlastsAPreemptionAndASeedButNotTheRequest) {
  start();
  EXPECT_CALL(entropy, draw(1));
  admit(1, 0, unseeded());
  reset();
  lanes[0].reset();
  step();
  lanes[2] = 1;
  reset();
  requests.at(1).sampling = seeded(8);
  reset();
  requests.at(1).sampling = unseeded();
  reset();

  runtime->forget(1);
  EXPECT_CALL(entropy, draw(1));
  EXPECT_THAT(submitting(input()), refuses("admitting request 1"));
  reset();
}

TEST_F(Seeds, AFailingEntropySourceChangesNothing) {
  start();
  admit(1, 0, penalised(1));
  reset();
  admit(2, 1, unseeded());
  EXPECT_CALL(entropy, draw(2))
      .WillOnce(testing::Throw(std::runtime_error("no entropy")))
      .WillOnce(testing::DoDefault());
  StepInput next = input();
  next.reset = true;
  EXPECT_THAT(submitting(next), refuses<std::runtime_error>("no entropy"));
  step(next);
}

TEST_F(Seeds, ARemapOfOneZeroSwapsAllOfTwoRequestsState) {
  options.lanes = 2;
  start();
  admit(1, 0, penalised(11));
  admit(2, 1, penalised(model::kNoSeed));
  requests.at(2).sampling.logprobs = 2;
  reset();
  steps(2);
  std::swap(lanes[0], lanes[1]);
  ASSERT_EQ(input().remap, (std::vector{1, 0}));
  steps(4);
  EXPECT_EQ(statistics().remaps_under_graph, 1);
  EXPECT_EQ(statistics().resets, 1);
}

TEST_F(Seeds, ARemapOfZeroZeroWithLaneZeroIdleMovesARequest) {
  options.lanes = 2;
  start();
  admit(1, 0, penalised(11));
  reset();
  steps(2);
  std::swap(lanes[0], lanes[1]);
  ASSERT_EQ(input().remap, (std::vector{0, 0}));
  steps(4);
}

TEST_F(Seeds, ARemapMayRotateLanesWhileStepsAreInFlight) {
  start();
  for (int32_t lane = 0; lane < 4; ++lane) admit(lane, lane, penalised(lane));
  submit(input(true));
  for (int turn = 0; turn < 3; ++turn) {
    std::rotate(lanes.begin(), lanes.begin() + 1, lanes.end());
    submit(input());
  }
  EXPECT_EQ(statistics().penalty_moves, 12);
}

TEST_F(Seeds, AdmittingOrChangingASeedNeedsAResetAndSurvivorsKeepTheirStreams) {
  start();
  EXPECT_CALL(entropy, draw(1));
  admit(1, 0, unseeded());
  admit(2, 1, seeded(2));
  reset();

  admit(3, 2, seeded(3));
  EXPECT_THAT(submitting(input()), refuses("admitting request 3 to lane 2 needs a batch reset"));
  reset();
  admit(4, 2, seeded(3));
  EXPECT_THAT(submitting(input()), refuses("admitting request 4")) << "in place of another";
  reset();
  requests.at(2).sampling = seeded(20);
  EXPECT_THAT(submitting(input()), refuses("changing the seed of request 2 needs a batch reset"));
  reset();
  step();
}

TEST_F(Seeds, ARequestMayLeaveWithoutAReset) {
  start();
  admit(1, 0, penalised(1));
  admit(2, 1, penalised(model::kNoSeed));
  admit(3, 2, seeded(3));
  reset();
  lanes[0].reset();
  steps(3);
  EXPECT_EQ(statistics().departures_without_reset, 1);

  lanes[0] = 1;
  EXPECT_THAT(submitting(input()), refuses("admitting request 1")) << "its slot is the default";
  admit(4, 0, penalised(model::kNoSeed));
  reset();
  steps(2);
}

TEST_F(Seeds, PenaltiesNeedAHistoryUnlessTheDeviceHasBeenCounting) {
  start();
  admit(1, 0, seeded(1));
  reset();
  steps(2);
  requests.at(1).sampling = penalised(1);
  StepInput without_history = input();
  without_history.reset = true;
  EXPECT_THAT(submitting(without_history), refuses("need a batch reset with its history"));
  reset();
  steps(3);
  reset();
  steps(3);
  EXPECT_EQ(statistics().penalty_rebuilds, 2);
}

TEST_F(Seeds, AWarmUpCountsNoTokenAndAdvancesNoStream) {
  start();
  admit(1, 0, penalised(1));
  admit(2, 1, unseeded());
  const StepSignature signature = runtime->prepare(input(true)).signature;
  runtime->warm_up(signature, Launch::kGraph);
  submit(input(true));
  for (const Launch how : {Launch::kEager, Launch::kGraph}) {
    runtime->warm_up(signature, how);
    runtime->warm_up({.lanes = 4, .table_width = 8}, how);
    submit(input());
  }
  steps(3);
  EXPECT_EQ(statistics().graph_captures, 2) << "the steps replay the first warm-up's graph";
}

TEST_F(Seeds, AWarmUpThatFailsLeavesTheStateAsItWas) {
  start();
  admit(1, 0, penalised(1));
  launch = Launch::kEager;
  reset();
  const StepSignature signature = runtime->prepare(input()).signature;
  for (const Launch how : {Launch::kEager, Launch::kGraph}) {
    EXPECT_CALL(mock_model, decode)
        .WillOnce(testing::Throw(std::runtime_error("no launch")))
        .WillRepeatedly(testing::DoDefault());
    EXPECT_THAT([&] { runtime->warm_up(signature, how); },
                refuses<std::runtime_error>("no launch"));
    steps(2);
  }
  launch = Launch::kGraph;
  steps(2);
}

}  // namespace
}  // namespace lockstep::device
