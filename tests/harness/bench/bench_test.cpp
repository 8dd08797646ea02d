#include "harness/bench/bench.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>
#include <set>

#include "harness/bench/suite.h"
#include "harness/simulator/control/environment.h"

namespace lockstep::bench {
namespace {

namespace fs = std::filesystem;
using model::CacheType;
using model::Profile;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

AttentionShape even(int32_t query_heads, int32_t kv_heads, int32_t rows, int32_t length) {
  return {query_heads, kv_heads, std::vector(rows, length)};
}

fs::path own_variant() {
  return sim::control::simulator_library().parent_path() / "../variants/paged-attention.so";
}

class Bench : public testing::Test {
 protected:
  void SetUp() override {
    if (simulator_ == nullptr) GTEST_SKIP() << "needs the simulator";
    simulator_->reset({.strict = true});
  }

  void expect_lean_attention(const AttentionShape& shape, uint64_t instructions_per_kib) {
    const Case measured = attention_case(shape, Profile::kMma);
    const Counts counts = count(*simulator_, measured);
    const uint64_t cache_kib = shape.lengths.size() * shape.lengths[0] * shape.kv_heads / 2;
    EXPECT_GT(counts.warp_instructions, cache_kib * 2);  // A warp copies half a KiB at a time.
    EXPECT_LE(counts.warp_instructions, cache_kib * instructions_per_kib);
    EXPECT_GE(counts.moved_bytes, measured.minimum_bytes);
    EXPECT_LE(counts.moved_bytes, measured.minimum_bytes * 108 / 100);
    // What is left is the page table and the splits' totals.
    EXPECT_GE(counts.wide_loaded_bytes, counts.loaded_bytes * 97 / 100);
    EXPECT_EQ(counts.bank_conflicts, 0U);
  }

  sim::control::Simulator* simulator_ = sim::control::simulator();
};

using SlowBench = Bench;

// FlashInfer's tensor-core kernel takes a little more than 62 here.
TEST_F(Bench, TensorCoreAttentionIsLeanAtLlama8BsShape) {
  expect_lean_attention(even(32, 8, 8, 4096), 62);
}

TEST_F(SlowBench, TensorCoreAttentionIsLeanAtLlama70BsShape) {
  expect_lean_attention(even(64, 8, 8, 4096), 70);
}

TEST_F(Bench, ProbesTouchExactlyWhatTheyClaim) {
  constexpr size_t kBytes = 256 << 10;
  EXPECT_EQ(count(*simulator_, copy_case(kBytes)).moved_bytes, 2 * kBytes);
  for (const Case& read :
       {read_case(kBytes), in_flight_case(kBytes, 4 << 10), in_flight_case(kBytes, 128 << 10)}) {
    EXPECT_EQ(count(*simulator_, read).wide_loaded_bytes, kBytes);
  }
  // The cursor is one more load.
  EXPECT_EQ(count(*simulator_, latency_case(kBytes, 100)).loaded_bytes, 101 * sizeof(uint32_t));
}

TEST_F(Bench, AVariantRunsOnTheSameBatchAsOurKernel) {
  const AttentionShape shape = {2, 1, {200, 0, 17}, CacheType::kInt8};
  const std::vector<Case> cases = variant_cases(own_variant(), {shape});
  ASSERT_EQ(cases.size(), 1U);
  const Counts theirs = count(*simulator_, cases[0]);
  const Counts ours = count(*simulator_, attention_case(shape, Profile::kFp32));
  EXPECT_EQ(theirs.moved_bytes, ours.moved_bytes);
  EXPECT_EQ(theirs.warp_instructions, ours.warp_instructions);
}

TEST_F(Bench, CountsComeWithNoTimeInAnyForm) {
  const fs::path out = fs::temp_directory_path() / ("lockstep-bench-" + std::to_string(getpid()));
  std::string text;
  run_benchmarks(
      {.small = true, .variant_folder = out, .out = out, .print = [&](const std::string& lines) {
         text += lines + "\n";
       }});
  const auto json = nlohmann::json::parse(std::ifstream(out / "bench.json"));
  pugi::xml_document plot;
  EXPECT_TRUE(plot.load_file((out / "bench.svg").c_str()));
  fs::remove_all(out);

  EXPECT_EQ(json["backend"], "sim");
  EXPECT_EQ(json["complete"], true);
  std::set<std::string> groups;
  size_t counted = 0;
  for (const auto& each : json["cases"]) {
    if (each.contains("skipped")) {
      EXPECT_THAT(each["skipped"].get<std::string>(), HasSubstr("not built"));
      continue;
    }
    ASSERT_TRUE(each.contains("counts")) << each;
    EXPECT_GE(each["counts"]["moved_bytes"], each["minimum_bytes"]) << each;
    groups.insert(each["group"]);
    ++counted;
  }
  EXPECT_EQ(groups, (std::set<std::string>{"memory", "latency", "bytes in flight", "product",
                                           "norm", "sampler", "attention", "step"}));
  EXPECT_EQ(plot.select_nodes("//rect").size(), counted + 1);
  const std::string title = plot.child("svg").child_value("text");
  for (const std::string& form : {text, json.dump(), title}) {
    EXPECT_THAT(
        form, AllOf(HasSubstr("simulated H100"), Not(HasSubstr("second")), Not(HasSubstr("GB/s"))));
  }
}

// The simulator's times mean nothing, but it does check the graphs and buffers behind them.
TEST_F(Bench, TimingRunsCleanly) {
  std::vector<Case> cases = suite(Scale::kSmall, {});
  cases.push_back(variant_cases(own_variant(), {even(2, 1, 1, 16)}).at(0));
  std::set<std::pair<std::string, std::string>> kinds;
  for (const Case& measured : cases) {
    if (measured.shape == "any" || !kinds.emplace(measured.group, measured.kernel).second) continue;
    simulator_->reset({.multiprocessor_count = 2, .strict = true});
    EXPECT_NO_THROW(time(measured, 2 * measured.minimum_bytes)) << measured.shape;
    simulator_->check_leaks();
    for (const auto& finding : simulator_->take_findings()) ADD_FAILURE() << describe(finding);
    EXPECT_THAT(simulator_->take_unchecked(), testing::IsEmpty());
  }
  EXPECT_EQ(kinds.size(), 12U);
}

TEST_F(Bench, ACaseThatFailsOrDoesNotFitSaysSo) {
  const auto outcome = [&](const Case& measured) {
    return attempt(measured, [&](Figure& figure) { figure.counts = count(*simulator_, measured); });
  };
  EXPECT_THAT(outcome(copy_case(size_t{1} << 40)).skipped, HasSubstr("does not fit"));
  // The probe reads whole stretches, so this one runs past its buffer.
  const Figure overrun = outcome(read_case(1024));
  EXPECT_FALSE(overrun.counts);
  EXPECT_NE(overrun.failure, "");
  EXPECT_THAT(simulator_->take_findings(), Not(testing::IsEmpty()));
}

TEST(Suite, ACardGetsLlamasSizes) {
  std::map<std::string, uint64_t> bytes;
  for (const Case& each : suite(Scale::kCard, {})) {
    EXPECT_TRUE(bytes.emplace(each.kernel + ": " + each.shape, each.minimum_bytes).second);
  }
  constexpr uint64_t kGib = uint64_t{1} << 30;
  EXPECT_EQ(bytes.at("mma: 32/8 heads, fp16, 256 x 4096"), 4 * kGib + (4 << 20));
  EXPECT_EQ(bytes.at("mma: 32/8 heads, fp8, 64 x 4096"), kGib / 2 + (1 << 20));
  EXPECT_EQ(bytes.at("mma: 32/8 heads, fp16, 1 x 4096 and 255 idle"),
            bytes.at("mma: 32/8 heads, fp16, 1 x 4096"));
  // Llama 3 8B has 8,030,261,248 parameters. A step multiplies by all but its embedding and norms.
  constexpr uint64_t kMultiplied = 8'030'261'248 - (128'256 + 65) * 4096;
  EXPECT_EQ(bytes.at("mma16: 32 layers of width 4096, 64 x 1024"), 2 * kMultiplied + 8 * kGib);
}

TEST(Figures, TimesStandBesideTheCopyAndKernelsOfOneShapeTogether) {
  Figures figures{.device = "a <card>"};
  const auto add = [&](const Case& measured, double seconds) {
    figures.cases.push_back({.measured = measured, .seconds = seconds});
    return newest_as_text(figures);
  };
  add(copy_case(1'000'000'000), 1e-3);
  EXPECT_THAT(add(latency_case(1024, 100), 5e-5), testing::EndsWith(" 500"));
  EXPECT_THAT(add({"attention", "first", "ours", 900'000}, 5e-7),
              testing::ContainsRegex(" 1800 +0.5 +90.0$"));
  add({"attention", "second", "ours", 100}, 1);
  add({"attention", "first", "theirs", 900'000}, 1e-6);

  pugi::xml_document plot;
  ASSERT_TRUE(plot.load_string(as_svg(figures).c_str()));
  EXPECT_THAT(plot.child("svg").child_value("text"), HasSubstr("a <card>"));
  const auto after = [&](const std::string& label, const std::string& sibling) {
    return plot.select_node(("//text[.='" + label + "']/following-sibling::" + sibling).c_str())
        .node();
  };
  EXPECT_EQ(after("ours", "rect").attribute("width").as_int(),
            2 * after("theirs", "rect").attribute("width").as_int());
  EXPECT_TRUE(after("theirs", "text[.='second']"));
}

}  // namespace
}  // namespace lockstep::bench
