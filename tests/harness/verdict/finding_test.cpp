#include <gmock/gmock.h>

#include <algorithm>

#include "harness/verdict/finding_list.h"
#include "harness/verdict/json.h"
#include "harness/verdict/json_fields.h"
#include "harness/verdict/names.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

constexpr const char* kCubHeader = "/opt/toolkit/include/cccl/cub/block/block_scan.cuh";

Party at(uint32_t line) { return {.ptx_line = line, .source = {{"a.cu", line}}}; }

Finding race(Party later, Party earlier, const std::string& cause = "") {
  return {.kind = FindingKind::kSharedRace,
          .kernel = "void scan<4>(int*)",
          .buffer = {"shared variable 'tile' (64 bytes)"},
          .parties = {std::move(later), std::move(earlier)},
          .cause = cause};
}

std::vector<Finding> folded(const std::vector<Finding>& findings) {
  FindingList list;
  for (const Finding& finding : findings) list.add(finding);
  return list.take();
}

TEST(LibraryRaces, AreExcusedOnlyWhileNeitherSideIsTheUsers) {
  const auto party = [](const char* action, const char* opcode) {
    return Party{.action = action, .opcode = opcode, .source = {{kCubHeader, 1}}};
  };
  Finding finding = {
      .kind = FindingKind::kGlobalRace,
      .kernel = "void thrust::core::agent<thrust::cuda_cub::__unique::UniqueAgent<int*>>()",
      .parties = {party("4-byte load", "ld.global.b32"), party("4-byte store", "st.global.b32")}};
  const auto fails = [](const Finding& added) {
    FindingList list;
    list.add(added);
    return list.has_error();
  };
  EXPECT_FALSE(fails(finding));
  Finding two_stores = finding;
  two_stores.parties[0] = finding.parties[1];
  EXPECT_TRUE(fails(two_stores));
  finding.parties[0].source.insert(finding.parties[0].source.begin(), {"functor.cu", 3});
  EXPECT_TRUE(fails(finding));
}

TEST(LibraryHazards, AreExcusedOnlyForTheSameLackInTheSameFile) {
  const auto fails = [](const char* message, const char* file) {
    const auto party = [&](const char* opcode) {
      return Party{.opcode = opcode, .source = {{file, 1}}};
    };
    FindingList list;
    list.add({.kind = FindingKind::kSharedRace,
              .message = message,
              .parties = {party("cp.async.bulk.tensor.2d"), party("ld.shared.f32")}});
    return list.has_error();
  };
  constexpr const char* kFile = "/x/deep_gemm/impls/sm90_fp8_gemm_1d2d.cuh";
  constexpr const char* kUnfenced =
      "bulk copy's write races with 4-byte load: no fence.proxy.async";
  EXPECT_FALSE(fails(kUnfenced, kFile));
  EXPECT_TRUE(fails(kUnfenced, "/x/my_gemm.cuh"));
  EXPECT_TRUE(fails("bulk copy's write races with 4-byte load: no barrier", kFile));
}

TEST(Locations, AreTheUsersOutermostFrameOrElseTheHostsCall) {
  const Party in_own_kernel = {.source = {{kCubHeader, 90}, {"a.h", 3}, {"a.cu", 20}}};
  const Party in_functor = {.source = {{"a.cu", 7}, {kCubHeader, 90}}};
  const Party in_library = {.source = {{kCubHeader, 90}},
                            .call = {"launch", {{"main", "b.cu", 5}}}};
  const Party unknown = {.ptx_line = 4, .call = {"launch", {{"main", "app+0x10"}}}};
  const Finding finding = {.parties = {in_own_kernel, in_functor, in_library, unknown}};
  EXPECT_THAT(finding.locations(),
              ElementsAre(SourceFrame{"a.cu", 20}, SourceFrame{"a.cu", 7}, SourceFrame{"b.cu", 5}));
}

TEST(Folding, NamesEachCallerOfAHostHelper) {
  const auto from = [](uint32_t line) {
    return Finding{
        .parties = {{.call = {"cudaMemcpy", {{"upload", "a.cu", 6}, {"main", "a.cu", line}}}}}};
  };
  const std::vector<Finding> findings = folded({from(16), from(17), from(16)});
  ASSERT_THAT(findings, SizeIs(1));
  EXPECT_THAT(findings[0].also_at, ElementsAre(SourceFrame{"a.cu", 17}));
}

TEST(Folding, GoesByTheUsersLinesInEitherOrder) {
  Party deep = at(1);
  deep.ptx_line = 9;
  deep.source.insert(deep.source.begin(), {kCubHeader, 90});
  const auto findings = folded({race(at(1), at(2)), race(at(2), deep), race(at(1), at(1))});
  ASSERT_THAT(findings, SizeIs(2));
  EXPECT_EQ(findings[0].count, 2);
}

TEST(Folding, GoesByCauseAndKeepsTheOtherLines) {
  const auto findings = folded(
      {race(at(1), at(2), "first"), race(at(3), at(2), "first"), race(at(8), at(9), "second")});
  ASSERT_THAT(findings, SizeIs(2));
  EXPECT_THAT(describe(findings[0]), HasSubstr("also at a.cu:3"));
}

TEST(Folding, GoesByTheBufferWhereThereAreNoLines) {
  std::vector<Finding> findings;
  for (uint32_t line = 1; line < 50; ++line) {
    findings.push_back(race({.ptx_line = line}, {.ptx_line = 2 * line}));
  }
  findings.back().buffer.name = "shared variable 'sums' (64 bytes)";
  EXPECT_THAT(folded(findings), SizeIs(2));
}

TEST(Folding, KeepsApartWhatASuppressionCouldTellApart) {
  std::vector<Finding> findings(3, race(at(1), at(2), "first"));
  findings[0].kind = FindingKind::kUninitialisedRead;
  findings[2].kernel = "void scan<8>(int*)";
  ASSERT_THAT(folded(findings), SizeIs(3));
  ASSERT_THAT(fold_for_reading(findings), SizeIs(2));
  findings[1].suppressed = true;
  EXPECT_THAT(fold_for_reading(findings), SizeIs(3));
  EXPECT_EQ(std::ranges::count_if(fold_for_reading(findings), &Finding::fails), 2);
}

TEST(Folding, AFloodCannotHideAnErrorOrAnotherKernel) {
  FindingList findings;
  for (size_t index = 0; index < 2 * FindingList::kMaxDistinct; ++index) {
    findings.add({.severity = Severity::kWarning, .message = std::to_string(index)});
  }
  EXPECT_EQ(findings.all().size(), FindingList::kMaxDistinct);
  EXPECT_FALSE(findings.has_error());
  findings.add({.severity = Severity::kError});
  EXPECT_TRUE(findings.has_error());
  findings.add({.severity = Severity::kError, .message = "more", .kernel = "other"});
  EXPECT_EQ(findings.all().back().kernel, "other");
}

TEST(Excuses, CoverOnlyWhatVllmsWarmUpReads) {
  const auto is_excused = [](const char* action, const char* function, const char* file,
                             const HostFrame& inner = {"f", "/x/vllm/v1/worker/gpu/sample/k.py",
                                                       1}) {
    const Party work = {.action = action, .call = {"launch", {inner, {function, file, 2}}}};
    FindingList findings;
    findings.add({.kind = FindingKind::kPinnedOverwrite, .parties = {{"write by the host"}, work}});
    return !findings.has_error();
  };
  constexpr const char* kRunner = "/x/vllm/v1/worker/gpu/model_runner.py";
  EXPECT_TRUE(is_excused("read by kernel k", "_dummy_sampler_run", kRunner));
  EXPECT_FALSE(is_excused("write by kernel k", "_dummy_sampler_run", kRunner));
  EXPECT_FALSE(is_excused("read by kernel k", "sample_tokens", kRunner));
  EXPECT_FALSE(is_excused("read by kernel k", "_dummy_sampler_run", "/x/mine.py"));
  for (const HostFrame& lasting :
       {HostFrame{"apply_write", "/x/vllm/v1/worker/gpu/buffer_utils.py", 1},
        HostFrame{"apply_staged_writes", "/x/vllm/v1/worker/gpu/sample/penalties.py", 1}}) {
    EXPECT_FALSE(is_excused("read by kernel k", "_dummy_sampler_run", kRunner, lasting));
  }
}

TEST(Describe, LeavesOutLongSignaturesAndInnerLibraryFrames) {
  Finding finding = race({.source = {{kCubHeader, 1}, {kCubHeader, 2}, {"a.cu", 3}}}, at(4));
  finding.kernel = "void ns::scan<" + std::string(500, 'T') + ">(int*)";
  EXPECT_THAT(describe(finding), HasSubstr("kernel ns::scan<...>(...)\n"));
  EXPECT_THAT(describe(finding), HasSubstr("block_scan.cuh:1\n    inlined at a.cu:3\n"));
}

TEST(Json, KeepsAFindingAsData) {
  Finding finding = race(at(1), at(2), "first");
  finding.buffer.made = {"cudaMalloc", {{"main", "a.cu", 30}}};
  finding.parties[0].thread = {1, 2, 3};
  finding.remarks = {"noticed late"};
  const nlohmann::json object = finding;
  EXPECT_EQ(json_text(object["locations"]),
            R"([{"file":"a.cu","line":1},{"file":"a.cu","line":2}])");
  EXPECT_THAT(object["message"].get<std::string>(), HasSubstr("cudaMalloc in main at a.cu:30"));
  EXPECT_EQ(json_text(object.get<Finding>()), json_text(object));
}

TEST(Json, AFindingThatIsOnlyTextPrintsAsItWas) {
  const auto finding = nlohmann::json::parse(R"({"kind": "leak", "severity": "error", "count": 1,
      "kernel": "f", "message": "lost\n  kernel f\n  more"})")
                           .get<Finding>();
  EXPECT_EQ(describe(finding), "lost\n  kernel f\n  more");
  EXPECT_THAT(finding.locations(), IsEmpty());
  EXPECT_THAT(describe(race(at(1), at(2))), Not(HasSubstr("made by")));
}

TEST(Names, ABriefOneLeavesOutAnAnonymousNamespace) {
  const std::string parameters = "(" + std::string(80, 'x') + ")";
  EXPECT_EQ(brief_name("void ns::(anonymous namespace)::scale<4>" + parameters),
            "ns::scale<...>(...)");
  EXPECT_EQ(brief_name("(anonymous namespace)::scale" + parameters), "scale(...)");
}

}  // namespace
}  // namespace lockstep
