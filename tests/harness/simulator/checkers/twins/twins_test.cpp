#include "twins.h"

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <array>

#include "harness/simulator/control/control.h"
#include "launch.h"

namespace lockstep::twins {
namespace {

using testing::Contains;
using testing::IsEmpty;

constexpr uint64_t kSeeds = 20;

struct Outcome {
  std::array<int, kItems> output = {};
  std::vector<std::string> findings;  // such as "error shared-race"
  std::string messages;
};

std::string label(bool is_error, const std::string& kind) {
  return (is_error ? "error " : "warning ") + kind;
}

Outcome simulate(Kernel kernel, const Shape& shape, uint64_t seed) {
  sim::control::Simulator& simulator = *sim::control::simulator();
  simulator.reset({.schedule_seed = seed, .junk_seed = seed, .launch_instruction_limit = 300'000});
  const Buffers buffers = make_buffers();
  launch(kernel, shape, buffers);
  Outcome outcome;
  cudaMemcpy(outcome.output.data(), buffers.out, sizeof outcome.output, cudaMemcpyDeviceToHost);
  for (const Finding& finding : simulator.take_findings()) {
    outcome.findings.push_back(label(finding.is_error(), std::string(name_of(finding.kind))));
    outcome.messages += "seed " + std::to_string(seed) + ": " + describe(finding) + "\n";
  }
  EXPECT_THAT(simulator.take_unchecked(), IsEmpty());
  return outcome;
}

template <typename Case>
struct OnSimulator : testing::TestWithParam<Case> {
  void SetUp() override {
    if (sim::control::simulator() == nullptr) GTEST_SKIP() << "only the simulator has checkers";
  }

  static std::string name(const testing::TestParamInfo<Case>& info) { return info.param.name; }
};

using Twins = OnSimulator<Twin>;
using Constructs = OnSimulator<Construct>;

TEST_P(Twins, OnlyTheBuggyOneIsFlaggedUnderEverySeed) {
  const Twin& twin = GetParam();
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const Outcome buggy = simulate(twin.buggy, twin.shape, seed);
    ASSERT_THAT(buggy.findings, Contains(label(true, twin.kind))) << buggy.messages;
    const Outcome corrected = simulate(twin.corrected, twin.shape, seed);
    ASSERT_THAT(corrected.findings, IsEmpty()) << corrected.messages;
  }
}

TEST_P(Constructs, EarnNoFindingUnderAnySeed) {
  const Construct& construct = GetParam();
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const Outcome outcome = simulate(construct.kernel, construct.shape, seed);
    ASSERT_THAT(outcome.findings, IsEmpty()) << outcome.messages;
    ASSERT_EQ(outcome.output[0], construct.first_output);
  }
}

INSTANTIATE_TEST_SUITE_P(Memory, Twins, testing::ValuesIn(memory_twins()), Twins::name);
INSTANTIATE_TEST_SUITE_P(Value, Twins, testing::ValuesIn(value_twins()), Twins::name);
INSTANTIATE_TEST_SUITE_P(Ordering, Twins, testing::ValuesIn(ordering_twins()), Twins::name);
INSTANTIATE_TEST_SUITE_P(Block, Twins, testing::ValuesIn(block_twins()), Twins::name);
INSTANTIATE_TEST_SUITE_P(Grid, Twins, testing::ValuesIn(grid_twins()), Twins::name);
INSTANTIATE_TEST_SUITE_P(Heap, Twins, testing::ValuesIn(heap_twins()), Twins::name);
INSTANTIATE_TEST_SUITE_P(Matrix, Twins, testing::ValuesIn(matrix_twins()), Twins::name);
INSTANTIATE_TEST_SUITE_P(Correct, Constructs, testing::ValuesIn(constructs()), Constructs::name);

}  // namespace
}  // namespace lockstep::twins
