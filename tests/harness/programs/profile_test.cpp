// `--profile`, against counts that follow from the source.
#include "harness/report/profile.h"

#include "tests/harness/cli/command_line.h"

namespace lockstep::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class Profiled : public CommandLine {
 protected:
  Result run(const std::string& form) {
    Result result =
        shell(fmt::format("lockstep sim --profile --out out -- '{}' {}", WASTEFUL, form));
    profile_ = saved("out").profile;
    return result;
  }

  report::RankedKernel kernel(const std::string& name) const {
    for (const report::RankedKernel& each : report::ranked(profile_)) {
      if (each.name->find(name) != std::string::npos) return each;
    }
    throw std::out_of_range(name);
  }

  // The counts of the kernel's only hint, which must be at the line that its kind marks.
  Quantities hinted(const std::string& name, const std::string& kind) const {
    const report::RankedKernel ranked = kernel(name);
    EXPECT_EQ(ranked.hints.size(), 1U) << name;
    const report::Hint& hint = ranked.hints.at(0);
    EXPECT_EQ(hint.kind, kind);
    EXPECT_THAT(shell(fmt::format("sed -n {}p '{}'", hint.line.second, hint.line.first)),
                Ends(0, "// " + kind));
    return ranked.profile->lines.at(hint.line);
  }

  Profile profile_;
};

TEST_F(Profiled, PointsAtEachPlantedLine) {
  const Result result = run("planted");
  ASSERT_THAT(result, Ends(0, "no measure of time"));

  // Eight warps, and a sector for each lane's float.
  const Quantities load = hinted("gather", "uncoalesced");
  EXPECT_EQ(load.at("global_load_requests"), 8);
  EXPECT_EQ(load.at("global_load_used_bytes"), 256 * 4);
  EXPECT_EQ(load.at("global_load_moved_bytes"), 256 * 32);
  EXPECT_THAT(
      result.output,
      HasSubstr(
          "uncoalesced: uses 1,024 of the 8,192 bytes that it moves, in 32.0 sectors a request"));

  // Each of 32 loads has every lane in one bank.
  const Quantities column = hinted("transpose", "bank-conflict");
  EXPECT_EQ(column.at("shared_load_requests"), 32);
  EXPECT_EQ(column.at("shared_load_bank_conflicts"), 32 * 31);
  EXPECT_EQ(kernel("transpose").totals.at("barriers"), 1);

  // One lane leaves after each of 32 passes, so 0 + 1 + ... + 31 are idle for each instruction.
  const Quantities loop = hinted("iterate", "idle-lanes");
  EXPECT_EQ(loop.at("divergent_branches"), 31);
  EXPECT_EQ(loop.at("idle_lanes"), loop.at("warp_instructions") / 32 * (31 * 32 / 2));

  const report::RankedKernel tally = kernel("tally");
  EXPECT_GT(tally.totals.at("idle_lanes"), 100 * 31);
  EXPECT_EQ(tally.totals.at("warp_instructions"),
            tally.profile->largest_launch.at("warp_instructions"));

  const Quantities& launch = kernel("hoard").profile->largest_launch;
  EXPECT_EQ(launch.at("registers"), 32);
  EXPECT_GE(launch.at("spilled_bytes"), (48 - 32) * 4);
  // An H100's multiprocessor holds 32 blocks.
  EXPECT_EQ(launch.at("resident_warps"), 32);
  EXPECT_EQ(launch.at("most_warps"), 64);
  EXPECT_EQ(kernel("gather").profile->largest_launch.at("busy_blocks"), 4);

  EXPECT_LT(result.output.find("iterate"), result.output.find("gather"));  // 78 steps and 56
  EXPECT_THAT(shell("cat out/report.html").output,
              AllOf(HasSubstr("bank-conflict"), HasSubstr("hoard&#60;48&#62;")));
}

TEST_F(Profiled, IsQuietOnTheCorrectedKernels) {
  EXPECT_THAT(run("corrected"), AllOf(Ends(0, "no spills"), Not(Ends(0, "SPILLS"))));
  ASSERT_EQ(profile_.size(), 5U);
  for (const report::RankedKernel& each : report::ranked(profile_))
    EXPECT_THAT(each.hints, IsEmpty()) << *each.name;
}

TEST_F(Profiled, AddsUpProcessesAndIsOffByDefault) {
  ASSERT_THAT(
      shell(fmt::format("lockstep sim --profile --out out -- sh -c '\"$0\" planted; \"$0\"' '{}'",
                        WASTEFUL)),
      Ends(0, "in 2 launches"));
  profile_ = saved("out").profile;
  EXPECT_EQ(kernel("gather").totals.at("global_load_moved_bytes"), 256 * 32 + 256 * 4);
  ASSERT_THAT(shell(fmt::format("lockstep sim --out out -- '{}'", WASTEFUL)),
              Not(Ends(0, "profile")));
  EXPECT_THAT(saved("out").profile, IsEmpty());
}

TEST_F(Profiled, SaysWhenALaunchStoppedShort) {
  EXPECT_THAT(shell(fmt::format("lockstep sim --profile -- '{}' good bad", UNRULY)),
              Ends(1, "counts are incomplete"));
}

TEST_F(Profiled, CoversAVariantAndNoKernelOfOurOwn) {
  EXPECT_THAT(shell("lockstep check --variant example --cases 4 --profile").output,
              HasSubstr("registers"));
  for (const auto& [name, each] : saved().profile) {
    EXPECT_THAT(each.lines.rbegin()->first.first, HasSubstr("example.cu")) << name;
  }
  EXPECT_THAT(shell("lockstep check --profile"), Ends(2, "--variant"));
}

}  // namespace
}  // namespace lockstep::cli
