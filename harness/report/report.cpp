#include "harness/report/report.h"

#include <algorithm>
#include <utility>

#include "harness/report/promises.h"
#include "harness/verdict/finding_list.h"

namespace lockstep::report {
namespace {

// A long campaign could otherwise keep a sentence for each of its cases.
constexpr size_t kMaxUnchecked = 100;

template <typename Key>
void add_counts(std::map<Key, uint64_t>& total, const std::map<Key, uint64_t>& more) {
  for (const auto& [key, count] : more) total[key] += count;
}

void add_subject(std::vector<Subject>& subjects, const Subject& more) {
  const auto known = std::ranges::find(subjects, more.name, &Subject::name);
  if (known == subjects.end()) {
    subjects.push_back(more);
    return;
  }
  known->cases += more.cases;
  known->failed += more.failed;
  known->undecided += more.undecided;
  known->seconds += more.seconds;
}

void add_evidence(variants::Evidence& total, const variants::Evidence& more) {
  for (const auto& [promise, tally] : more.promises) {
    variants::Tally& sum = total.promises[promise];
    sum = {sum.held + tally.held, sum.broken + tally.broken, sum.elements + tally.elements,
           std::max(sum.elements_needed, tally.elements_needed)};
  }
  add_traits(total.traits, more.traits);
  add_traits(total.tried, more.tried);
  total.accepted.insert(more.accepted.begin(), more.accepted.end());
}

void add_finding(std::vector<Finding>& findings, Finding finding) {
  const auto repeated = std::ranges::find_if(findings, [&](const Finding& known) {
    return !finding.fails() && known.severity == finding.severity &&
           known.suppressed == finding.suppressed && known.kind == finding.kind &&
           known.kernel == finding.kernel;
  });
  if (repeated == findings.end()) {
    findings.push_back(std::move(finding));
  } else {
    repeated->count += finding.count;
  }
}

bool is_same_hazard(const Finding& known, const Finding& finding) {
  return known.kind == finding.kind && known.severity == finding.severity &&
         fold_for_reading({known, finding}).size() == 1;
}

// The first of a hazard stays, since its trace is the one that was minimised.
void add_hazard(std::vector<Finding>& findings, Finding finding) {
  const auto known = std::ranges::find_if(
      findings, [&](const Finding& other) { return is_same_hazard(other, finding); });
  if (known == findings.end()) {
    findings.push_back(std::move(finding));
  } else {
    *known = fold_for_reading({*known, std::move(finding)}).front();
  }
}

}  // namespace

uint64_t Report::cases() const {
  uint64_t total = 0;
  for (const Subject& subject : subjects) total += subject.cases;
  return total;
}

const Finding* Report::first_failure() const {
  const auto found = std::ranges::find_if(findings, &Finding::fails);
  return found == findings.end() ? nullptr : &*found;
}

bool Report::has_hazard(const Finding& finding) const {
  return std::ranges::any_of(findings,
                             [&](const Finding& known) { return is_same_hazard(known, finding); });
}

Outcome Report::outcome() const {
  if (first_failure() != nullptr || program_failure) return Outcome::kFail;
  const bool undecided =
      std::ranges::count(promise_verdicts(*this), "undecided", &PromiseVerdict::verdict) > 0 ||
      !accepted_but_unreached(*this).empty();
  return unchecked.empty() && cases() > 0 && !undecided ? Outcome::kPass : Outcome::kUndecided;
}

void Report::absorb(Report other) {
  digest += other.digest;
  case_digests.merge(other.case_digests);
  modelled = modelled || other.modelled;
  for (const Subject& subject : other.subjects) add_subject(subjects, subject);
  for (Finding& finding : other.findings) {
    // An error with neither of these says as much about its trace as about the kernel.
    const bool folds_by_cause =
        other.tests_variant() && !(finding.parties.empty() && finding.cause.empty());
    (folds_by_cause ? add_hazard : add_finding)(findings, std::move(finding));
  }
  if (unchecked.size() < kMaxUnchecked) unchecked.merge(other.unchecked);
  notes.merge(other.notes);
  devices.merge(other.devices);
  add_counts(counters, other.counters);
  add_counts(reached, other.reached);
  add_evidence(variant, other.variant);
  add_profile(profile, other.profile);
  for (const auto& [file, lines] : other.coverage) add_counts(coverage[file], lines);
}

void Report::count_as_case(const std::string& subject, double case_seconds) {
  subjects = {{.name = subject, .cases = 1, .seconds = case_seconds}};
  subjects[0].failed = outcome() == Outcome::kFail ? 1 : 0;
  subjects[0].undecided = outcome() == Outcome::kUndecided ? 1 : 0;
  for (Finding& finding : findings) {
    if (finding.subject.empty()) finding.subject = subject;
  }
}

Report from_verdict(Verdict verdict) {
  Report report{.digest = verdict.digest,
                .modelled = verdict.modelled,
                .unchecked = {verdict.unchecked.begin(), verdict.unchecked.end()},
                .notes = {verdict.notes.begin(), verdict.notes.end()},
                .counters = {{"compared_elements", verdict.compared_elements},
                             {"thread_instructions", verdict.thread_instructions}},
                .reached = std::move(verdict.reached)};
  if (!verdict.device.empty()) report.devices.insert(verdict.device);
  report.findings = std::move(verdict.findings);
  if (!report.findings.empty()) {
    report.findings.front().frames = std::move(verdict.frames);
    report.findings.front().difference = std::move(verdict.difference);
  }
  return report;
}

std::string_view name(Backend backend) {
  if (backend == Backend::kServer) return "server";
  return backend == Backend::kGpu ? "gpu" : "sim";
}

std::string_view name(Outcome outcome) {
  if (outcome == Outcome::kPass) return "pass";
  return outcome == Outcome::kFail ? "fail" : "undecided";
}

}  // namespace lockstep::report
