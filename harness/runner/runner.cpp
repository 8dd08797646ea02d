#include "harness/runner/runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <optional>
#include <system_error>
#include <utility>

#include "device/engine/counters.h"
#include "device/kernels/cuda_error.h"
#include "harness/recorder/recorder.h"
#include "harness/runner/backend.h"
#include "harness/runner/calls/calls.h"
#include "harness/runner/fitting.h"
#include "harness/runner/judge.h"
#include "harness/runner/recording_check.h"
#include "harness/runner/scenarios/scenario_run.h"
#include "traces/reader.h"

namespace lockstep::runner {
namespace {

template <typename Operation>
concept Call = requires(Operation operation) {
  operation.recorded;
};

class CallRun {
 public:
  CallRun(const traces::Header& header, const Backend& backend, bool compare_recording,
          const RunOptions& options, Judge& judge)
      : header_(header),
        backend_(backend),
        compare_recording_(compare_recording),
        options_(options),
        judge_(judge) {}

  void operator()(Call auto& call) {
    const Digests digests = run_call(call, backend_, judge_);
    judge_.digest().add(digests.device);
    undeclared_digests_ = undeclared_digests_ || (call.recorded && header_.recorded_on.empty());
    if (compare_recording_ && call.recorded) {
      ++compared_;
      const std::string verdict =
          who_stands_apart(digests.device == digests.reference, call.recorded == digests.device,
                           call.recorded == digests.reference, header_.recorded_on);
      if (!verdict.empty()) judge_.remark_on_mismatch(fmt::format("{} at call {}", verdict, done_));
    }
    call.recorded = digests.device;
    if (options_.record_operation) options_.record_operation(call);
    ++done_;
    if (options_.on_progress) options_.on_progress(done_);
  }

  void operator()(auto& /*operation*/) {
    throw Unservable("its calls are for a variant; name one with --variant");
  }

  void finish() {
    if (undeclared_digests_) judge_.leave_unchecked(kUndeclaredDigests);
    if (compare_recording_) account_for_recording(compared_, done_, header_.recorded_on, judge_);
  }

 private:
  const traces::Header& header_;
  const Backend& backend_;
  bool compare_recording_;
  const RunOptions& options_;
  Judge& judge_;
  uint64_t done_ = 0;
  uint64_t compared_ = 0;
  bool undeclared_digests_ = false;
};

// Tensor cores of another family give other bits, and are right to.
bool can_compare_recording(const traces::Header& header, const Backend& backend, Judge& judge) {
  if (header.recorded_on.empty()) return false;
  if (header.profile == model::Profile::kFp32 ||
      (backend.fallback.empty() && backend.arithmetic.family == family_of(header.device))) {
    return true;
  }
  judge.leave_unchecked(
      fmt::format("the recording: {} has tensor cores of another family", header.recorded_on));
  return false;
}

void run_on_backend(traces::TraceSource& source, const RunOptions& options, Judge& judge,
                    Verdict& verdict) {
  const traces::Header& header = source.header();
  const Backend backend = open_backend(header, options.collect_coverage);
  verdict.device = recorder::device_name();
  if (!backend.fallback.empty()) judge.leave_unchecked(backend.fallback);
  if (backend.arithmetic.profile != model::Profile::kFp32) {
    verdict.modelled = backend.simulator != nullptr;
    const bool ampere = backend.arithmetic.family == model::TensorCoreFamily::kAmpere;
    judge.reach(ampere ? Situation::kAmpereTensorCores : Situation::kHopperTensorCores);
  }
  if (options.record_header) {
    traces::Header as_run = header;
    as_run.profile = backend.arithmetic.profile;
    as_run = recorder::recording_header(as_run);
    as_run.device.multiprocessors = backend.info.multiprocessors;
    options.record_header(as_run);
  }

  const bool compare_recording = can_compare_recording(header, backend, judge);
  if (header.scenario) {
    run_scenario(source, backend, compare_recording, options, judge);
    return;
  }
  CallRun calls(header, backend, compare_recording, options, judge);
  while (!judge.failed()) {
    std::optional<traces::Operation> operation = source.next();
    if (!operation) break;
    std::visit(calls, *operation);
  }
  calls.finish();
}

}  // namespace

Verdict run(traces::TraceSource& source, const RunOptions& options) {
  Verdict verdict;
  Judge judge(verdict);
  std::optional<std::string> thrown;
  try {
    run_on_backend(source, options, judge, verdict);
  } catch (const traces::InputError&) {
    throw;
  } catch (const Unservable&) {
    throw;
  } catch (const std::system_error&) {
    throw;
  } catch (const device::CudaError& error) {
    // A card may be too small for a huge pool, through no fault of the code.
    if (error.code() == cudaErrorMemoryAllocation && sim::control::simulator() == nullptr) {
      judge.leave_unchecked(fmt::format("a case too large for this GPU: {}", error.what()));
    } else {
      thrown = error.what();
    }
  } catch (const std::bad_alloc&) {
    judge.leave_unchecked("a case for which the host has too little memory; see ulimit -v");
  } catch (const std::exception& error) {
    thrown = error.what();
  }
  verdict.digest = judge.digest().value();
  // A failed audit or a stalled engine ends the comparison, and its kind can be suppressed.
  if (judge.failed() && verdict.findings.front().kind != FindingKind::kMismatch) {
    judge.leave_unchecked("the rest of a scenario that an error ended");
  }

  bool explained = false;
  if (sim::control::Simulator* simulator = sim::control::simulator()) {
    if (source.header().scenario) judge.date_hazards(simulator->finding_count());
    explained = collect_hazards(*simulator, verdict);
    for (size_t index = 0; index < judge.hazard_dates().size(); ++index) {
      verdict.findings[index].remarks.push_back(judge.hazard_dates()[index]);
    }
  } else {
    verdict.device_lost = thrown.has_value();
  }
  if (thrown && !explained) judge.fail(FindingKind::kCrash, "the device path failed: " + *thrown);
  // Should the hazard be suppressed, the case must still not pass.
  if (thrown && explained) judge.leave_unchecked("the rest of a trace, once a kernel had failed");

  if (first_error(verdict) == nullptr) {
    verdict.frames.clear();
    if (verdict.compared_elements == 0) judge.leave_unchecked("a trace that computes nothing");
  }
  return verdict;
}

Verdict run(traces::Trace trace, const RunOptions& options) {
  const std::optional<std::string> cut = fit_into_gpu(trace);
  traces::MemorySource source(std::move(trace));
  Verdict verdict = run(source, options);
  if (cut) verdict.unchecked.push_back(*cut);
  return verdict;
}

std::vector<std::string_view> situations() {
  std::vector<std::string_view> names(kSituationNames.begin(), kSituationNames.end());
  static const auto engine_counters = device::name_counters({}, {}, {});
  for (const auto& [name, count] : engine_counters) names.emplace_back(name);
  return names;
}

}  // namespace lockstep::runner
