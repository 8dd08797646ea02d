#include "harness/cli/session.h"

#include <fmt/core.h>

#include <utility>

#include "harness/report/formats.h"

namespace lockstep::cli {

Session::Session(const Options& options, report::Report start, std::FILE* stream)
    : options_(options), stream_(stream), report_(std::move(start)) {
  if (!options.out.empty()) std::filesystem::create_directories(options.out);
  checkpoint();
  // A path that cannot be written is refused now, not after a long run.
  if (!options.coverage.empty()) report::write_file(options.coverage, "");
}

void Session::checkpoint(const report::Report& pending) const {
  if (options_.out.empty()) return;
  report::Report unfinished = report_;
  unfinished.absorb(pending);
  unfinished.seconds += elapsed().count();
  unfinished.unchecked.insert("the run did not finish");
  report::write_reports(options_.out, unfinished);
}

ExitCode Session::finish() {
  report_.seconds += elapsed().count();
  report_.counters.try_emplace("thread_instructions");
  if (!options_.out.empty()) report::write_reports(options_.out, report_);
  if (!options_.coverage.empty()) {
    report::write_file(options_.coverage, report::to_lcov(report_.coverage));
  }
  if (!options_.out.empty()) {
    print(fmt::format("report: {}\n", (options_.out / "report.html").string()));
  }
  print(report::to_summary(report_));
  if (report_.outcome() == report::Outcome::kPass) return ExitCode::kHeld;
  return report_.outcome() == report::Outcome::kFail ? ExitCode::kFinding : ExitCode::kUnchecked;
}

report::Report blank_report(const Options& options, std::string command) {
  return {.command = std::move(command),
          .lockstep_version = LOCKSTEP_VERSION,
          .backend = options.backend,
          .shard = options.shard};
}

}  // namespace lockstep::cli
