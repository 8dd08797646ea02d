#include "harness/simulator/control/program.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <stdexcept>

#include "harness/verdict/finding_list.h"

namespace lockstep::sim::control {
namespace {

Finding crash(const std::string& program, int signal) {
  const char* hint = signal == SIGSEGV ? "; using a device pointer on the host is one cause" : "";
  return {.kind = FindingKind::kCrash,
          .message = fmt::format("{} was killed by signal {} ({}){}", program, signal,
                                 strsignal(signal), hint)};
}

Finding timeout(const std::string& program, const Supervised& run, const Supervision& supervision) {
  return {.kind = FindingKind::kTimeout,
          .message =
              fmt::format("{} did not finish within {:g} s", program, supervision.timeout->count()),
          .remarks = {"still running, and stopped: " + run.stopped}};
}

std::vector<std::string> reasons_to_doubt(const Supervised& run, const Supervision& supervision) {
  std::set<std::string> reasons = run.journals.unchecked;
  reasons.insert(run.journals.gaps.begin(), run.journals.gaps.end());
  for (const std::string& program : run.journals.unfinished_programs()) {
    reasons.insert(program +
                   " did not exit normally, so its leaks and any work that it had left "
                   "queued were not checked");
  }
  if (run.ending == Ending::kInterrupted) reasons.insert("the run was interrupted");
  if (run.ending == Ending::kLost) {
    reasons.insert("the program's parent process was killed, so its end was not seen");
  }
  if (run.ending == Ending::kOutlived) {
    reasons.insert(fmt::format(
        "what outlived the program by {:g} s was stopped, and might yet have used CUDA: {}. Have "
        "the program wait for it or stop it, or start it outside lockstep",
        supervision.patience.count(), run.stopped));
  }
  // A runtime that we cannot replace is reported when it is used, so linking is not to blame here.
  if (reasons.empty() && run.ending == Ending::kComplete && run.journals.counters.api_calls == 0) {
    reasons.insert("no CUDA call was seen, so there was nothing to check");
  }
  return {reasons.begin(), reasons.end()};
}

}  // namespace

ProgramResult judge_run(const std::string& program, const Supervised& run,
                        const std::vector<Suppression>& suppressions,
                        const Supervision& supervision) {
  const Journals& journals = run.journals;
  const int status = run.status.value_or(0);
  ProgramResult result = {
      .exit_code = WEXITSTATUS(status),
      .unchecked = reasons_to_doubt(run, supervision),
      .stopped_by_simulator = !journals.unchecked.empty() && !journals.has_own_failure,
      .counters = journals.counters,
      .coverage = journals.coverage,
      .profile = journals.profile};
  std::vector<Finding> findings = journals.findings();
  if (WIFSIGNALED(status)) {
    result.signal = WTERMSIG(status);
    result.exit_code = 128 + result.signal;
    // Many programs abort on an error, and one that the simulator caused is not their fault.
    if (!result.stopped_by_simulator) findings.push_back(crash(program, result.signal));
  }
  for (Finding& finding : findings) finding.suppressed |= is_suppressed(finding, suppressions);
  // No suppression may pass a run that was cut short.
  if (run.ending == Ending::kTimedOut) {
    findings.push_back(timeout(program, run, supervision));
  }
  for (Finding& finding : fold_for_reading(std::move(findings))) {
    (finding.suppressed ? result.suppressed : result.findings).push_back(std::move(finding));
  }
  if (!journals.faults.empty() && result.unchecked.empty() &&
      std::ranges::none_of(result.findings, &Finding::is_error)) {
    result.unchecked.push_back("a suppressed finding stopped the device in " +
                               journals.faults.front() +
                               ", so the rest of it and all later work never ran");
  }
  for (const std::string& kernel : journals.kernels) {
    if (!result.counters.kernels.contains(kernel)) result.kernels_never_run.push_back(kernel);
  }
  return result;
}

ProgramResult run_program(const std::vector<std::string>& command, const Settings& settings,
                          const std::vector<Suppression>& suppressions,
                          const Supervision& supervision) {
  if (command.empty()) throw std::runtime_error("no program to run");
  validate(settings);
  return judge_run(command.front(),
                   supervise(command, settings, to_text(suppressions), supervision), suppressions,
                   supervision);
}

}  // namespace lockstep::sim::control
