#include "harness/cli/session.h"

#include <fmt/core.h>

#include <cerrno>
#include <csignal>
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

// Children do not inherit a handler.
void survive_file_size_limit() {
  std::signal(SIGXFSZ, [](int) {});
}

bool is_lack_of_room(const std::system_error& error) {
  const int code = error.code().value();
  return code == ENOSPC || code == EDQUOT || code == EFBIG;
}

Session::Session(const Options& options, report::Report start, std::FILE* stream)
    : options_(options), stream_(stream), report_(std::move(start)) {
  survive_file_size_limit();
  if (!options.out.empty()) {
    folder_.emplace(options.out);
    try {
      folder_->write(unfinished({}));
    } catch (const std::system_error& error) {
      if (!is_lack_of_room(error)) throw;
      console_.print(fmt::format("lockstep: {}\n", error.what()), stderr);
    }
  }
  if (!options.coverage.empty()) check_coverage_path(options.coverage);
}

report::Report Session::unfinished(const report::Report& pending) const {
  report::Report so_far = report_;
  so_far.absorb(pending);
  so_far.seconds += elapsed().count();
  so_far.unchecked.insert("the run did not finish");
  return so_far;
}

void Session::checkpoint(const report::Report& pending) {
  try {
    if (folder_) folder_->write(unfinished(pending));
  } catch (const std::system_error& error) {
    console_.print(fmt::format("lockstep: {}\n", error.what()), stderr);
  }
}

void Session::write_final_files() {
  try {
    if (!options_.coverage.empty()) {
      report::write_file(options_.coverage, report::to_lcov(report_.coverage));
    }
  } catch (const std::system_error& error) {
    report_.unchecked.insert(error.what());
  }
  if (!folder_) return;
  try {
    folder_->write(report_);
    print(fmt::format("report: {}\n", (options_.out / "report.html").string()));
  } catch (const std::system_error& error) {
    // One of the files may already hold the pass, which no longer stands.
    if (report_.outcome() == report::Outcome::kPass) folder_->discard_reports();
    report_.unchecked.insert(error.what());
  }
}

ExitCode Session::finish() {
  report_.seconds += elapsed().count();
  report_.counters.try_emplace("thread_instructions");
  write_final_files();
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
