#include <fmt/core.h>

#include <utility>

#include "harness/cli/commands.h"
#include "harness/cli/judge.h"
#include "harness/cli/simulation.h"
#include "harness/report/formats.h"
#include "harness/report/wording.h"
#include "harness/simulator/control/program.h"

namespace lockstep::cli {
namespace {

report::Report to_report(sim::control::ProgramResult program) {
  const sim::control::Counters& counters = program.counters;
  report::Report result{.unchecked = {program.unchecked.begin(), program.unchecked.end()},
                        .counters = {{"api_calls", counters.api_calls},
                                     {"launches", counters.launches},
                                     {"thread_instructions", counters.thread_instructions}},
                        .coverage = std::move(program.coverage),
                        .profile = std::move(program.profile)};
  result.modelled = counters.modelled_launches != 0;
  result.findings = std::move(program.findings);
  result.findings.insert(result.findings.end(), program.suppressed.begin(),
                         program.suppressed.end());
  if (program.exit_code != 0 && !program.stopped_by_simulator) {
    result.program_failure = program.exit_code;
  }
  if (!program.kernels_never_run.empty()) {
    result.notes.insert(report::counted(program.kernels_never_run.size(), "kernel") +
                        " never ran, such as " + program.kernels_never_run.front());
  }
  return result;
}

}  // namespace

ExitCode simulate(const Options& options) {
  const std::vector<sim::control::Suppression> suppressed = suppressions(options);
  report::Report start = blank_report(options, "sim" + shell_words(simulation_flags(options)) +
                                                   " --" + shell_words(options.program));
  start.seed = options.seed;
  catch_interrupts();
  // Standard output belongs to the program.
  Session session(options, std::move(start), stderr);

  sim::control::Supervision supervision{
      .interrupted = interrupted,
      .announce = [&](const std::string& news) { session.print("lockstep: " + news + '\n'); }};
  if (options.timeout > Seconds(0)) supervision.timeout = options.timeout;
  sim::control::Settings settings = settings_of(options);
  settings.collect_coverage = !options.coverage.empty() || !options.out.empty();
  settings.collect_profile = options.profile;
  report::Report result =
      to_report(sim::control::run_program(options.program, settings, suppressed, supervision));
  result.count_as_case(options.program.front(), session.elapsed().count());
  for (const Finding& finding : result.findings) {
    if (!finding.suppressed) session.print(report::to_text(finding) + '\n');
  }
  // `absorb` would fold warnings that the simulator has told apart, such as leaks of two buffers.
  session.report().findings = std::exchange(result.findings, {});
  session.report().program_failure = result.program_failure;
  session.report().absorb(std::move(result));
  return session.finish();
}

}  // namespace lockstep::cli
