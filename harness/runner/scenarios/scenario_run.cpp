#include "harness/runner/scenarios/scenario_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "device/engine/engine.h"
#include "device/engine/memory_report.h"
#include "harness/recorder/recorder.h"
#include "harness/runner/pool_image.h"
#include "harness/runner/scenarios/expected_logits.h"
#include "harness/runner/scenarios/scenario_check.h"
#include "harness/runner/scenarios/scenario_faults.h"
#include "traces/recipes.h"

namespace lockstep::runner {
namespace {

using traces::RequestId;

device::PageOrder page_order(const traces::Header& header) {
  const uint64_t seed = header.seeds.page_order;
  return seed == 0 ? device::ascending_page_order()
                   : device::shuffled_page_order(header.scenario->engine.pages, seed);
}

// Fills the pool with junk, and keeps a copy.
PoolImage poison(const device::Engine& engine, const traces::Header& header, const Backend& backend,
                 const device::Stream& stream) {
  const device::PoolShape& shape = engine.pool().shape;
  const device::PageOrder order = page_order(header);
  constexpr int32_t kPagesWatchedInHugePool = 64;
  std::vector<int32_t> first_used(std::min(shape.pages - 1, kPagesWatchedInHugePool));
  for (int32_t n = 0; n < std::ssize(first_used); ++n) first_used[n] = order(n);
  // Sometimes the pool is left unwritten instead, so that the simulator reports any read of it.
  const bool unwritten = backend.simulator != nullptr && backend.junk_seed % 4 == 3;
  PoolImage image(engine.pool(),
                  unwritten ? std::vector{device::kNoPage} : pages_to_watch(shape, first_used),
                  backend.junk_seed);
  image.upload(stream);
  return image;
}

class ScenarioRun {
 public:
  ScenarioRun(const traces::Header& header, const model::Weights& weights, const Backend& backend,
              RecordingCheck* recording, device::Observer* recorder, const RunOptions& options,
              Judge& judge)
      : header_(header),
        scenario_(*header.scenario),
        settings_(recorder::engine_settings(scenario_.engine)),
        options_(options),
        judge_(judge),
        recording_(recording),
        check_(scenario_, {scenario_.model, weights, backend.arithmetic}, judge, recording,
               recorder),
        plan_(plan_memory(backend)),
        fault_(backend, header.seeds.schedule, judge),
        engine_(fault_.persist([&] { return make_engine(weights, backend); })),
        pool_(fault_.persist([&] { return poison(engine_, header, backend, stream_); })) {
    expect_planned_memory(backend);
  }

  // After a difference, a recorded trace goes on until its recording has taken a side.
  [[nodiscard]] bool stopped() const {
    return gave_up_ || (judge_.failed() && (recording_ == nullptr || recording_->has_spoken()));
  }

  void operator()(const traces::Admit& admit) {
    if (used_ids_.contains(admit.request)) return;
    std::vector<int32_t> prompt = traces::expand(admit.prompt, scenario_.model.vocabulary);
    if (const auto reason = why_never_fits(std::ssize(prompt), admit.max_output)) {
      throw Unservable(fmt::format("request {} can never run: {}", admit.request, *reason));
    }
    // A file may bring requests faster than they finish. A recording holds its own steps.
    const int64_t most_present = 2 * int64_t{settings_.lanes} + 64;
    while (header_.recorded_on.empty() && check_.present_count() >= most_present && step()) {
    }
    used_ids_.insert(admit.request);
    entropy_ = admit.entropy;
    expect("admit", admit.request,
           engine_.admit(admit.request, prompt, admit.max_output, admit.sampling));
    check_.admit(admit, std::move(prompt));
  }

  void operator()(const traces::Fork& fork) {
    const std::optional<int32_t> length = check_.length(fork.request);
    if (!length || used_ids_.contains(fork.child) || why_never_fits(*length, fork.max_output))
      return;
    used_ids_.insert(fork.child);
    entropy_ = fork.entropy;
    check_.fork(fork);
    const std::optional<int32_t> forked = fault_.persist(
        [&] { return engine_.fork(fork.request, fork.child, fork.max_output, fork.sampling); });
    expect("fork", fork.request, forked == length);
  }

  void operator()(const traces::Update& update) {
    const bool present = check_.length(update.request).has_value();
    if (present) check_.update(update);
    expect("update", update.request,
           engine_.update(update.request, update.sampling).has_value() == present);
  }

  void operator()(const traces::Draft& draft) {
    if (settings_.max_drafts == 0) return judge_.note("drafts were ignored, since max_drafts is 0");
    if (!check_.length(draft.request)) return;
    expect("take drafts for", draft.request, engine_.draft(draft.request, check_.guesses(draft)));
  }

  void operator()(const traces::Retire& retire) {
    const bool present = check_.length(retire.request).has_value();
    if (present) check_.retire(retire.request);
    const bool known = engine_.length(retire.request).has_value();
    fault_.persist([&] { engine_.retire(retire.request); });
    expect("retire", retire.request, known == present && !engine_.length(retire.request));
  }

  void operator()(const traces::Step& steps) {
    for (int32_t count = 0; count < steps.count && step(); ++count) {
    }
  }

  void operator()(const traces::Remap& remap) {
    engine_.remap(remap.request, remap.slot % settings_.lanes);
  }

  void operator()(const traces::Preempt& preempt) {
    using device::Preemption;
    const Preemption how = preempt.offload ? Preemption::kOffload : Preemption::kRecompute;
    fault_.persist([&] { engine_.preempt(preempt.request, how); });
  }

  void operator()(const traces::Recorded& recorded) {
    if (recording_ != nullptr) recording_->on_recorded(recorded);
    undeclared_digests_ = undeclared_digests_ || header_.recorded_on.empty();
  }

  void operator()(const traces::Expected& expected) {
    check_expected(expected, check_.model(), judge_);
  }

  void operator()(const traces::Resume& resume) { engine_.resume(resume.request); }
  void operator()(const traces::Compact& /*compact*/) { engine_.compact(); }
  void operator()(const traces::WarmUp& /*warm_up*/) {
    fault_.persist([&] { engine_.warm_up(); });
  }
  void operator()(const traces::Evict& /*evict*/) { engine_.evict(); }
  void operator()(const traces::UseGraphs& graphs) { engine_.use_graphs(graphs.on); }
  void operator()(const auto& /*call*/) { throw Unservable("a scenario cannot hold a call"); }

  void finish() {
    if (undeclared_digests_) judge_.leave_unchecked(kUndeclaredDigests);
    audit();
    for (const RequestId request : engine_.preempted()) engine_.resume(request);
    while (step()) {
    }
    fault_.persist([&] { engine_.flush(); });
    fault_.finish();
    if (judge_.failed()) return;
    check_.finish();
    audit();

    const std::vector<device::PageId> used = engine_.pages_handed_out();
    pool_.expect_untouched(pool_.download(stream_), used, judge_);
    const int64_t page_elements =
        int64_t{settings_.page_size} * kv_width(scenario_.model.attention);
    judge_.reach(Situation::kScenarioPastWrap,
                 !used.empty() && std::ranges::max(used) * page_elements >= int64_t{1} << 32);
    for (const auto& [situation, count] : engine_.counters()) judge_.reach(situation, count);
    if (options_.sum_up_outputs) sum_up_outputs();
  }

  // A fault in the books is named as soon as it is made, since what it leads to can look like
  // anything. The more pages there are to count, the more operations share an audit.
  void audit_if_due() {
    constexpr size_t kPagesForEachOperation = 256;
    if (++unaudited_operations_ * kPagesForEachOperation >= audited_pages_) audit();
  }

 private:
  device::Engine make_engine(const model::Weights& weights, const Backend& backend) {
    return {scenario_.model,
            weights,
            backend.arithmetic.profile,
            settings_,
            backend.devices,
            {.page_order = page_order(header_),
             .entropy = [this] { return entropy_; },
             .observer = &check_,
             .multiprocessors = backend.info.multiprocessors}};
  }

  [[nodiscard]] device::MemoryReport plan_memory(const Backend& backend) const {
    return device::plan_memory({.model = scenario_.model,
                                .profile = backend.arithmetic.profile,
                                .settings = settings_,
                                .devices = backend.devices,
                                .observe = check_.wants_tensors()},
                               {});
  }

  // A real driver rounds allocations up, so only the simulator can hold the plan to the byte.
  void expect_planned_memory(const Backend& backend) {
    if (backend.simulator == nullptr) return;
    const uint64_t allocated = plan_memory(backend).outside_bytes - plan_.outside_bytes;
    if (allocated == plan_.engine_bytes()) return;
    judge_.mismatch(fmt::format("the memory report plans {} bytes, and the engine allocated {}",
                                plan_.engine_bytes(), allocated));
  }

  [[nodiscard]] std::optional<std::string> why_never_fits(int64_t length,
                                                          int64_t max_output) const {
    return device::why_never_fits(scenario_.model, settings_, length, max_output);
  }

  void expect(std::string_view operation, RequestId request, bool as_asked) {
    if (as_asked) return;
    judge_.mismatch(fmt::format("the engine did not {} request {} as asked", operation, request));
    gave_up_ = true;
  }

  void sum_up_outputs() {
    const std::map<std::string, uint64_t> counts = engine_.counters();
    const uint64_t accepted = counts.at("accepted_draft");
    const std::string drafts = settings_.max_drafts == 0
                                   ? ""
                                   : fmt::format(", with {} of {} drafts accepted", accepted,
                                                 accepted + counts.at("rejected_draft"));
    judge_.note(fmt::format("{} outputs took {} steps{}; their own digest is {:016x}",
                            check_.outputs_submitted(), steps_, drafts, check_.outputs_digest()));
  }

  void audit() {
    unaudited_operations_ = 0;
    audited_pages_ = engine_.pages_handed_out().size() + settings_.host_pages;
    for (const std::string& fault : engine_.audit()) {
      if (!judge_.failed()) judge_.fail(FindingKind::kLeak, "the page audit failed: " + fault);
    }
  }

  bool step() {
    const uint64_t outputs_before = check_.outputs_submitted();
    if (stopped() || !fault_.persist([&] { return engine_.step(); })) return false;
    engine_.take_outputs();  // The observer has seen them.
    ++steps_;
    audit_if_due();
    if (auto* simulator = sim::control::simulator())
      judge_.date_hazards(simulator->finding_count());
    if (options_.on_progress) options_.on_progress(check_.tokens_done());

    // Enough for every lane to write the longest prompt several times over.
    const int64_t patience =
        64 + int64_t{4} * settings_.lanes * (settings_.max_length / settings_.prompt_rows + 1);
    barren_steps_ = check_.outputs_submitted() == outputs_before ? barren_steps_ + 1 : 0;
    if (barren_steps_ > patience) {
      judge_.fail(FindingKind::kTimeout,
                  fmt::format("the engine took {} steps with no output", barren_steps_));
      gave_up_ = true;
    }
    return true;
  }

  const traces::Header& header_;
  const traces::Scenario& scenario_;
  device::EngineSettings settings_;
  const RunOptions& options_;
  Judge& judge_;
  RecordingCheck* recording_;
  ScenarioCheck check_;
  uint64_t entropy_ = 0;
  device::MemoryReport plan_;  // From before the engine was made.
  ScenarioFault fault_;
  device::Engine engine_;
  device::Stream stream_;
  PoolImage pool_;
  recorder::IdSet used_ids_;
  size_t unaudited_operations_ = 0;
  size_t audited_pages_ = 0;
  int64_t steps_ = 0;
  int64_t barren_steps_ = 0;
  bool gave_up_ = false;
  bool undeclared_digests_ = false;
};

}  // namespace

void run_scenario(traces::TraceSource& source, const Backend& backend, bool compare_recording,
                  const RunOptions& options, Judge& judge) {
  const traces::Header& header = source.header();
  const traces::Scenario& scenario = *header.scenario;
  model::Weights seeded;
  if (scenario.weights.empty()) {
    seeded = traces::seeded_weights(scenario.model, header.seeds.weights);
  } else if (options.weights == nullptr) {
    throw Unservable(fmt::format(
        "the trace needs the weights of {}: name their folder with --model", scenario.weights));
  }
  RecordingCheck recording(header.recorded_on, judge);
  recorder::Recorder recorder(scenario, options.record_operation);
  ScenarioRun run(header, scenario.weights.empty() ? seeded : *options.weights, backend,
                  compare_recording ? &recording : nullptr,
                  options.record_operation ? &recorder : nullptr, options, judge);

  int64_t operations = 0;
  for (; !run.stopped(); ++operations) {
    const std::optional<traces::Operation> operation = source.next();
    if (!operation) break;
    std::visit(run, *operation);
    run.audit_if_due();
  }
  run.finish();
  if (compare_recording) recording.finish();
  recorder.rethrow_failure();

  judge.reach(Situation::kScenario);
  judge.reach(Situation::kLongScenario, operations >= 20);
  judge.reach(Situation::kScenarioInMma16, backend.arithmetic.profile == model::Profile::kMma16);
  judge.reach(Situation::kObserverOff, !scenario.engine.observe);
  judge.reach(Situation::kShardedVocabulary, backend.devices.size() > 1);
}

}  // namespace lockstep::runner
