#include <algorithm>

#include "tests/harness/cli/command_line.h"

namespace lockstep::cli {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::UnorderedElementsAre;

class Programs : public CommandLine {
 protected:
  static Result simulate(const char* program, const std::string& arguments = "") {
    return shell(fmt::format("lockstep sim --out lockstep-out -- '{}' {}", program, arguments));
  }

  static Finding only_finding() {
    const Report report = saved();
    EXPECT_THAT(report.findings, SizeIs(1));
    return report.findings.at(0);
  }

  static std::vector<std::string> lines_of(const Finding& finding) {
    std::vector<std::string> lines;
    for (const SourceFrame& location : finding.locations()) {
      lines.push_back(
          fmt::format("{}:{}", fs::path(location.file).filename().string(), location.line));
    }
    return lines;
  }

  // The first line of one of these programs that holds the text.
  static std::string line_with(const std::string& file, const std::string& text) {
    std::ifstream source(fs::path(SOURCES) / file);
    int number = 1;
    for (std::string line; std::getline(source, line) && line.find(text) == std::string::npos;)
      ++number;
    return fmt::format("{}:{}", file, number);
  }
};

TEST_F(Programs, ACorrectKernelFromNvrtcPasses) {
  EXPECT_THAT(simulate(JIT_PROGRAM, "none"), Ends(0, "PASS"));
  EXPECT_THAT(saved().findings, IsEmpty());
  EXPECT_THAT(simulate(JIT_PROGRAM, "none cubin"), Ends(0, "PASS"));
}

TEST_F(Programs, ARaceInAKernelFromNvrtcHasBothLines) {
  ASSERT_THAT(simulate(JIT_PROGRAM, "no-barrier"), Ends(1, "shared variable 'tile'"));
  EXPECT_EQ(only_finding().kind, FindingKind::kSharedRace);
  EXPECT_THAT(lines_of(only_finding()), UnorderedElementsAre("reverse.cu:3", "reverse.cu:5"));
  EXPECT_THAT(shell("tr -d ' \\n' <lockstep-out/report.json"), Ends(0, R"("locations":[{"file":)"));
  EXPECT_THAT(simulate(JIT_PROGRAM, "no-barrier cubin"), Ends(1, "shared-race"));
}

TEST_F(Programs, AStreamRaceIsSeenAcrossTheTwoApis) {
  ASSERT_THAT(simulate(JIT_PROGRAM, "no-wait"), Ends(1, "stream 1 was made by cuStreamCreate in"));
  EXPECT_EQ(only_finding().kind, FindingKind::kStreamRace);
  EXPECT_THAT(
      lines_of(only_finding()),
      UnorderedElementsAre("reverse.cu:5", line_with("jit_program.cpp", "cudaMemcpyDeviceToHost")));
}

TEST_F(Programs, MachineCodeAloneIsUndecidedWithAdvice) {
  EXPECT_THAT(simulate(JIT_PROGRAM, "no-barrier bare-cubin"),
              Ends(3, "a cubin made with -lineinfo"));
}

TEST_F(Programs, KernelsThatNeverRanCountInCoverageWithoutBeingKept) {
  const Result result = simulate(JIT_PROGRAM, "many");
  ASSERT_THAT(result, Ends(0, "of 4,500 kernel lines"));
#ifndef __SANITIZE_ADDRESS__
  EXPECT_LT(std::stoi(result.output), 300) << "MiB";
#endif
}

TEST_F(Programs, OneMissingBarrierInCubIsOneFindingOnOneScreen) {
  for (const char* program : {MISSING_BARRIER_NO_LINES, MISSING_BARRIER}) {
    EXPECT_THAT(simulate(program, "corrected"), Ends(0, "PASS"));
    const Result result = simulate(program);
    ASSERT_THAT(result, Ends(1, "shared variable 'storage'"));
    EXPECT_EQ(std::ranges::count_if(saved().findings, &Finding::is_error), 1) << result;
    EXPECT_LE(std::ranges::count(describe(saved().findings.at(0)), '\n'), 12) << result;
  }
  EXPECT_THAT(lines_of(saved().findings.at(0)),
              UnorderedElementsAre(line_with("missing_barrier.cu", ".Sum("),
                                   line_with("missing_barrier.cu", ".InclusiveSum(")));
}

TEST_F(Programs, TheSourceTellsAnEarlyReturnFromASkippedBarrier) {
  for (const char* kernel :
       {"returns_with_padding", "returns_from_a_loop", "returns_when_out_of_tiles"}) {
    EXPECT_THAT(simulate(EARLY_RETURNS, kernel), Ends(0, "PASS"));
    EXPECT_TRUE(saved().findings.empty()) << kernel;
  }
  for (const char* kernel :
       {"skips_with_padding", "skips_by_a_shorter_loop", "skips_by_an_inlined_return"}) {
    EXPECT_THAT(simulate(EARLY_RETURNS, kernel), Ends(1, "skip a barrier")) << kernel;
  }
}

TEST_F(Programs, AFindingSaysWhereItsBufferAndStreamWereMade) {
  const Result result = simulate(CARELESS, "race");
  EXPECT_THAT(result, AllOf(Ends(1, "the buffer was made by cudaMalloc in allocate at"),
                            Ends(1, line_with("careless.cu", "// the buffer") + ", from main"),
                            Ends(1, line_with("careless.cu", "// the stream")),
                            Ends(1, line_with("careless.cu", "stream>>>"))));
  EXPECT_THAT(lines_of(only_finding()),
              testing::Contains(line_with("careless.cu", "// the memset")));
  ASSERT_THAT(simulate(CARELESS, "leak"), Ends(0, "leak"));
  EXPECT_THAT(lines_of(only_finding()), ElementsAre(line_with("careless.cu", "// the buffer")));
}

TEST_F(Programs, AForkedChildIsCheckedOrRefusedAsOnACard) {
  EXPECT_THAT(simulate(CARELESS, "fork-late"), Ends(1, "forked after its parent had begun"));
  EXPECT_THAT(simulate(CARELESS, "fork-early"), Ends(1, "out-of-bounds"));
  EXPECT_THAT(simulate(CARELESS, "fork-idle"), Ends(0, "PASS"));
}

TEST_F(Programs, AStaticRuntimeIsUndecidedWhenItIsUsedAndNotWhenItIsLoaded) {
  EXPECT_THAT(simulate(CARELESS, "load '" STATIC_PLUGIN "'"), Ends(0, "PASS"));
  EXPECT_THAT(simulate(CARELESS, "load libcuda.so"), Ends(0, "PASS"));
  EXPECT_THAT(simulate(CARELESS, "call '" STATIC_PLUGIN "'"),
              AllOf(Ends(3, "libstatic_plugin.so has a CUDA runtime of its own"),
                    Ends(3, "CMAKE_CUDA_RUNTIME_LIBRARY=Shared")));
}

TEST_F(Programs, ADriverOpenedByItsPathIsUndecidedThoughItIsClosedAgain) {
  const fs::path driver = fs::path(testing::TempDir()) / fmt::format("libcuda.so.{}", getpid());
  fs::copy_file(STATIC_PLUGIN, driver, fs::copy_options::overwrite_existing);
  EXPECT_THAT(simulate(CARELESS, fmt::format("load '{}'", driver.string())), Ends(3, "UNDECIDED"));
  fs::remove(driver);
}

TEST_F(Programs, WorkBehindATestForAFeatureIsNotSkipped) {
  EXPECT_THAT(simulate(CARELESS, "if-clusters"), Ends(1, "out-of-bounds"));
}

TEST_F(Programs, ALaunchThatACardRefusesIsRefused) {
  EXPECT_THAT(simulate(CARELESS, "sized"), Ends(0, "threads: 128"));
  EXPECT_THAT(simulate(CARELESS, "wrong-size"), Ends(1, "the kernel requires (128,1,1)"));
  // This binary has machine code, so its registers are read and ptxas does not run.
  EXPECT_THAT(shell(fmt::format("XDG_CACHE_HOME=$PWD/cache lockstep sim -- '{}' hungry", CARELESS)),
              Ends(1, "cudaErrorLaunchOutOfResources"));
  EXPECT_FALSE(fs::exists("cache"));
}

TEST_F(Programs, TheExampleOfTheCInterfaceFindsItsRace) {
  EXPECT_THAT(simulate(EMBEDDING_EXAMPLE),
              AllOf(Ends(1, "{\"findings\":[],\"unchecked\":[]}\n{\"findings\":[{"),
                    Ends(1, "write by ones on stream 2")));
  EXPECT_THAT(shell("'" EMBEDDING_EXAMPLE "'"), Ends(0, "not on the simulator"));
}

#ifndef __SANITIZE_ADDRESS__
TEST_F(Programs, AHostWithTooLittleAddressSpaceIsUndecidedAndNoCrash) {
  traces::Trace trace;
  trace.operations.emplace_back(traces::TransferCall{.rows = 4096, .row_bytes = 65536});
  traces::write_trace("transfer.jsonl", trace);
  for (int mebibytes = 300; mebibytes <= 1500; mebibytes += 200) {
    const Result result =
        shell(fmt::format("ulimit -v {}; lockstep replay transfer.jsonl", mebibytes << 10));
    EXPECT_THAT(result.output, Not(HasSubstr("crash"))) << mebibytes;
    EXPECT_THAT(result.code, testing::AnyOf(0, 3)) << result;
    if (mebibytes == 300) {
      EXPECT_THAT(result, Ends(3, "ulimit -v"));
    }
  }
}
#endif

}  // namespace
}  // namespace lockstep::cli
