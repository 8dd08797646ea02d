#include "harness/qualify/stage_report.h"

#include <fmt/core.h>

#include "harness/report/formats.h"
#include "harness/report/wording.h"

namespace lockstep::qualify {

std::string StageReport::add(const std::string& probe, const Comparison& comparison,
                             Seconds elapsed) {
  ++subject_.cases;
  subject_.seconds += elapsed.count();
  if (!comparison.differences.empty()) {
    ++subject_.failed;
  } else if (!comparison.unchecked.empty()) {
    ++subject_.undecided;
  }
  for (const std::string& gap : comparison.unchecked) probes_by_gap_[gap].push_back(probe);
  for (const auto& [remark, count] : comparison.remarks) remarks_[remark] += count;
  std::string text;
  for (const std::string& difference : comparison.differences) {
    findings_.push_back({.kind = FindingKind::kMismatch,
                         .message = fmt::format("{}: {}", probe, difference),
                         .subject = subject_.name});
    text += report::to_text(findings_.back()) + '\n';
  }
  return text;
}

report::Report StageReport::finish() const {
  // A report keeps only so many sentences, and every stage must get its say.
  constexpr size_t kMostGaps = 8;
  report::Report result{.subjects = {subject_}, .findings = findings_};
  for (const auto& [gap, probes] : probes_by_gap_) {
    if (result.unchecked.size() == kMostGaps) {
      result.unchecked.insert(
          fmt::format("{}: {} more gaps", subject_.name, probes_by_gap_.size() - kMostGaps));
      break;
    }
    const std::string others =
        probes.size() == 1 ? "" : " and " + report::counted(probes.size() - 1, "other");
    result.unchecked.insert(fmt::format("{}, {}{}: {}", subject_.name, probes[0], others, gap));
  }
  for (const auto& [remark, count] : remarks_) {
    result.notes.insert(fmt::format("{}: {} ({})", subject_.name, remark, report::grouped(count)));
  }
  return result;
}

}  // namespace lockstep::qualify
