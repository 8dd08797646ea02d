#include "harness/qualify/child.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

#include "harness/qualify/words.h"
#include "harness/simulator/control/control.h"
#include "harness/simulator/control/descriptor.h"
#include "harness/simulator/control/find_program.h"

namespace lockstep::qualify {
namespace {

namespace fs = std::filesystem;

constexpr int kCannotRun = 127;
constexpr int kSignalled = 128;

[[noreturn]] void become_child(const Command& command, int output) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  close(campaign::kWorkerDescriptor);
  try {
    // In another locale, ncu would group its digits otherwise.
    campaign::execute(
        {.program = command[0], .arguments = command, .environment = {{"LC_ALL", "C"}}});
  } catch (const std::system_error&) {
    _exit(kCannotRun);
  }
}

// It is left a zombie, so that no other process can take the number of its group.
bool has_ended(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == child;
}

Ended run_until(const Command& command, Clock::time_point end, const std::function<void()>& tick) {
  const sim::control::Descriptor output(memfd_create("child-output", MFD_CLOEXEC));
  const pid_t child = output.get() < 0 ? -1 : fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) become_child(command, output.get());
  setpgid(child, child);

  while (!has_ended(child) && Clock::now() < end) {
    tick();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const bool is_in_time = has_ended(child);
  kill(-child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));

  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/self/fd/{}", output.get())).rdbuf();
  Ended ended{.output = text.str()};
  if (is_in_time) {
    ended.code = WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
  }
  return ended;
}

}  // namespace

Ended run_child(const Command& command, Seconds limit, const Context& context) {
  // The stage's deadline kills only this process, so its children must have gone by then.
  Clock::time_point end = context.deadline - std::chrono::seconds(1);
  if (!context.card.is_rehearsal && !is_on_simulator()) {
    end = std::min(end, Clock::now() + std::chrono::duration_cast<Clock::duration>(limit));
  }
  return run_until(command, end, context.show_progress);
}

std::vector<std::string> listed_by(const fs::path& program) {
  const Ended ended = run_until({program, "--list"}, Clock::now() + std::chrono::minutes(1), [] {});
  if (ended.code != 0) return {};
  const std::vector<std::string_view> lines = split(ended.output, '\n');
  return {lines.begin(), lines.end()};
}

fs::path own_program(const std::string& name) {
  return fs::canonical("/proc/self/exe").parent_path() / name;
}

fs::path find_tool(const std::string& name) {
  sim::control::PathBuffer buffer;
  if (const char* found = sim::control::find_program(name.c_str(), buffer)) return found;
  fs::path usual = fs::path("/usr/local/cuda/bin") / name;
  if (access(usual.c_str(), X_OK) == 0) return usual;
  throw Unobserved(fmt::format("there is no {} on the path", name));
}

bool is_on_simulator() { return sim::control::simulator() != nullptr; }

std::string backend_name() { return is_on_simulator() ? "sim" : "gpu"; }

Probe unbuilt(const std::string& program) {
  const auto observe = [](const Context&) -> Observation {
    throw Unobserved("it is built only with the tests; see ./run bundle");
  };
  return {.name = program, .observe = observe, .calls_cuda = false};
}

void give_up_on(const std::string& program, const Ended& ended) {
  constexpr size_t kShownBytes = 1500;
  fmt::print(stderr, "{}",
             ended.output.substr(ended.output.size() - std::min(ended.output.size(), kShownBytes)));
  throw Unobserved(ended.code ? fmt::format("{} failed, with exit code {}", program, *ended.code)
                              : fmt::format("{} ran out of time", program));
}

}  // namespace lockstep::qualify
