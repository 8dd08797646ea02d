#include "device/engine/engine.h"

#include <gmock/gmock.h>

#include "device/kernels/cuda_error.h"
#include "rig.h"
#include "tests/device/cache/simulated.h"

namespace lockstep::device::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::ThrowsMessage;
using EngineOnSimulator = Simulated;

constexpr EngineSettings kTiny{.lanes = 2,
                               .page_size = 4,
                               .pages = 12,
                               .host_pages = 6,
                               .max_length = 48,
                               .prompt_rows = 8,
                               .steps_ahead = 2,
                               .device_feedback = true};

EngineSettings tiny_with(void (*change)(EngineSettings&)) {
  EngineSettings settings = kTiny;
  change(settings);
  return settings;
}

struct Watcher final : Observer {
  [[nodiscard]] bool wants_tensors() const override { return true; }
  void on_operation(const Operation& operation) override {
    operations.push_back(operation.index());
  }
  void on_tensors(const RowTensors& row) override {
    layers.emplace_back(row.position, row.attention.size());
  }
  void on_cached(const CachedRun& run) override { cached.emplace_back(run.position, run.count); }

  std::vector<size_t> operations;
  std::vector<std::pair<int32_t, size_t>> layers;
  std::vector<std::pair<int32_t, int32_t>> cached;
};

TEST(Engine, SharingNeverChangesABitUnderAnyPositionScheme) {
  using enum model::PositionScheme;
  for (const model::PositionScheme scheme : {kRotaryHalf, kRotaryInterleaved, kAlibi, kLearned}) {
    model::ModelConfig model = small_model();
    model.attention.position = {.scheme = scheme, .learned_positions = scheme == kLearned ? 48 : 0};
    Rig rig(tiny_with([](EngineSettings& settings) { settings.prefix_sharing = true; }), model);
    rig.engine.admit(1, prompt(9), 1, seeded(1));
    rig.engine.admit(2, prompt(11), 2, seeded(2));
    EXPECT_EQ(rig.finish()[2], alone(prompt(11), 2, 2, model));
    EXPECT_EQ(rig.count("prefix_hit_token"), 8);
    EXPECT_EQ(rig.count("prompt_row"), 8 + 2);
  }
}

TEST(Engine, ACancelBeforeTheWriteLeavesNothingToHit) {
  Rig rig(tiny_with([](EngineSettings& settings) { settings.prefix_sharing = true; }));
  rig.engine.admit(1, prompt(5), 1, seeded(1));
  EXPECT_TRUE(rig.engine.retire(1));
  rig.engine.admit(2, prompt(5), 1, seeded(1));
  EXPECT_THAT(rig.finish(), ElementsAre(Pair(2, alone(prompt(5), 1, 1))));
  EXPECT_EQ(rig.count("cancel_before_write"), 1);
  EXPECT_EQ(rig.count("prefix_hit"), 0);
}

TEST(Engine, AForkPastTheWindowContinuesAsItsParentWould) {
  model::ModelConfig model = small_model();
  model.attention.window = 3;
  Rig rig(kTiny, model);
  rig.engine.admit(1, prompt(8), 5, seeded(1));
  rig.step(2);
  EXPECT_EQ(rig.engine.fork(1, 2, 3, seeded(1)), 10);
  Samples expected = alone(prompt(8), 5, 1, model);
  auto samples = rig.finish();
  EXPECT_EQ(samples[1], expected);
  expected.erase(expected.begin(), expected.find(9));
  EXPECT_EQ(samples[2], expected);
  EXPECT_EQ(rig.count("copy_on_write_under_window"), 1);
}

TEST(Engine, AFullPoolPreemptsAndLosesNothing) {
  const Samples first = alone(prompt(3), 8, 1);
  const Samples second = alone(prompt(3, 1), 8, 2);
  for (const int32_t host_pages : {0, 4}) {
    EngineSettings settings = kTiny;
    settings.pages = 4;
    settings.host_pages = host_pages;
    Rig rig(settings);
    rig.engine.admit(1, prompt(3), 8, seeded(1));
    rig.engine.admit(2, prompt(3, 1), 8, seeded(2));
    EXPECT_THAT(rig.finish(), ElementsAre(Pair(1, first), Pair(2, second)));
    EXPECT_EQ(rig.count("preemption_by_pressure"), 1);
    EXPECT_EQ(rig.count(host_pages > 0 ? "restore" : "recompute"), 1);
  }
}

TEST(Engine, AWindowLetsALongRequestRunInAFewPages) {
  model::ModelConfig model = small_model();
  model.attention.window = 4;
  model.attention.sinks = 1;
  Watcher watcher;
  Rig rig(tiny_with([](EngineSettings& settings) { settings.pages = 4; }), model,
          {.observer = &watcher});
  rig.engine.admit(1, prompt(20), 3, seeded(1));
  EXPECT_EQ(rig.finish()[1], alone(prompt(20), 3, 1, model));
  EXPECT_THAT(watcher.cached, ElementsAre(Pair(0, 4), Pair(16, 6)));
}

TEST(Engine, RefusesARequestThatCouldNeverFit) {
  Rig rig(tiny_with([](EngineSettings& settings) { settings.pages = 3; }));
  const auto refused = [](const char* cause) {
    return ThrowsMessage<std::invalid_argument>(HasSubstr(cause));
  };
  EXPECT_THAT([&] { rig.engine.admit(1, prompt(8), 2, {}); }, refused("needs 3 pages"));
  EXPECT_THAT([&] { rig.engine.admit(1, prompt(8), 41, {}); }, refused("max_length of 48"));
  EXPECT_THAT([&] { rig.engine.admit(1, {}, 1, {}); }, refused("prompt is empty"));
  EXPECT_THAT([&] { rig.engine.admit(1, {{64}}, 1, {}); }, refused("token 64"));
  EXPECT_FALSE(rig.engine.can_advance());
  EXPECT_TRUE(rig.engine.admit(1, prompt(8), 1, {}));
}

TEST(Engine, OnlyOperationsThatActDrawEntropyAndReachTheObserver) {
  Watcher watcher;
  int draws = 0;
  Rig rig(kTiny, small_model(), {.entropy = [&] { return ++draws; }, .observer = &watcher});
  Engine& engine = rig.engine;
  EXPECT_FALSE(engine.step() || engine.retire(1) || engine.fork(1, 2, 1, {}) ||
               engine.update(1, {}) || engine.preempt(1, Preemption::kOffload) ||
               engine.resume(1) || engine.remap(1, 0) || engine.compact() || engine.evict() ||
               engine.use_graphs(false));
  EXPECT_THAT(watcher.operations, IsEmpty());

  EXPECT_TRUE(engine.admit(1, prompt(3), 2, seeded(1)));
  EXPECT_FALSE(engine.admit(1, prompt(3), 2, {}) || engine.resume(1) || engine.remap(1, 0));
  rig.step(1);
  EXPECT_EQ(engine.update(1, {}), 1);
  rig.finish();
  EXPECT_EQ(draws, 1);
  EXPECT_EQ(watcher.operations.size(), 4);
  EXPECT_THAT(watcher.layers, ElementsAre(Pair(0, 1), Pair(1, 1), Pair(2, 2), Pair(3, 2)));
}

TEST(Engine, OutputsArriveStepsAheadLateEvenAcrossARemapAndAnAdmission) {
  Rig rig(kTiny);
  rig.engine.admit(1, prompt(1), 8, seeded(1));
  rig.step(1);
  rig.engine.remap(1, 1);
  rig.engine.admit(2, prompt(2), 8, seeded(2));
  rig.step(1);
  EXPECT_THAT(rig.engine.take_outputs(), IsEmpty());
  rig.step(1);
  EXPECT_THAT(rig.engine.take_outputs(), ElementsAre(::testing::Field(&Output::step, 0)));
}

TEST(Engine, AFlushChangesNoDecision) {
  const auto counters_with = [](bool flushes) {
    Rig rig(tiny_with([](EngineSettings& settings) { settings.prefix_sharing = true; }));
    rig.engine.admit(1, prompt(2), 6, seeded(1));
    for (int step = 0; step < 3; ++step) {
      rig.step(1);
      if (flushes) rig.engine.flush();
    }
    rig.engine.preempt(1, Preemption::kRecompute);
    rig.engine.resume(1);
    rig.finish();
    std::map<std::string, uint64_t> counters = rig.engine.counters();
    counters.erase("step_ahead");
    return counters;
  };
  EXPECT_EQ(counters_with(true), counters_with(false));
}

TEST_F(EngineOnSimulator, OffloadAndRestoreNeitherBlockTheHostNorTouchPageableMemory) {
  const Samples expected = alone(prompt(10), 3, 1);
  Rig rig(kTiny);
  rig.engine.admit(1, prompt(10), 3, seeded(1));
  rig.step(1);
  const sim::control::Counters before = simulator().counters();
  rig.engine.preempt(1, Preemption::kOffload);
  EXPECT_THAT(rig.engine.preempted(), ElementsAre(1));
  EXPECT_FALSE(rig.engine.can_advance());
  rig.engine.resume(1);
  rig.step(1);
  EXPECT_EQ(rig.count("restore"), 1);
  EXPECT_EQ(simulator().counters().synchronisations, before.synchronisations);

  EXPECT_EQ(rig.finish()[1], expected);
  const sim::control::Counters after = simulator().counters();
  EXPECT_EQ(after.uploads.pageable.calls, before.uploads.pageable.calls);
  EXPECT_EQ(after.downloads.pageable.calls, before.downloads.pageable.calls);
  EXPECT_EQ(after.pinned.allocations, before.pinned.allocations);
}

TEST_F(EngineOnSimulator, AFailedPinningSaysSoAndNoRequestLosesState) {
  const Samples expected = alone(prompt(3), 3, 2);
  Watcher watcher;
  Rig rig(kTiny, small_model(), {.observer = &watcher});
  rig.engine.admit(1, prompt(2), 1, seeded(1));
  rig.engine.admit(2, prompt(3), 3, seeded(2));
  simulator().inject_fault({.only = sim::control::CallClass::kPinning});
  EXPECT_THAT([&] { rig.engine.step(); }, ThrowsMessage<CudaError>(HasSubstr("pin")));
  EXPECT_THAT(rig.engine.audit(), IsEmpty());
  EXPECT_EQ(rig.finish()[2], expected);
  EXPECT_THAT(watcher.cached, ElementsAre(Pair(0, 2), Pair(0, 5)));
}

TEST_F(EngineOnSimulator, AFailedAllocationSaysSoAndLeaksNothing) {
  simulator().inject_fault({.nth_call = 2, .only = sim::control::CallClass::kAllocation});
  EXPECT_THAT([] { Rig rig(kTiny); }, ThrowsMessage<CudaError>(HasSubstr("allocat")));
}

TEST_F(EngineOnSimulator, ALongRunStopsAllocating) {
  Watcher watcher;
  Rig rig(tiny_with([](EngineSettings& settings) { settings.prefix_sharing = true; }),
          small_model(), {.observer = &watcher});
  const auto serve = [&](int32_t first, int32_t end) {
    for (int32_t id = first; id < end; ++id) rig.engine.admit(id, prompt(6, id), 1, {});
    rig.finish();
    const sim::control::Counters counters = simulator().counters();
    return counters.device.allocations + counters.pinned.allocations;
  };
  const uint64_t allocations = serve(0, 8);
  EXPECT_EQ(serve(8, 24), allocations);
  EXPECT_GT(rig.count("eviction"), 0);
}

}  // namespace
}  // namespace lockstep::device::testing
