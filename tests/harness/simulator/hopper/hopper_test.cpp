// Each program in twins/ runs through `lockstep sim`, under several seeds.
#include <algorithm>
#include <map>
#include <regex>
#include <sstream>

#include "tests/harness/cli/command_line.h"

namespace lockstep::cli {
namespace {

constexpr int kSeeds = 3;

struct Rule {
  const char* says;  // what a buggy twin's finding must name as missing
  int least_twins;
};

// Rule 0 stands for the programs that have no bug.
const std::map<int, Rule> kRules = {
    {0, {"", 15}},
    {1, {"no fence.proxy.async", 8}},
    {2, {"write races with .* load .* no fence.proxy.async", 3}},
    {3, {"wgmma.wait_group of the wgmma's own warpgroup", 5}},
    {4, {"no wgmma.(wait_group|fence)", 7}},
    {5, {"mbarrier|barrier 1 twice", 12}},
    {6, {"cp.async.bulk.wait_group", 7}},
    {7, {"fence.proxy.tensormap|wait for the copy that uses the tensor map", 8}},
    {8, {"cluster|exit before|blocks|wait for the phase", 10}},
    {9, {"griddepcontrol.wait", 3}},
};

class Hopper : public CommandLine, public testing::WithParamInterface<int> {
 protected:
  static std::vector<std::string> programs_of_rule() {
    std::istringstream lines(shell("'" HOPPER_TWINS "' --list").output);
    std::vector<std::string> names;
    std::string name;
    for (int rule = 0; lines >> name >> rule;) {
      if (rule == GetParam()) names.push_back(name);
    }
    return names;
  }

  static Result simulate(const std::string& name, const char* form, int seed) {
    return shell(
        fmt::format("lockstep sim --device h100 --seed {} --out lockstep-out -- '{}' {} {}", seed,
                    HOPPER_TWINS, name, form));
  }

  // A race must name both of its lines.
  static bool explains(const Finding& finding) {
    const std::regex says(kRules.at(GetParam()).says);
    const bool is_pair = finding.message.find("races with") != std::string::npos;
    return finding.fails() && std::regex_search(describe(finding), says) &&
           finding.locations().size() >= (is_pair ? 2 : 1);
  }
};

TEST_P(Hopper, OnlyBuggyTwinsFailAndTheirFindingsSayWhatIsMissing) {
  const std::vector<std::string> names = programs_of_rule();
  EXPECT_GE(names.size(), kRules.at(GetParam()).least_twins);
  for (const std::string& name : names) {
    for (int seed = 0; seed < kSeeds; ++seed) {
      SCOPED_TRACE(fmt::format("{}, seed {}", name, seed));
      EXPECT_THAT(simulate(name, "corrected", seed), Ends(0, "PASS"));
      EXPECT_THAT(saved().findings, testing::IsEmpty());
      if (GetParam() == 0) break;
      const Result buggy = simulate(name, "buggy", seed);
      EXPECT_THAT(buggy, Ends(1, "FAIL"));
      EXPECT_TRUE(std::ranges::any_of(saved().findings, explains)) << buggy;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Rule, Hopper, testing::Range(0, 10));

TEST_F(Hopper, AProfileTakesEachCopyAsOneRequest) {
  const auto totals = [&](const char* name) {
    EXPECT_THAT(shell(fmt::format("lockstep sim --profile --out lockstep-out -- '{}' {} corrected",
                                  HOPPER_TWINS, name)),
                Ends(0, "PASS"));
    return saved().profile.begin()->second.totals();
  };
  const Quantities bulk = totals("long_bulk_load");
  EXPECT_EQ(bulk.at("global_load_requests"), 1);
  EXPECT_EQ(bulk.at("global_load_used_bytes"), 2048);
  EXPECT_EQ(bulk.at("global_load_moved_bytes"), 2048 + 32);

  // Two tiles go to both blocks. Neither their map nor the cluster's barrier counts.
  const Quantities multicast = totals("multicast_overwrites_tile_of_peer");
  EXPECT_EQ(multicast.at("global_load_requests"), 2);
  EXPECT_EQ(multicast.at("global_load_moved_bytes"), 2 * 512);
  EXPECT_EQ(multicast.at("barriers"), 2 * 2 * 4);  // two, for four warps of two blocks
}

TEST_F(Hopper, OnlyWhatNoRecordingConfirmsIsLabelledModelled) {
  EXPECT_THAT(simulate("product_lacks_proxy_fence", "corrected", 0), Ends(0, "PASS (modelled)"));
  EXPECT_THAT(simulate("block_barrier_orders_peers", "corrected", 0), Ends(0, "PASS on"));
}

}  // namespace
}  // namespace lockstep::cli
