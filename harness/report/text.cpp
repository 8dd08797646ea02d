#include <fmt/format.h>

#include <algorithm>

#include "harness/report/formats.h"
#include "harness/report/profile.h"
#include "harness/report/promises.h"
#include "harness/report/wording.h"

namespace lockstep::report {
namespace {

std::string subject_table(const std::vector<Subject>& subjects) {
  size_t width = 0;
  for (const Subject& subject : subjects) width = std::max(width, subject.name.size());
  std::string text;
  for (const Subject& subject : subjects) {
    text += fmt::format("  {:<{}}  {:>12}  {:>11}", subject.name, width,
                        counted(subject.cases, "case"), duration(subject.seconds));
    if (subject.failed > 0) text += fmt::format("  {} failed", grouped(subject.failed));
    if (subject.undecided > 0) text += fmt::format("  {} undecided", grouped(subject.undecided));
    text += '\n';
  }
  return text;
}

std::string extent(const Report& report) {
  std::vector<std::string> parts;
  if (report.counters.contains("tokens") && report.counters.contains("requests")) {
    parts.push_back(fmt::format("judged {} of {}", counted(report.counters.at("tokens"), "token"),
                                counted(report.counters.at("requests"), "request")));
  }
  const auto compared = report.counters.find("compared_elements");
  if (compared != report.counters.end()) {
    parts.push_back("compared " + counted(compared->second, "element"));
  }
  // For a variant, a note says what was not reached.
  const Fraction reached = report.tests_variant() ? Fraction() : nonzero(report.reached);
  if (reached.whole > reached.part) {
    parts.push_back(fmt::format("reached {} of {} situations", reached.part, reached.whole));
  } else if (reached.part > 0) {
    parts.push_back("reached " + counted(reached.part, "situation"));
  }
  if (const Fraction run = lines_run(report.coverage); run.whole > 0) {
    parts.push_back(
        fmt::format("ran {:.1f}% of {}", run.percent(), counted(run.whole, "kernel line")));
  }
  return parts.empty() ? "" : fmt::format("{}\n", fmt::join(parts, ", "));
}

std::string finding_totals(const std::vector<Finding>& findings) {
  std::map<std::string_view, uint64_t> totals;
  for (const Finding& finding : findings) {
    if (finding.suppressed) {
      totals["suppressed finding"] += finding.count;
    } else {
      ++totals[name_of(finding.severity)];
    }
  }
  std::string text;
  for (const auto& [noun, count] : totals) text += ", " + counted(count, noun);
  return text;
}

}  // namespace

std::string to_text(const Finding& finding) {
  return printable(fmt::format("{}\n{}\n", headline(finding), describe(finding)));
}

std::string to_summary(const Report& report) {
  std::string text = report.profile.empty() ? "" : to_text(report.profile);
  if (report.subjects.size() > 1) text += subject_table(report.subjects);
  for (const auto& [promise, verdict, basis] : promise_verdicts(report)) {
    text += basis.empty() ? fmt::format("  {:<16} {}\n", promise, verdict)
                          : fmt::format("  {:<16} {:<12} {}\n", promise, verdict, basis);
  }
  if (const std::string traits = common_traits(report); !traits.empty()) text += traits + '\n';
  text += extent(report);
  for (const std::string& caveat : caveats(report)) text += fmt::format("note: {}\n", caveat);
  std::set<std::string_view> excuses;
  for (const Finding& finding : report.findings) {
    if (finding.excuse.empty() || !excuses.insert(finding.excuse).second) continue;
    text += fmt::format("note: this {} is suppressed: {}\n", name_of(finding.kind), finding.excuse);
  }
  for (const std::string& gap : gaps(report)) text += fmt::format("not checked: {}\n", gap);
  if (report.program_failure) {
    text += fmt::format("the program failed with exit code {}\n", *report.program_failure);
  }
  text += fmt::format("{}: {} in {}{}", headline(report), counted(report.cases(), "case"),
                      duration(report.seconds), finding_totals(report.findings));
  if (report.digest != 0) text += fmt::format(", digest {:016x}", report.digest);
  return printable(text + '\n');
}

}  // namespace lockstep::report
