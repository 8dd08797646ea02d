#include "harness/qualify/qualify.h"

#include <fmt/core.h>

#include "harness/cli/backend.h"
#include "harness/cli/commands.h"
#include "harness/cli/session.h"
#include "harness/report/wording.h"
#include "harness/verdict/shell_words.h"

namespace lockstep::cli {
namespace {

qualify::Crew crew_for(const Options& options, Console& console) {
  return {.command = worker_command(options),
          .size = options.jobs,
          .interrupted = interrupted,
          .print = [&console](const std::string& text) { console.print(text); }};
}

ExitCode compare_recording(const Options& options) {
  Session session(options,
                  blank_report(options, "qualify" + shell_words({"--compare", options.compare})));
  const qualify::Recording recording = qualify::read_recording(options.compare);
  session.print(fmt::format("lockstep {}\n", session.report().command));
  session.report().absorb(
      qualify::compare(crew_for(options, session.console()), recording, options.compare));
  return session.finish();
}

// A recording is no verdict, so it gets no report, which would also hold paths.
ExitCode make_recording(const Options& options) {
  qualify::require_room_for_recording(options.out);
  survive_file_size_limit();
  Console console;
  const qualify::Crew crew = crew_for(options, console);
  const Clock::time_point start = Clock::now();
  qualify::Card card;
  report::Report result;
  try {
    card = qualify::identify_card(crew);
    console.print(
        card.is_rehearsal
            ? "rehearsing on the simulator, with fewer cases; this says nothing of any card\n"
            : report::printable(fmt::format("recording {}\n", card.name)));
    result = qualify::record(crew, card, options.out);
  } catch (const qualify::Unobserved& error) {
    console.print(fmt::format("not checked: {}\nUNDECIDED: nothing was recorded\n", error.what()));
    return ExitCode::kUnchecked;
  } catch (const std::system_error& error) {
    if (!is_lack_of_room(error)) throw;
    console.print(
        fmt::format("not checked: {}\nUNDECIDED: the recording is cut off\n", error.what()));
    return ExitCode::kUnchecked;
  }
  for (const std::string& gap : result.unchecked) console.print("not recorded: " + gap + '\n');
  const report::Outcome outcome = result.outcome();
  console.print(fmt::format("{}: {} in {}. Now compare it with the simulator:\n  {}{}\n",
                            outcome == report::Outcome::kPass   ? "RECORDED"
                            : outcome == report::Outcome::kFail ? "FAIL"
                                                                : "UNDECIDED",
                            card.is_rehearsal ? "a rehearsal" : "a card",
                            report::duration(Seconds(Clock::now() - start).count()),
                            options.words[0], shell_words({"qualify", "--compare", options.out})));
  if (outcome == report::Outcome::kPass) return ExitCode::kHeld;
  return outcome == report::Outcome::kFail ? ExitCode::kFinding : ExitCode::kUnchecked;
}

}  // namespace

ExitCode qualify_card(const Options& options) {
  if (options.is_profiled) {
    qualify::run_counted_kernels();
    return ExitCode::kHeld;
  }
  catch_interrupts();
  return options.compare.empty() ? make_recording(options) : compare_recording(options);
}

ExitCode serve_qualifying(const Options& options) {
  Options simulated = options;
  simulated.backend = report::Backend::kSimulator;
  simulated.words = {options.words[0], "qualify", "--backend", "sim"};
  qualify::serve_probes(backend_problem(options.backend), worker_command(simulated));
  return ExitCode::kHeld;
}

}  // namespace lockstep::cli
