// The report of one run, from its first line of output to its exit code.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <system_error>

#include "harness/cli/console.h"
#include "harness/cli/options.h"
#include "harness/report/folder.h"

namespace lockstep::cli {

class Session {
 public:
  // `start` names the run. The folder gets an undecided report at once, so that a run that is
  // killed or refused never leaves the pass of an earlier one behind. A full disk does not stop the
  // run, whose findings are still printed, but it cannot pass without its reports.
  Session(const Options& options, report::Report start, std::FILE* stream = stdout);

  // Writes the reports as they stand, marked as unfinished, with a result that is still in hand.
  void checkpoint(const report::Report& pending = {});
  // Writes the reports and prints the summary.
  ExitCode finish();

  void print(std::string_view text) { console_.print(text, stream_); }
  [[nodiscard]] Console& console() { return console_; }
  [[nodiscard]] report::Report& report() { return report_; }
  [[nodiscard]] Seconds elapsed() const { return Clock::now() - started_; }

 private:
  [[nodiscard]] report::Report unfinished(const report::Report& pending) const;
  void write_final_files();

  const Options& options_;
  std::FILE* stream_;
  Console console_;
  std::optional<report::Folder> folder_;
  report::Report report_;
  Clock::time_point started_ = Clock::now();
};

// A write past `ulimit -f` then fails as on a full disk.
void survive_file_size_limit();
bool is_lack_of_room(const std::system_error& error);

// A report with no results yet.
report::Report blank_report(const Options& options, std::string command);

}  // namespace lockstep::cli
