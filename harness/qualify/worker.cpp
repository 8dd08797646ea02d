#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "device/kernels/cuda_error.h"
#include "harness/qualify/json.h"
#include "harness/qualify/qualify.h"
#include "harness/qualify/second_opinion.h"
#include "harness/qualify/words.h"
#include "harness/simulator/control/control.h"

namespace lockstep::qualify {
namespace {

using campaign::Message;
using campaign::MessageType;

// Gives why the work came to nothing, in words that are fit for a recording; or else nothing.
std::string attempt(const std::function<void()>& work) {
  try {
    work();
    return "";
  } catch (const Unobserved& error) {
    return error.what();
  } catch (const device::CudaError& error) {
    return error.what();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return "its data could not be read or written";
  }
}

// Some probes read undefined results on purpose, and know which.
std::string objection_of(sim::control::Simulator& simulator) {
  std::string objection;
  for (const Finding& finding : simulator.take_findings()) {
    if (!finding.is_error() || finding.kind == FindingKind::kUndefinedValue) continue;
    fmt::print(stderr, "{}\n", describe(finding));
    objection = fmt::format("the simulator reports the probe itself: {}", name_of(finding.kind));
  }
  for (const std::string& sentence : simulator.take_unchecked()) {
    fmt::print(stderr, "{}\n", sentence);
    objection = "the simulator cannot run it";
  }
  return objection;
}

// With other code, a probe of the same name asks another question.
constexpr const char* kCode = "the digest of its kernel";
std::string code_digest(const Probe& probe) { return to_hex(Words{digest_of_all(probe.ptx())}); }

class Worker {
 public:
  explicit Worker(campaign::WorkerCommand simulator) : simulator_(std::move(simulator)) {}

  void serve(const std::optional<std::string>& problem) {
    while (const std::optional<Message> job = channel_.receive()) {
      Message reply{.type = MessageType::kBytes};
      const std::string trouble = problem ? *problem : attempt([&] { reply = answer(*job); });
      if (!trouble.empty()) reply = {.type = MessageType::kNoBackend, .number = 1, .text = trouble};
      std::fflush(nullptr);
      channel_.send(reply);
    }
  }

 private:
  Message answer(const Message& job) {
    if (job.type == MessageType::kProbe) return run(job_from(traces::Json::parse(job.text)));
    return {.type = MessageType::kBytes,
            .text = job.type == MessageType::kLaunch ? give_second_opinion(job)
                                                     : to_json(current_card())};
  }

  // A worker lives for one stage.
  Probe probe_for(const Job& job) {
    if (probes_.empty()) {
      probes_ = std::ranges::find(stages(), job.answer.stage, &Stage::name)->probes(job.card);
    }
    const std::string& name = job.answer.probe;
    const auto whole =
        std::ranges::find(probes_, name.substr(0, name.find(kPartSeparator)), &Probe::name);
    if (whole == probes_.end()) throw Unobserved("the worker does not know it");
    if (whole->name == name) return *whole;
    const std::vector<Probe> parts = parts_of(*whole);
    return *std::ranges::find(parts, name, &Probe::name);
  }

  Context context_for(const Job& job) {
    std::filesystem::create_directories(job.scratch);
    return {.card = job.card,
            .scratch = job.scratch,
            .folder = job.folder,
            .deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(job.time_left),
            .simulator = simulator_,
            .show_progress = [this] { show_progress(); }};
  }

  static Observation observe(const Probe& probe, const Context& context) {
    Observation seen = probe.observe(context);
    if (probe.ptx) seen.facts[kCode] = code_digest(probe);
    return seen;
  }

  static void compare(const Probe& probe, Observation recorded, const Context& context,
                      Comparison& result) {
    if (!recorded.failure.empty()) result.differences.push_back(recorded.failure);
    if (probe.ptx && fact(recorded.facts, kCode) != code_digest(probe)) {
      throw Unobserved("its kernel has changed since the recording");
    }
    recorded.facts.erase(kCode);
    if (probe.compare) return probe.compare(recorded, context, result);
    compare_observations(recorded, probe.observe(context), context.card, result);
  }

  Message run(const Job& job) {
    const Probe probe = probe_for(job);
    const Context context = context_for(job);
    sim::control::Simulator* simulator = probe.calls_cuda ? sim::control::simulator() : nullptr;
    if (simulator != nullptr) simulator->reset(settings_like(job.card));
    Answer answer{job.answer.stage, job.answer.probe};
    Comparison comparison;
    answer.lost = attempt([&] {
      if (job.task == Task::kCompare)
        return compare(probe, job.answer.observation, context, comparison);
      answer.observation = observe(probe, context);
    });
    if (simulator != nullptr && !probe.provokes_findings) {
      if (std::string objection = objection_of(*simulator); !objection.empty()) {
        answer.lost = std::move(objection);
      }
    }
    if (!answer.lost.empty()) comparison.unchecked.push_back(answer.lost);
    // After a kernel's fault, a process has lost its card for good.
    const bool is_spent =
        probe.calls_cuda && simulator == nullptr && cudaDeviceSynchronize() != cudaSuccess;
    if (probe.calls_cuda) cudaGetLastError();
    return {.type = MessageType::kBytes,
            .number = is_spent ? 1U : 0U,
            .text = job.task == Task::kCompare ? to_json(comparison) : to_json(answer)};
  }

  void show_progress() {
    if (Clock::now() - last_progress_ < Seconds(0.5)) return;
    last_progress_ = Clock::now();
    channel_.send({.type = MessageType::kProgress});
  }

  campaign::WorkerCommand simulator_;
  campaign::Channel channel_{campaign::kWorkerDescriptor};
  std::vector<Probe> probes_;
  Clock::time_point last_progress_;
};

}  // namespace

void serve_probes(const std::optional<std::string>& problem,
                  const campaign::WorkerCommand& simulator) {
  Worker(simulator).serve(problem);
}

}  // namespace lockstep::qualify
