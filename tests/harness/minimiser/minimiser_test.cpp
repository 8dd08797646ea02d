#include "harness/minimiser/minimiser.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "traces/validate.h"

namespace lockstep::minimiser {
namespace {

using namespace std::chrono_literals;
using traces::Trace;

Trace busy_scenario() {
  Trace trace{.header = {.scenario = traces::Scenario{.engine = {.graphs = true}}}};
  for (traces::RequestId request = 1; request <= 12; ++request) {
    trace.operations.emplace_back(
        traces::Admit{.request = request,
                      .prompt = {.blocks = {1, 2, 3}, .length = 40},
                      .max_output = 9,
                      .sampling = {.temperature = 0.5F, .top_k = 3, .logprobs = 2}});
    trace.operations.emplace_back(traces::Step{2});
    trace.operations.emplace_back(traces::Remap{request, 1});
  }
  return trace;
}

template <typename Kind, typename Test>
bool holds(const Trace& trace, Test test) {
  return std::ranges::any_of(trace.operations, [&](const traces::Operation& operation) {
    const auto* kind = std::get_if<Kind>(&operation);
    return kind != nullptr && test(*kind);
  });
}

TEST(Minimiser, KeepsOnlyWhatTheFailureNeeds) {
  const auto fails = [](const Trace& trace) {
    traces::validate(trace);
    return holds<traces::Remap>(trace, [](auto& remap) { return remap.request == 7; }) &&
           holds<traces::Admit>(trace, [](auto& admit) {
             return admit.request == 7 && admit.prompt.length >= 17 && admit.sampling.top_k == 3;
           });
  };
  const Minimised result = minimise(busy_scenario(), fails, 60s);
  const std::vector<traces::Operation> expected = {
      traces::Admit{
          .request = 7, .prompt = {.blocks = {1, 2}, .length = 17}, .sampling = {.top_k = 3}},
      traces::Remap{7, 1}};
  EXPECT_TRUE(result.trace.operations == expected);
  EXPECT_FALSE(result.trace.header.scenario->engine.graphs);
  EXPECT_FALSE(result.out_of_time);
}

TEST(Minimiser, ShrinksAProductToTheShapeAndProfileThatItNeeds) {
  const traces::ProductCall call{.element = model::ElementType::kBf16,
                                 .source = traces::ProductSource::kGate,
                                 .rows = 90,
                                 .idle = {3, 50, 89},
                                 .inputs = 1000,
                                 .outputs = 70,
                                 .first_column = 2,
                                 .columns = 60,
                                 .accumulate = true,
                                 .input = {.scale = 3, .overrides = {{150'000, 0}}}};
  const auto fails = [](const Trace& trace) {
    return trace.header.profile != model::Profile::kFp32 &&
           holds<traces::ProductCall>(trace, [](auto& product) {
             return product.rows - std::ssize(product.idle) > 32 && !product.idle.empty() &&
                    product.inputs > 130;
           });
  };
  const Trace expected{{model::Profile::kMma},
                       {traces::ProductCall{.rows = 34, .idle = {0}, .inputs = 136}}};
  EXPECT_TRUE(minimise({{model::Profile::kMma16}, {call}}, fails, 60s).trace == expected);
}

TEST(Minimiser, TurnsAResumptionIntoALateArrival) {
  const traces::Admit admit{.request = 1, .prompt = {.tokens = {5}}};
  const Trace trace{{.scenario = traces::Scenario{}},
                    {admit, traces::Preempt{1}, traces::Evict{}, traces::Resume{1}}};
  // It fails if the request starts to run after the eviction.
  const auto fails = [&](const Trace& candidate) {
    using Operations = std::vector<traces::Operation>;
    return candidate.operations == trace.operations ||
           candidate.operations == Operations{traces::Preempt{1}, traces::Evict{}, admit} ||
           candidate.operations == Operations{traces::Evict{}, admit};
  };
  EXPECT_EQ(minimise(trace, fails, 60s).trace.operations.size(), 2);
}

TEST(Minimiser, FindsTheRowAndTheLeastLengthOfACall) {
  traces::AttentionCall call{
      .config = {.query_heads = 8, .kv_heads = 2}, .page_size = 64, .pages = 99};
  call.rows = {{.length = 30, .pages = {7}}, {.length = 190, .pages = {90, 3, 41}}, {}};
  const auto fails = [](const Trace& trace) {
    return holds<traces::AttentionCall>(trace, [](auto& candidate) {
      return std::ranges::any_of(candidate.rows, [](auto& row) { return row.length > 64; });
    });
  };
  const Trace small = minimise({.operations = {call}}, fails, 60s).trace;
  const traces::AttentionCall expected{
      .page_size = 64, .pages = 3, .rows = {{.length = 65, .pages = {1, 2}}}};
  EXPECT_TRUE(small.operations == std::vector<traces::Operation>{expected});
}

TEST(Minimiser, StartsNothingOnceTheBudgetIsSpent) {
  const Minimised result = minimise(
      busy_scenario(), [](const Trace&) { return true; }, 0ms);
  EXPECT_TRUE(result.out_of_time);
  EXPECT_EQ(result.candidates, 0);
  EXPECT_TRUE(result.trace == busy_scenario());
}

TEST(Minimiser, DoesNotChangeWhatARecordingDescribes) {
  Trace trace = busy_scenario();
  trace.header.recorded_on = "a card";
  trace.operations.emplace_back(traces::Recorded{.request = 5, .position = 39});
  const auto fails = [](const Trace& candidate) {
    const auto fifth = [](auto& operation) { return operation.request == 5; };
    return holds<traces::Recorded>(candidate, fifth) && holds<traces::Admit>(candidate, fifth);
  };
  const Trace small = minimise(trace, fails, 60s).trace;
  EXPECT_TRUE(small.header == trace.header);
  EXPECT_TRUE(small.operations == (std::vector{trace.operations[12], trace.operations.back()}));
}

}  // namespace
}  // namespace lockstep::minimiser
