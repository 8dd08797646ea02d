#include <gmock/gmock.h>

#include <filesystem>

#include "fake_launch.h"
#include "harness/simulator/checkers/coverage.h"
#include "harness/simulator/checkers/profile/profiler.h"
#include "harness/simulator/events/thread_party.h"

namespace lockstep::sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

// Line 7 of a header, inlined at line 20 of a kernel; then line 21, which has not run.
KernelInfo inlining_kernel(const std::string& header) {
  return {.name = "f",
          .files = {"/nowhere/kernel.cu", header},
          .locations = {{0, 20}, {1, 7, 0, 0}, {0, 21}, {0, 0}},
          .sites = {{"ld", 1, 1}, {"add", 2, 1}, {"st", 3, 2}, {"ret", 4, 3}},
          .executions = {3, 3, 0, 3}};
}

TEST(Findings, PrintTheInliningChain) {
  const LaunchEvent launch{std::make_shared<KernelInfo>(inlining_kernel("a.h")), {2, 2}, {8, 8}};
  const Finding finding{.parties = {thread_party(launch, 3, 10, 0, "waits")}};
  EXPECT_THAT(describe(finding), HasSubstr("waits, thread (2,1,0), block (1,1,0)\n"
                                           "    at a.h:7\n"
                                           "    inlined at /nowhere/kernel.cu:20\n"));
}

TEST(Coverage, CountsCallersAndKernelsThatNeverRan) {
  Coverage coverage;
  KernelInfo kernel = inlining_kernel("/nowhere/a.h");
  add_coverage(coverage, kernel);
  kernel.executions.clear();
  kernel.locations[2].line = 30;
  add_coverage(coverage, kernel);
  EXPECT_THAT(coverage["/nowhere/a.h"], ElementsAre(Pair(7, 3)));
  EXPECT_THAT(coverage["/nowhere/kernel.cu"], ElementsAre(Pair(20, 3), Pair(21, 0), Pair(30, 0)));
}

TEST(Coverage, JoinsOneFileReachedThroughALink) {
  std::string name = testing::TempDir() + "coverage-XXXXXX";
  const std::filesystem::path folder = std::filesystem::canonical(mkdtemp(name.data()));
  std::filesystem::create_directory(folder / "real");
  std::filesystem::create_directory_symlink("real", folder / "link");
  Coverage coverage;
  add_coverage(coverage, inlining_kernel(folder / "real/a.h"));
  add_coverage(coverage, inlining_kernel(folder / "link/a.h"));
  std::filesystem::remove_all(folder);
  EXPECT_THAT(coverage[folder / "real/a.h"], ElementsAre(Pair(7, 6)));
}

struct TrafficCounts : testing::Test, FakeLaunch {
  TrafficCounts() {
    checkers->set_profiler(&observer);
    relaunch();
  }

  uint64_t at_line(uint32_t number, const std::string& name) {
    return quantity(observer.profile()["kernel(float*)"].lines[{"kernel.cu", number}], name);
  }

  Profiler observer;
};

TEST_F(TrafficCounts, GlobalMemoryMovesInSectors) {
  const uint64_t data = buffer();
  load({.lanes = kAllLanes, .address = data + 16, .size = 16, .stride = 16, .site = 0});
  load({.lanes = kAllLanes, .address = data, .size = 2, .stride = 64, .site = 1});
  store({.lanes = kAllLanes, .address = data + 4000, .site = 2});
  EXPECT_EQ(at_line(1, "global_load_moved_bytes"), 17 * 32);
  EXPECT_EQ(at_line(1, "global_load_wasted_bytes"), 32);
  EXPECT_EQ(at_line(2, "global_load_moved_bytes"), 32 * 32);
  EXPECT_EQ(at_line(2, "global_load_wasted_bytes"), 30 * 32);
  EXPECT_EQ(at_line(3, "global_store_wasted_bytes"), 0);
  const auto total = observer.profile().at("kernel(float*)").totals();
  EXPECT_EQ(total.at("global_load_used_bytes"), 512 + 64);
  EXPECT_EQ(total.at("global_load_bytes_width_16"), 512);
  EXPECT_EQ(total.at("global_store_used_bytes"), 4);
}

TEST_F(TrafficCounts, AtomicsRepeatAtTheBusiestAddress) {
  const uint64_t data = buffer();
  atomic({.lanes = 0xff, .address = data, .site = 0});
  atomic({.lanes = kAllLanes, .address = data, .stride = 4, .site = 1});
  EXPECT_EQ(at_line(1, "atomic_repeats"), 7);
  EXPECT_EQ(at_line(2, "atomic_repeats"), 0);
}

TEST_F(TrafficCounts, BanksConflictOnDifferentWordsOfOneGroup) {
  const auto conflicts = [&](uint32_t size, int64_t stride) {
    const uint64_t before = at_line(1, "shared_load_bank_conflicts");
    load({.lanes = kAllLanes, .address = kTile, .size = size, .stride = stride});
    return at_line(1, "shared_load_bank_conflicts") - before;
  };
  EXPECT_EQ(conflicts(4, 0), 0);
  EXPECT_EQ(conflicts(2, 2), 0);
  EXPECT_EQ(conflicts(4, 8), 1);
  EXPECT_EQ(conflicts(4, 128), 31);
  EXPECT_EQ(conflicts(4, 132), 0);
  EXPECT_EQ(conflicts(16, 16), 0);
  EXPECT_EQ(conflicts(16, 128), 4 * 7);  // ldmatrix of unpadded rows
  EXPECT_EQ(conflicts(16, 144), 0);
}

TEST_F(TrafficCounts, TheSameBytesConflictOnlyInANarrowAccess) {
  load({.lanes = kAllLanes, .address = kTile, .size = 16, .stride = 16, .used_bytes = 0xf});
  load({.lanes = kAllLanes, .address = kTile, .size = 4, .stride = 16, .site = 1});
  EXPECT_EQ(at_line(1, "shared_load_bank_conflicts"), 0);
  EXPECT_EQ(at_line(2, "shared_load_bank_conflicts"), 3);
}

}  // namespace
}  // namespace lockstep::sim
