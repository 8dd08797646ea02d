#include <fmt/core.h>

#include <set>
#include <utility>

#include "harness/cli/backend.h"
#include "harness/cli/cases.h"
#include "harness/cli/chosen_properties.h"
#include "harness/cli/commands.h"
#include "harness/cli/diagnosis.h"
#include "harness/cli/failure.h"
#include "harness/cli/spelling.h"
#include "harness/report/formats.h"
#include "harness/report/wording.h"
#include "harness/runner/runner.h"
#include "harness/variants/build_digest.h"
#include "properties/variants/cases.h"

namespace lockstep::cli {
namespace {

constexpr uint64_t kMaxFailures = 10;
// More, so that what a variant's failures have in common is no accident.
constexpr uint64_t kMaxVariantFailures = 20;
constexpr Seconds kMinimisingBudget{20};
constexpr Seconds kCheckpointInterval{60};

// A variant's promises take many cases to decide, so they say nothing of one.
report::Outcome outcome_of_case(const report::Report& result) {
  if (result.first_failure() != nullptr) return report::Outcome::kFail;
  return result.unchecked.empty() ? report::Outcome::kPass : report::Outcome::kUndecided;
}

class Check {
 public:
  explicit Check(const Options& options)
      : options_(options),
        campaign_(chosen_properties(options), options.seed),
        case_limit_(options.time ? UINT64_MAX : options.cases.value_or(default_cases())),
        next_index_(options.shard.index),
        judge_(options),
        session_(options, start()),
        pool_(worker_command(options), options.jobs),
        aside_(worker_command(options), 1) {}

  ExitCode run() {
    catch_interrupts();
    session_.print(fmt::format("lockstep {} --backend {}\n", session_.report().command,
                               name(options_.backend)));
    session_.report().variant_build = variant_build();
    if (tests_variant() && !variant_loads()) return wind_up(session_, pool_);
    const bool complete =
        pool_.run({.next_job = [&] { return next_job(); },
                   .on_reply = [&](const campaign::Message& job,
                                   const campaign::Reply& reply) { take(job.number, reply); },
                   .go_on = [&] { return go_on(); }});
    if (interrupted()) {
      for (const auto& [job, reply] : pool_.take_overtaking()) take(job.number, reply);
    } else if (!complete && !backend_missing_) {
      session_.report().unchecked.insert(
          fmt::format("the cases after the first {} that failed", failures_));
    }
    if (variant_build() != session_.report().variant_build) {
      session_.report().unchecked.insert("the variant was rebuilt during the run");
    }
    return wind_up(session_, pool_);
  }

 private:
  [[nodiscard]] bool tests_variant() const { return !options_.variant.empty(); }

  [[nodiscard]] std::string variant_build() const {
    return tests_variant() ? variants::build_digest(variant_file(options_)) : "";
  }

  [[nodiscard]] uint64_t default_cases() const {
    return tests_variant() ? properties::kDefaultVariantCases : campaign_.default_cases();
  }

  // A variant's code runs only in workers, so one of those must make its cases.
  static campaign::Reply ask_for_case(campaign::Pool& pool, uint64_t index) {
    return *pool.run_one({.type = campaign::MessageType::kGenerate, .number = index},
                         [] { return true; });
  }

  bool variant_loads() {
    campaign::Reply reply = ask_for_case(pool_, 0);
    if (reply.message.type == campaign::MessageType::kTrace) return true;
    if (reply.message.type == campaign::MessageType::kCrashed ||
        reply.message.type == campaign::MessageType::kHung) {
      reply.message.text =
          "while the variant was loaded and asked for its shapes, " + reply.message.text;
    }
    report::Report result = judge_.judge(reply, options_.variant);
    if (result.first_failure() != nullptr) session_.print(describe(result));
    session_.report().absorb(std::move(result));
    return false;
  }

  traces::Trace trace_of(uint64_t index) {
    if (tests_variant()) return traces::from_string(ask_for_case(aside_, index).message.text);
    traces::Trace trace = campaign_.trace(index);
    trace.header = with_chosen_device(trace.header, options_);
    return trace;
  }

  [[nodiscard]] report::Report start() const {
    report::Report blank = blank_report(options_, "check" + shell_words(running_flags(options_)));
    for (const properties::Property* property : chosen_properties(options_)) {
      if (tests_variant()) break;
      if (!options_.properties.empty()) blank.command += fmt::format(" {}", property->name);
      blank.subjects.push_back({.name = std::string(property->name)});
    }
    blank.command += fmt::format(" --seed {}", options_.seed);
    blank.command += options_.time ? fmt::format(" --time {:g}s", options_.time->count())
                                   : fmt::format(" --cases {}", case_limit_);
    if (!options_.has_python_variant()) blank.command += shell_words(device_flag(options_));
    if (!options_.model.empty()) blank.command += shell_words({"--model", options_.model});
    blank.seed = options_.seed;
    if (tests_variant()) return blank;
    for (const std::string_view situation : runner::situations())
      blank.reached.emplace(situation, 0);
    return blank;
  }

  std::optional<campaign::Message> next_job() {
    const bool time_is_up = options_.time && session_.elapsed() >= *options_.time;
    if (next_index_ >= case_limit_ || time_is_up) return std::nullopt;
    return campaign::Message{
        .type = campaign::MessageType::kCase,
        .number = std::exchange(next_index_, next_index_ + options_.shard.count)};
  }

  bool go_on() {
    if (session_.console().status_due()) session_.console().show_status(status());
    if (session_.elapsed() - last_checkpoint_ >= kCheckpointInterval) {
      last_checkpoint_ = session_.elapsed();
      session_.checkpoint();
    }
    const uint64_t most = options_.fail_fast ? 1
                          : tests_variant()  ? kMaxVariantFailures
                                             : kMaxFailures;
    return !interrupted() && !backend_missing_ && failures_ < most;
  }

  std::string status() {
    const uint64_t done = session_.report().cases();
    const std::string failed = failures_ > 0 ? fmt::format(", {} failed", failures_) : "";
    if (options_.time) {
      const Seconds left = std::max(*options_.time - session_.elapsed(), Seconds(0));
      return fmt::format("{}{}, {} left", report::counted(done, "case"), failed,
                         report::duration(left.count()));
    }
    const auto [index, count] = options_.shard;
    const uint64_t total = (case_limit_ + count - 1 - index) / count;
    return fmt::format("{} of {}{}{}", report::grouped(done), report::counted(total, "case"),
                       failed, time_left({done, total}, session_.elapsed()));
  }

  void take(uint64_t index, const campaign::Reply& reply) {
    backend_missing_ = reply.message.type == campaign::MessageType::kNoBackend;
    report::Report result = judge_.judge(
        reply, tests_variant() ? options_.variant : std::string(campaign_.property(index).name));
    for (Finding& finding : result.findings) finding.case_index = index;
    if (result.cases() > 0 && index < report::kCasesWithDigests) {
      result.case_digests[index].outcome = outcome_of_case(result);
    }
    if (result.first_failure() == nullptr) {
      if (!reply.output.empty()) session_.console().print(reply.output, stderr);
      session_.print(describe_new_hazards(result));
      session_.report().absorb(std::move(result));
    } else {
      take_failure({trace_of(index), std::move(result)});
    }
  }

  // A second bug may be of the same kind as the first, and a warning may be the diagnosis.
  std::string describe_new_hazards(const report::Report& result) {
    std::string text;
    for (const Finding& finding : result.findings) {
      const bool is_news = finding.is_error()
                               ? !finding.parties.empty() && !session_.report().has_hazard(finding)
                               : warnings_seen_.emplace(finding.kind, finding.kernel).second;
      if (tests_variant() && !finding.suppressed && is_news)
        text += report::to_text(finding) + '\n';
    }
    return text;
  }

  void take_failure(Failure failure) {
    ++failures_;
    save(failure, options_);
    const Finding first = *failure.result.first_failure();
    if (kinds_seen_.insert(first.kind).second) {
      session_.checkpoint(failure.result);
      session_.print(fmt::format("case {} failed after {}: {}\n\n", *first.case_index,
                                 report::duration(session_.elapsed().count()),
                                 name_of(first.kind)));
      shrink(failure, kMinimisingBudget, aside_, judge_, session_, options_);
      if (tests_variant()) diagnose(failure, aside_, judge_, options_);
      session_.print(describe(failure.result));
      describe_new_hazards(failure.result);  // So that its warnings count as seen.
    } else if (const std::string news = describe_new_hazards(failure.result); !news.empty()) {
      session_.print(news);
    } else {
      const std::string file = std::filesystem::path(first.trace).filename();
      session_.print(report::headline(first) + (file.empty() ? "" : ": failures/" + file) + '\n');
    }
    session_.report().absorb(std::move(failure.result));
    session_.checkpoint();
  }

  const Options& options_;
  properties::Campaign campaign_;
  uint64_t case_limit_;
  uint64_t next_index_;
  ReplyJudge judge_;
  Session session_;
  campaign::Pool pool_;
  campaign::Pool aside_;  // Works on a failure while the others run cases.
  uint64_t failures_ = 0;
  std::set<FindingKind> kinds_seen_;
  std::set<std::pair<FindingKind, std::string>> warnings_seen_;
  bool backend_missing_ = false;
  Seconds last_checkpoint_{};
};

}  // namespace

ExitCode check(const Options& options) { return Check(options).run(); }

}  // namespace lockstep::cli
