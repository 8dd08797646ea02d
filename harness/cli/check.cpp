#include <fmt/core.h>

#include <set>
#include <utility>

#include "harness/cli/backend.h"
#include "harness/cli/cases.h"
#include "harness/cli/commands.h"
#include "harness/cli/failure.h"
#include "harness/cli/spelling.h"
#include "harness/report/wording.h"
#include "harness/runner/runner.h"

namespace lockstep::cli {
namespace {

constexpr uint64_t kMaxFailures = 10;
constexpr Seconds kMinimisingBudget{20};
constexpr Seconds kCheckpointInterval{60};

class Check {
 public:
  explicit Check(const Options& options)
      : options_(options),
        campaign_(chosen_properties(options), options.seed),
        case_limit_(options.time ? UINT64_MAX : options.cases.value_or(campaign_.default_cases())),
        next_index_(options.shard.index),
        judge_(options),
        session_(options, start()),
        pool_(worker_command(options), options.jobs) {}

  ExitCode run() {
    catch_interrupts();
    session_.print(fmt::format("lockstep {} --backend {}\n", session_.report().command,
                               name(options_.backend)));
    const bool complete = pool_.run(
        {.next_job = [&] { return next_job(); },
         .on_reply = [&](const Message& job, const Reply& reply) { take(job.number, reply); },
         .go_on = [&] { return go_on(); }});
    if (interrupted()) {
      for (const auto& [job, reply] : pool_.take_overtaking()) take(job.number, reply);
    } else if (!complete && !backend_missing_) {
      session_.report().unchecked.insert(
          fmt::format("the cases after the first {} that failed", kMaxFailures));
    }
    return wind_up(session_, pool_);
  }

 private:
  [[nodiscard]] report::Report start() const {
    report::Report blank = blank_report(options_, "check");
    for (const properties::Property* property : chosen_properties(options_)) {
      if (!options_.properties.empty()) blank.command += fmt::format(" {}", property->name);
      blank.subjects.push_back({.name = std::string(property->name)});
    }
    blank.command += fmt::format(" --seed {}", options_.seed);
    blank.command += options_.time ? fmt::format(" --time {:g}s", options_.time->count())
                                   : fmt::format(" --cases {}", case_limit_);
    blank.command += device_flag(options_);
    blank.seed = options_.seed;
    for (const std::string_view situation : runner::situations())
      blank.reached.emplace(situation, 0);
    return blank;
  }

  std::optional<Message> next_job() {
    const bool time_is_up = options_.time && session_.elapsed() >= *options_.time;
    if (next_index_ >= case_limit_ || time_is_up) return std::nullopt;
    return Message{.type = MessageType::kCase,
                   .number = std::exchange(next_index_, next_index_ + options_.shard.count)};
  }

  bool go_on() {
    if (session_.console().status_due()) session_.console().show_status(status());
    if (session_.elapsed() - last_checkpoint_ >= kCheckpointInterval) {
      last_checkpoint_ = session_.elapsed();
      session_.checkpoint();
    }
    return !interrupted() && !backend_missing_ && failures_ < kMaxFailures;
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

  void take(uint64_t index, const Reply& reply) {
    backend_missing_ = reply.message.type == MessageType::kNoBackend;
    report::Report result = judge_.judge(reply, std::string(campaign_.property(index).name));
    for (report::Finding& finding : result.findings) finding.case_index = index;
    if (result.first_failure() == nullptr) {
      if (!reply.output.empty()) session_.console().print(reply.output, stderr);
      session_.report().absorb(std::move(result));
    } else {
      take_failure({generate_case(campaign_, index, options_), std::move(result)});
    }
  }

  void take_failure(Failure failure) {
    ++failures_;
    save(failure, options_);
    const report::Finding first = *failure.result.first_failure();
    if (kinds_seen_.insert(first.kind).second) {
      session_.checkpoint(failure.result);
      session_.print(fmt::format("case {} failed after {}: {}\n\n", *first.case_index,
                                 report::duration(session_.elapsed().count()), first.kind));
      shrink(failure, kMinimisingBudget, judge_, session_, options_);
      session_.print(describe(failure.result));
    } else {
      session_.print(fmt::format("{}: failures/{}\n", report::headline(first),
                                 std::filesystem::path(first.trace).filename().string()));
    }
    session_.report().absorb(std::move(failure.result));
    session_.checkpoint();
  }

  const Options& options_;
  properties::Campaign campaign_;
  uint64_t case_limit_;
  uint64_t next_index_;
  Judge judge_;
  Session session_;
  Pool pool_;
  uint64_t failures_ = 0;
  std::set<std::string> kinds_seen_;
  bool backend_missing_ = false;
  Seconds last_checkpoint_{};
};

}  // namespace

ExitCode check(const Options& options) { return Check(options).run(); }

}  // namespace lockstep::cli
