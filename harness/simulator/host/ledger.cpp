#include "harness/simulator/host/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

namespace lockstep::sim::host {

void Ledger::add_unchecked(const std::string& what) {
  if (std::ranges::find(unchecked_, what) != unchecked_.end()) return;
  unchecked_.push_back(what);
  if (journal_) journal_->unchecked(what);
}

void Ledger::revise(size_t number, Severity severity) {
  if (number < taken_) return;
  Finding& finding = findings_.at(number - taken_);
  if (std::exchange(finding.severity, severity) == severity) return;
  if (journal_) journal_->finding(number, finding);
}

bool Ledger::repeat(size_t number) {
  if (number >= taken_) findings_.repeat(number - taken_);
  return number >= taken_;
}

std::vector<Finding> Ledger::take_findings() {
  if (journal_) write_findings(0);
  taken_ += findings_.all().size();
  written_ = 0;
  return findings_.take();
}

std::vector<std::string> Ledger::take_unchecked() { return std::exchange(unchecked_, {}); }

void Ledger::open_journal(const std::string& run) {
  journal_ = std::make_unique<control::JournalWriter>(run, program_invocation_short_name);
}

void Ledger::write_findings(size_t first) {
  for (written_ = first; written_ < findings_.all().size(); ++written_) {
    findings_.at(written_).subject = test_;
    journal_->finding(taken_ + written_, findings_.all()[written_]);
  }
}

void Ledger::flush() {
  if (journal_) return write_findings(0);
  std::string text;
  for (const Finding& finding : findings_.take()) {
    text += fmt::format("lockstep simulator: {}: {}: {}\n", name_of(finding.severity),
                        name_of(finding.kind), describe(finding));
  }
  for (const std::string& what : take_unchecked()) {
    text += fmt::format("lockstep simulator: undecided: {}\n", what);
  }
  std::fputs(text.c_str(), stderr);
}

void Ledger::disown() {
  journal_.reset();
  findings_.take();
  unchecked_.clear();
  taken_ = written_ = 0;
}

}  // namespace lockstep::sim::host
