#include <fmt/core.h>

#include <set>

#include "harness/qualify/json.h"
#include "harness/qualify/qualify.h"
#include "harness/qualify/stage_report.h"
#include "harness/report/wording.h"

namespace lockstep::qualify {
namespace {

// A worker that stops making progress is killed long before this.
constexpr std::chrono::hours kStageTime{1};

class Comparer {
 public:
  Comparer(const Crew& crew, const Recording& recording, const std::filesystem::path& folder)
      : crew_(crew), recording_(recording), folder_(absolute(folder)) {}

  report::Report run(const Stage& stage) {
    StageReport report(stage.name);
    std::vector<Job> jobs;
    for (const Probe& probe : stage.probes(recording_.card)) plan(stage, probe, jobs, report);
    const bool compares_some = !jobs.empty();
    run_jobs(crew_, std::move(jobs), Clock::now() + kStageTime,
             [&](const Job& job, const JobResult& result) {
               const Comparison comparison =
                   result.json.empty() ? Comparison{.unchecked = {result.lost}}
                                       : comparison_from(traces::Json::parse(result.json));
               if (!comparison.unchecked.empty()) crew_.print(report::printable(result.output));
               crew_.print(report.add(job.answer.probe, comparison, result.elapsed));
             });
    report::Report result = report.finish();
    if (compares_some && !stage.not_compared.empty() && !recording_.card.is_rehearsal) {
      result.notes.insert(fmt::format("{}: not compared are {}", stage.name, stage.not_compared));
    }
    return result;
  }

  // Once every stage has run.
  [[nodiscard]] std::optional<std::string> left_over() const {
    for (const auto& [key, answer] : recording_.answers) {
      if (known_.contains(&answer)) continue;
      return fmt::format("this build cannot repeat {} of the recording, such as {}, {}",
                         report::counted(recording_.answers.size() - known_.size(), "probe"),
                         answer.stage, answer.probe);
    }
    return std::nullopt;
  }

 private:
  const Answer* answer_to(const Stage& stage, const Probe& probe) {
    const auto found = recording_.answers.find({std::string(stage.name), probe.name});
    if (found == recording_.answers.end()) return nullptr;
    known_.insert(&found->second);
    return &found->second;
  }

  void plan(const Stage& stage, const Probe& probe, std::vector<Job>& jobs, StageReport& report) {
    const Answer* answer = answer_to(stage, probe);
    if (answer == nullptr) {
      report.add(probe.name, {.unchecked = {"it is not in the recording"}});
    } else if (answer->lost.empty()) {
      jobs.push_back(
          {.task = Task::kCompare, .card = recording_.card, .answer = *answer, .folder = folder_});
    } else if (const std::vector<Probe> parts = parts_of(probe);
               !parts.empty() && answer_to(stage, parts.front()) != nullptr) {
      for (const Probe& part : parts) plan(stage, part, jobs, report);
    } else {
      report.add(probe.name, {.unchecked = {"it was not recorded, as " + answer->lost}});
    }
  }

  const Crew& crew_;
  const Recording& recording_;
  std::filesystem::path folder_;
  std::set<const Answer*> known_;
};

void say_what_was_recorded(const Card& card, report::Report& whole) {
  if (card.is_rehearsal) {
    whole.notes.insert(
        "this is a rehearsal, recorded on the simulator: it says nothing of any card");
    whole.devices.insert("simulated " + std::string(spec_of(settings_like(card).model).title));
    return;
  }
  whole.devices.insert(card.name);
  whole.notes.insert("the recording is of a card: " + card.name);
  if (card.is_scaled_down) whole.unchecked.insert("the recording took only a rehearsal's cases");
  if (!model_of(card)) {
    whole.unchecked.insert(fmt::format(
        "the simulator has no card of compute capability {}.{}, so its {} stood in",
        card.architecture / 10, card.architecture % 10, spec_of(settings_like(card).model).name));
  }
}

}  // namespace

report::Report compare(const Crew& crew, const Recording& recording,
                       const std::filesystem::path& folder, std::span<const Stage> chosen) {
  report::Report whole;
  say_what_was_recorded(recording.card, whole);
  if (!recording.flaw.empty()) whole.unchecked.insert(recording.flaw);
  Comparer comparer(crew, recording, folder);
  for (const Stage& stage : chosen) whole.absorb(comparer.run(stage));
  if (const auto sentence = comparer.left_over()) whole.unchecked.insert(*sentence);
  return whole;
}

}  // namespace lockstep::qualify
