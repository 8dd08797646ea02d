#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "harness/simulator/control/journal.h"
#include "harness/verdict/finding_list.h"

namespace lockstep::sim::host {

class Profiling;

// What the process has found or left unchecked, and who gets to hear of it.
class Ledger {
 public:
  // Set while a profile is wanted.
  std::shared_ptr<Profiling> profiling;

  FindingList& findings() { return findings_; }
  // Gives a number by which the finding's severity can be changed, until it is taken.
  size_t add_revisable(Finding finding) { return taken_ + findings_.add(std::move(finding)); }
  void revise(size_t number, Severity severity);
  // Counts one more of it. False if it has been taken.
  bool repeat(size_t number);
  void add_unchecked(const std::string& what);
  [[nodiscard]] bool has_unchecked() const { return !unchecked_.empty(); }

  std::vector<Finding> take_findings();
  std::vector<std::string> take_unchecked();

  // Findings are of this test until another is named.
  void set_test(std::string name) { test_ = std::move(name); }

  // Under `lockstep sim`, everything is also written down at once, to survive a crash.
  void open_journal(const std::string& run);
  [[nodiscard]] bool has_journal() const { return journal_ != nullptr; }
  [[nodiscard]] control::JournalWriter& journal() { return *journal_; }
  void write_new_findings() {
    if (journal_ && written_ != findings_.all().size()) write_findings(written_);
  }
  // At exit: the final counts go to the journal. With no journal, what is left goes to stderr.
  void flush();
  // In a forked child: the journal and all that is in it are the parent's.
  void disown();

 private:
  void write_findings(size_t first);

  FindingList findings_;
  std::vector<std::string> unchecked_;
  std::unique_ptr<control::JournalWriter> journal_;
  std::string test_;
  size_t taken_ = 0;
  size_t written_ = 0;
};

}  // namespace lockstep::sim::host
