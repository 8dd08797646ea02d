#include "harness/runner/judge.h"

#include <gmock/gmock.h>

#include <bit>
#include <limits>

namespace lockstep::runner {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kOtherNan = std::bit_cast<float>(0xffc0'1234U);

std::string here() { return "step 12, request 7, layer 1"; }

bool logits_differ(float reference, float device) {
  Verdict verdict;
  Judge(verdict).compare_logits(here, std::vector{1.0F, reference}, std::vector{1.0F, device});
  return first_error(verdict) != nullptr;
}

TEST(Judge, ANanEqualsAnyNanAndNothingElse) {
  EXPECT_FALSE(logits_differ(kNan, kOtherNan));
  EXPECT_TRUE(logits_differ(1, kNan));
  EXPECT_TRUE(logits_differ(kNan, 1));
  EXPECT_TRUE(logits_differ(std::numeric_limits<float>::infinity(), kNan));
}

TEST(Judge, DatesEachHazardByTheStepBeforeItWasNoticed) {
  Verdict verdict;
  Judge judge(verdict);
  judge.date_hazards(1);
  judge.show({.step = 3, .occupants = {{.request = 7}, {.request = 2}, {.request = 7}}});
  judge.date_hazards(2);
  judge.show({.step = 4});
  judge.date_hazards(2);
  EXPECT_THAT(judge.hazard_dates(),
              ElementsAre(HasSubstr("before the first step"),
                          HasSubstr("step 3 was submitted, with requests 2, 7")));
}

TEST(Judge, TheLastBitAndTheSignOfZeroCount) {
  EXPECT_TRUE(logits_differ(1, 1.0000001F));
  EXPECT_TRUE(logits_differ(0.0F, -0.0F));
}

TEST(Judge, NamesTheFirstDifferenceWithBothPatterns) {
  std::vector<uint16_t> reference(128, 0x3600);
  std::vector<uint16_t> device = reference;
  device[81] = 0x7fff;
  device[100] = 0x3601;
  Verdict verdict;
  Judge judge(verdict);
  judge.compare_heads("attention output", here, {.query_heads = 2}, reference, device);
  judge.compare_logits(here, std::vector{1.0F}, std::vector{2.0F});

  ASSERT_EQ(verdict.findings.size(), 1U);
  EXPECT_EQ(verdict.findings[0].message,
            "attention output differs at step 12, request 7, layer 1, head 1, element 17\n"
            "  reference  0x3600  0.375\n"
            "  device     0x7fff  nan\n"
            "  2 of 128 elements differ");
  EXPECT_THAT(verdict.difference->differing, ElementsAre(81, 100));
}

TEST(Judge, EveryFieldOfASampleIsCompared) {
  const model::Sample sample{.token = 3, .logprob = -1, .top = {{3, -1}, {4, -2}}};
  const std::pair<void (*)(model::Sample&), const char*> faults[] = {
      {[](model::Sample& s) { s.token += int64_t{1} << 32; }, "sampled token"},
      {[](model::Sample& s) { s.status = model::RowStatus::kInvalid; }, "row status"},
      {[](model::Sample& s) { s.logprob = -2; }, "logprob"},
      {[](model::Sample& s) { s.top[1].token = 5; }, "top token"},
      {[](model::Sample& s) { s.top[1].logprob = kNan; }, "top logprob"},
      {[](model::Sample& s) { s.top.pop_back(); }, "has 1 elements"},
  };
  for (const auto& [fault, words] : faults) {
    model::Sample faulty = sample;
    fault(faulty);
    Verdict verdict;
    Judge(verdict).compare_sample(here, sample, faulty);
    ASSERT_EQ(verdict.findings.size(), 1U) << words;
    EXPECT_THAT(verdict.findings[0].message, HasSubstr(words));
    EXPECT_NE(recorder::sample_digest(sample), recorder::sample_digest(faulty)) << words;
  }
}

TEST(Digest, UsesOneNan) {
  EXPECT_EQ(recorder::sample_digest({.logprob = kNan}),
            recorder::sample_digest({.logprob = kOtherNan}));
  const auto digest = [](model::ElementType type, uint16_t element) {
    return recorder::tensor_digest(type, std::vector<std::vector<uint16_t>>{{element}}, {});
  };
  EXPECT_EQ(digest(model::ElementType::kFp16, 0x7c01), digest(model::ElementType::kFp16, 0xfe00));
  EXPECT_NE(digest(model::ElementType::kBf16, 0x7c01), digest(model::ElementType::kBf16, 0xfe00));
}

}  // namespace
}  // namespace lockstep::runner
