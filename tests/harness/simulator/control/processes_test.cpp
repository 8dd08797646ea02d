// However a program starts its processes, and whatever they do to themselves, none passes unseen.
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "harness/simulator/control/program.h"

namespace lockstep::sim::control {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Seconds = Supervision::Seconds;

constexpr int kNotPermitted = 77;

// The kinds of the findings, then the reasons to doubt, then a failing exit code.
std::vector<std::string> faults_of(const ProgramResult& result) {
  std::vector<std::string> faults(result.findings.size());
  std::ranges::transform(result.findings, faults.begin(),
                         [](const Finding& finding) { return name_of(finding.kind); });
  faults.insert(faults.end(), result.unchecked.begin(), result.unchecked.end());
  if (result.exit_code != 0) faults.push_back("exit " + std::to_string(result.exit_code));
  return faults;
}

// A correct process runs first, so that losing the script's own would be a pass.
ProgramResult after_a_good_one(const std::string& script, const Supervision& supervision = {}) {
  const std::string names = "unruly=$0 scrubber=$1 static=$2; \"$unruly\" good; ";
  return run_program({"sh", "-c", names + script, UNRULY, SCRUBBER, SCRUBBER_STATIC}, {}, {},
                     supervision);
}

MATCHER(Passes, "") {
  *result_listener << testing::PrintToString(faults_of(arg));
  return faults_of(arg).empty();
}

MATCHER(FindsTheStrayStore, "") {
  *result_listener << testing::PrintToString(faults_of(arg));
  return faults_of(arg) == std::vector<std::string>{"out-of-bounds"};
}

TEST(ScrubbedChildren, AreSimulatedHoweverTheyAreStarted) {
  for (const std::string way :
       {"execve", "execv", "execvp", "execvpe", "execl", "execle", "execlp", "fexecve", "execveat",
        "syscall", "posix_spawn", "posix_spawnp", "system", "popen"}) {
    const std::string start = "\"$scrubber\" " + way + " \"$unruly\" ";
    EXPECT_THAT(after_a_good_one(start + "bad"), FindsTheStrayStore()) << way;
    EXPECT_THAT(after_a_good_one(start + "good"), Passes()) << way;
  }
}

TEST(ScrubbedChildren, AreSimulatedWhateverIsLeftOfTheirEnvironment) {
  for (const std::string start : {"env -i", "env -i env -i", "env -u LD_PRELOAD",
                                  "LD_PRELOAD=libm.so.6", "LOCKSTEP_SIM_RUN="}) {
    EXPECT_THAT(after_a_good_one(start + " \"$unruly\" bad"), FindsTheStrayStore()) << start;
  }
  EXPECT_THAT(after_a_good_one("\"$unruly\" clearenv bad"), FindsTheStrayStore());
}

TEST(ScrubbedChildren, KeepTheirOwnVariablesAndRaiseNoAlarm) {
  EXPECT_THAT(after_a_good_one(R"(env -i A=1 LD_PRELOAD=libm.so.6 /bin/sh -c \
      '[ "$A" = 1 ] && [ -z "$HOME" ] && [ "${LD_PRELOAD##*:}" = libm.so.6 ]')"),
              Passes());
  EXPECT_THAT(after_a_good_one(R"("$static" posix_spawn /bin/sleep 0.6)"), Passes());
}

TEST(ScrubbedChildren, OfAStaticProgramAreNoticedByTheirLibraries) {
  EXPECT_THAT(faults_of(after_a_good_one(R"("$static" posix_spawn "$unruly" nap)")),
              ElementsAre(HasSubstr("unruly ran without the simulator")));
}

TEST(PrivilegedChildren, LeaveTheRunUndecided) {
  const fs::path copy = testing::TempDir() + "setgid-" + std::to_string(getpid());
  fs::copy_file("/bin/true", copy);
  const bool permitted = chown(copy.c_str(), getuid(), getgid() + 1) == 0;
  fs::permissions(copy, fs::perms::set_gid, fs::perm_options::add);
  const ProgramResult result = after_a_good_one(copy);
  fs::remove(copy);
  if (!permitted) GTEST_SKIP() << "this user cannot give a file to another group";
  EXPECT_THAT(faults_of(result), ElementsAre(HasSubstr("changes user or group")));
}

TEST(Journals, SurviveWhatAProcessDoesToItself) {
  for (const std::string steps :
       {"good replace-descriptors bad", "no-disk bad", "change-user bad", "leave-network bad"}) {
    const ProgramResult result = after_a_good_one("\"$unruly\" " + steps);
    if (result.exit_code != kNotPermitted) {
      EXPECT_THAT(result, FindsTheStrayStore()) << steps;
    }
  }
  EXPECT_THAT(after_a_good_one(R"(rm "${LOCKSTEP_SIM_RUN##*;}" && "$unruly" bad)"),
              FindsTheStrayStore());
}

// UBSan needs a descriptor to check a virtual call.
#ifndef __SANITIZE_ADDRESS__
TEST(Journals, SurviveATimeWithNoDescriptors) {
  EXPECT_THAT(after_a_good_one("\"$unruly\" good no-descriptors bad descriptors"),
              FindsTheStrayStore());
}

TEST(Journals, ThatCannotBeSentLeaveTheRunUndecided) {
  EXPECT_THAT(after_a_good_one("\"$unruly\" no-descriptors bad").unchecked,
              Contains(HasSubstr("could not report")));
  EXPECT_THAT(after_a_good_one("\"$unruly\" good no-descriptors bad").unchecked,
              Contains(HasSubstr("unruly did not exit normally")));
}
#endif

TEST(LateChildren, AreWaitedForByName) {
  std::vector<std::string> news;
  const Supervision listening{.announce = [&](const std::string& text) { news.push_back(text); }};
  EXPECT_THAT(after_a_good_one("\"$unruly\" daemon nap bad", listening), FindsTheStrayStore());
  EXPECT_THAT(news, ElementsAre(HasSubstr("left running: unruly")));
  EXPECT_THAT(after_a_good_one("(sleep 0.3; \"$unruly\" bad) &"), FindsTheStrayStore());
  EXPECT_THAT(after_a_good_one("sleep 0.3 &"), Passes());
}

TEST(LateChildren, ThatStayIdleAreStoppedAndAreNoPass) {
  EXPECT_THAT(faults_of(after_a_good_one("sleep 600 &", {.patience = Seconds(0.2)})),
              ElementsAre(AllOf(HasSubstr("outlived"), HasSubstr("sleep"))));
}

TEST(LateChildren, ThatAreBeingSimulatedMayTakeTheirTime) {
  EXPECT_THAT(after_a_good_one("\"$unruly\" compute compute bad &", {.patience = Seconds(1)}),
              FindsTheStrayStore());
}

TEST(Timeouts, CannotBeSuppressedAndAreNoCrash) {
  const ProgramResult result =
      run_program({"sleep", "600"}, {}, {{"*", "*"}}, {.timeout = Seconds(0.1)});
  EXPECT_THAT(faults_of(result), ElementsAre("timeout"));
}

TEST(TheKeeper, IsMissedIfItIsKilled) {
  EXPECT_THAT(faults_of(after_a_good_one("kill -KILL $PPID")),
              ElementsAre(HasSubstr("its end was not seen")));
}

TEST(AddressSanitizer, ChangesNoVerdict) {
  EXPECT_THAT(run_program({UNRULY_ASAN, "good"}, {}), Passes());
  EXPECT_THAT(run_program({UNRULY_ASAN, "bad"}, {}), FindsTheStrayStore());
  EXPECT_THAT(run_program({"env", "ASAN_OPTIONS=detect_leaks=1", UNRULY_ASAN, "good"}, {}),
              Passes());
}

TEST(AProgramThatMakesNoCall, IsNotToldToLinkAsItAlreadyDoes) {
  EXPECT_THAT(faults_of(run_program({UNRULY}, {})),
              ElementsAre(AllOf(HasSubstr("no CUDA call"), Not(HasSubstr("-cudart")))));
}

}  // namespace
}  // namespace lockstep::sim::control
