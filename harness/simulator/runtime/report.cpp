#include "harness/simulator/runtime/report.h"

#include <algorithm>
#include <cstdio>
#include <utility>

namespace lockstep::sim::runtime {

control::Finding Report::plain(size_t position) const {
  Finding finding = findings_.all()[position];
  const auto accesses = accesses_.find(position);
  const uint64_t count = std::exchange(finding.count, 1);
  // The description opens with the severity and the kind, which have fields of their own here.
  std::string text = describe(finding);
  text.erase(0, text.find(": " + finding.message) + 2);
  text.pop_back();
  return {
      .kind = std::string(name_of(finding.kind)),
      .is_error = finding.severity == Severity::kError,
      .message = std::move(text),
      .kernel = finding.kernel,
      .count = count,
      .accesses = accesses == accesses_.end() ? std::vector<control::Access>{} : accesses->second};
}

void Report::add_hazard(Finding finding, const control::Access& earlier,
                        const control::Access& later) {
  accesses_.try_emplace(findings_.add(std::move(finding)), std::vector{earlier, later});
}

void Report::add_unchecked(const std::string& what) {
  if (std::ranges::find(unchecked_, what) != unchecked_.end()) return;
  unchecked_.push_back(what);
  if (journal_) {
    journal_->unchecked(what);
  } else {
    std::fprintf(stderr, "lockstep simulator: undecided: %s\n", what.c_str());
  }
}

std::vector<control::Finding> Report::take_findings() {
  if (journal_) write_findings(0);
  std::vector<control::Finding> taken;
  while (taken.size() < findings_.all().size()) taken.push_back(plain(taken.size()));
  findings_.take();
  accesses_.clear();
  taken_ += taken.size();
  written_ = 0;
  return taken;
}

std::vector<std::string> Report::take_unchecked() { return std::exchange(unchecked_, {}); }

void Report::write_findings(size_t first) {
  for (written_ = first; written_ < findings_.all().size(); ++written_) {
    journal_->finding(taken_ + written_, plain(written_));
  }
}

void Report::flush() {
  if (journal_) return write_findings(0);
  for (const Finding& finding : findings_.take()) {
    std::fprintf(stderr, "lockstep simulator: %s", describe(finding).c_str());
  }
}

}  // namespace lockstep::sim::runtime
