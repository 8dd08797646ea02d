#include "harness/cli/session.h"

#include <fmt/core.h>

#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "harness/report/formats.h"

namespace lockstep::cli {
namespace {

// A bad path is refused before a long run. `--coverage a.jsonl b.jsonl` must not cost a trace.
void check_coverage_path(const std::filesystem::path& file) {
  if (!std::ofstream(file, std::ios::app)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
  }
  if (!is_regular_file(file) || file_size(file) == 0) return;
  std::string start(3, ' ');
  std::ifstream(file).read(start.data(), std::ssize(start));
  if (start != "SF:" && start != "TN:") {
    throw std::invalid_argument(file.string() +
                                ": --coverage would overwrite this, and it is no lcov file");
  }
}

}  // namespace

Session::Session(const Options& options, report::Report start, std::FILE* stream)
    : options_(options), stream_(stream), report_(std::move(start)) {
  if (!options.out.empty()) std::filesystem::create_directories(options.out);
  checkpoint();
  if (!options.coverage.empty()) check_coverage_path(options.coverage);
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
