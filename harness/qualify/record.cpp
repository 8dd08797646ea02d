#include <fmt/core.h>

#include <algorithm>

#include "harness/qualify/json.h"
#include "harness/qualify/qualify.h"
#include "harness/qualify/stage_report.h"
#include "harness/report/wording.h"

namespace lockstep::qualify {
namespace {

// The simulator may share its cores with a whole test suite.
constexpr int kRehearsalSlowness = 30;

class Recorder {
 public:
  Recorder(const Card& card, const std::filesystem::path& folder)
      : card_(card), folder_(absolute(folder)), writer_(folder, card) {}

  report::Report run(const Stage& stage, const Crew& crew, Clock::time_point deadline) {
    StageReport report(stage.name);
    std::vector<Probe> probes = stage.probes(card_);
    while (!probes.empty()) {
      std::vector<Probe> retries;
      const auto take = [&](const Job& job, const JobResult& result) {
        const Comparison verdict = write_down(job, result, crew);
        std::vector<Probe> parts;
        if (!verdict.unchecked.empty() && Clock::now() < deadline && !crew.interrupted()) {
          parts = parts_of(*std::ranges::find(probes, job.answer.probe, &Probe::name));
        }
        retries.insert(retries.end(), parts.begin(), parts.end());
        if (parts.empty()) crew.print(report.add(job.answer.probe, verdict, result.elapsed));
      };
      run_jobs(crew, jobs_for(stage, probes), deadline, take);
      probes = std::move(retries);
    }
    return report.finish();
  }

  void finish() { writer_.finish(); }

 private:
  [[nodiscard]] std::vector<Job> jobs_for(const Stage& stage,
                                          const std::vector<Probe>& probes) const {
    std::vector<Job> jobs;
    jobs.reserve(probes.size());
    for (const Probe& probe : probes) {
      jobs.push_back(
          {.card = card_, .answer = {std::string(stage.name), probe.name}, .folder = folder_});
    }
    return jobs;
  }

  // Gives what can be said of the answer with no simulator.
  Comparison write_down(const Job& job, const JobResult& result, const Crew& crew) {
    const Answer answer = result.json.empty()
                              ? Answer{job.answer.stage, job.answer.probe, {}, result.lost}
                              : answer_from(traces::Json::parse(result.json));
    writer_.add(answer);
    if (answer.lost.empty() && answer.observation.failure.empty()) return {};
    crew.print(report::printable(result.output));
    if (!answer.lost.empty()) return {.unchecked = {answer.lost}};
    return {.differences = {answer.observation.failure}};
  }

  const Card& card_;
  std::filesystem::path folder_;
  RecordingWriter writer_;
};

}  // namespace

report::Report record(const Crew& crew, const Card& card, const std::filesystem::path& folder,
                      std::span<const Stage> chosen) {
  Recorder recorder(card, folder);
  report::Report whole;
  Clock::time_point deadline = Clock::now();
  for (const Stage& stage : chosen) {
    const Clock::time_point start = Clock::now();
    deadline += std::chrono::duration_cast<Clock::duration>(
        stage.allowance * (card.is_rehearsal ? kRehearsalSlowness : 1));
    Crew own = crew;
    own.size = card.takes_one_process ? 1 : std::min(crew.size, stage.processes);
    report::Report part = recorder.run(stage, own, deadline);
    const report::Subject& tally = part.subjects.front();
    crew.print(fmt::format("  {:<15} {:>4} of {:<11} {:>11}\n", stage.name,
                           tally.cases - tally.undecided, report::counted(tally.cases, "probe"),
                           report::duration(Seconds(Clock::now() - start).count())));
    whole.absorb(std::move(part));
  }
  recorder.finish();
  return whole;
}

}  // namespace lockstep::qualify
