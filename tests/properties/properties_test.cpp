#include "properties/properties.h"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <tuple>

#include "traces/reader.h"
#include "traces/validate.h"
#include "traces/writer.h"

namespace lockstep::properties {
namespace {

Campaign everything(uint64_t seed) {
  std::vector<const Property*> chosen;
  for (const Property& property : all()) chosen.push_back(&property);
  return {chosen, seed};
}

const std::vector<traces::Trace>& default_cases() {
  static const auto cases = [] {
    const Campaign campaign = everything(1);
    std::vector<traces::Trace> traces;
    traces.reserve(kDefaultCases);
    for (uint64_t index = 0; index < kDefaultCases; ++index)
      traces.push_back(campaign.trace(index));
    return traces;
  }();
  return cases;
}

auto features(const traces::Header& header, const model::AttentionConfig& config) {
  return std::tuple(header.profile, header.device.model, config.cache, config.position.scheme);
}

TEST(Properties, EveryCaseIsValidAndSurvivesBeingSaved) {
  for (const traces::Trace& trace : default_cases()) {
    const std::string text = traces::to_string(trace);
    ASSERT_NO_THROW(traces::validate(trace)) << text;
    ASSERT_TRUE(traces::from_string(text) == trace) << text;
  }
}

TEST(Properties, ACaseFollowsFromItsSeedAndIndexAlone) {
  for (const uint64_t index : {900U, 0U, 17U, 3U}) {
    EXPECT_TRUE(everything(1).trace(index) == default_cases()[index]);
    EXPECT_FALSE(everything(2).trace(index) == default_cases()[index]);
    EXPECT_FALSE(everything(1).trace(index + kDefaultCases) == default_cases()[index]);
  }
}

TEST(Properties, EachRoundKeepsTheShares) {
  const Campaign campaign = everything(1);
  std::map<const Property*, int> counts;
  for (uint64_t index = 0; index < kDefaultCases; ++index) ++counts[&campaign.property(index + 77)];
  for (const Property& property : all()) EXPECT_EQ(counts[&property], property.share);
}

TEST(Properties, ScenariosAreLongAndUseEveryOperation) {
  int scenarios = 0;
  std::set<size_t> kinds;
  for (const traces::Trace& trace : default_cases()) {
    if (!trace.header.scenario) continue;
    ++scenarios;
    EXPECT_GE(trace.operations.size(), 20U);
    for (const traces::Operation& operation : trace.operations) kinds.insert(operation.index());
  }
  EXPECT_GE(scenarios, 100);
  EXPECT_EQ(kinds.size(), traces::Operation(traces::UseGraphs()).index() + 1);
}

TEST(Properties, CallsAndScenariosSpanTheFeatureMatrix) {
  std::set<decltype(features({}, {}))> of_calls;
  std::set<std::pair<model::CacheType, model::PositionScheme>> of_scenarios;
  std::set<int32_t> groups;
  std::set<int32_t> page_sizes;
  for (const traces::Trace& trace : default_cases()) {
    if (trace.header.scenario) {
      const model::AttentionConfig& config = trace.header.scenario->model.attention;
      of_scenarios.emplace(config.cache, config.position.scheme);
    } else if (const auto* call = std::get_if<traces::AttentionCall>(&trace.operations.front())) {
      of_calls.insert(features(trace.header, call->config));
      groups.insert(group_size(call->config));
      page_sizes.insert(call->page_size);
    }
  }
  EXPECT_EQ(of_calls.size(), 2U * 2 * 3 * 4);
  EXPECT_EQ(of_scenarios.size(), 3U * 4);
  EXPECT_EQ(groups.size(), 16U);
  EXPECT_EQ(page_sizes.size(), 12U);  // Linear, and 1 to 1,024.
}

}  // namespace
}  // namespace lockstep::properties
