#include "harness/recorder/recorder.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "device/kernels/cuda_error.h"
#include "device/kernels/device_info.h"
#include "device/kernels/profile.h"
#include "device/runtime/stream.h"
#include "harness/recorder/digest.h"
#include "harness/simulator/control/control.h"

namespace lockstep::recorder {
namespace {

namespace op = device::op;

struct AsTraceOperation {
  using Result = traces::Operation;

  Result operator()(const op::Admit& admit) const {
    return traces::Admit{.request = admit.request,
                         .prompt = {.tokens = {admit.prompt.begin(), admit.prompt.end()}},
                         .max_output = admit.max_output,
                         .sampling = admit.sampling,
                         .entropy = admit.entropy};
  }
  Result operator()(const op::Fork& fork) const {
    return traces::Fork{fork.request, fork.child, fork.max_output, fork.sampling, fork.entropy};
  }
  Result operator()(const op::Draft& draft) const {
    return traces::Draft{draft.request, {draft.tokens.begin(), draft.tokens.end()}};
  }
  Result operator()(const op::Remap& remap) const {
    return traces::Remap{remap.request, remap.slot};
  }
  Result operator()(const op::Update& update) const {
    return traces::Update{update.request, update.sampling};
  }
  Result operator()(const op::Preempt& preempt) const {
    return traces::Preempt{preempt.request, preempt.how == device::Preemption::kOffload};
  }
  Result operator()(const op::Retire& retire) const { return traces::Retire{retire.request}; }
  Result operator()(const op::Resume& resume) const { return traces::Resume{resume.request}; }
  Result operator()(const op::UseGraphs& graphs) const { return traces::UseGraphs{graphs.on}; }
  Result operator()(const op::Step& /*step*/) const { return traces::Step{}; }
  Result operator()(const op::Compact& /*compact*/) const { return traces::Compact{}; }
  Result operator()(const op::WarmUp& /*warm_up*/) const { return traces::WarmUp{}; }
  Result operator()(const op::Evict& /*evict*/) const { return traces::Evict{}; }
};

std::optional<traces::RequestId> new_request(const traces::Operation& operation) {
  if (const auto* admit = std::get_if<traces::Admit>(&operation)) return admit->request;
  if (const auto* fork = std::get_if<traces::Fork>(&operation)) return fork->child;
  return std::nullopt;
}

}  // namespace

device::EngineSettings engine_settings(const traces::EngineSettings& settings) {
  return {.lanes = settings.lanes,
          .sampler_rows = settings.sampler_rows,
          .page_size = settings.page_size,
          .pages = settings.pages,
          .host_pages = settings.host_pages,
          .max_length = settings.max_length,
          .prompt_rows = settings.prompt_rows,
          .steps_ahead = settings.steps_ahead,
          .max_drafts = settings.max_drafts,
          .draft_ngram = settings.draft_ngram,
          .graphs = settings.graphs,
          .device_feedback = settings.device_feedback,
          .device_sampling = settings.device_sampling,
          .force_top_k = settings.force_top_k,
          .prefix_sharing = settings.prefix_sharing};
}

traces::Header recording_header(traces::Header header) {
  const device::DeviceInfo info = device::query_device();
  // A replay simulates the model whose tensor cores give this card's bits.
  const bool ampere =
      header.profile != model::Profile::kFp32
          ? device::probe_tensor_cores(device::Stream().get()) == model::TensorCoreFamily::kAmpere
          : info.architecture < 90;
  const auto family = ampere ? sim::TensorCoreFamily::kAmpere : sim::TensorCoreFamily::kHopper;
  const auto same_family = [&](const sim::DeviceSpec& spec) { return spec.tensor_cores == family; };
  const auto same_card = [&](const sim::DeviceSpec& spec) {
    return same_family(spec) && spec.capability == info.architecture;
  };
  header.device.model = sim::find_device(same_card).value_or(*sim::find_device(same_family));
  header.device.multiprocessors = std::min(info.multiprocessors, traces::Device().multiprocessors);
  header.recorded_on = device_name();
  return header;
}

std::string device_name() {
  if (auto* simulator = sim::control::simulator()) {
    return "simulated " + std::string(spec_of(simulator->settings().model).title);
  }
  cudaDeviceProp properties{};
  device::check(cudaGetDeviceProperties(&properties, device::query_device().ordinal),
                "read the device's name");
  return properties.name;
}

Recorder::Recorder(const traces::Scenario& scenario, Sink sink)
    : element_(scenario.model.attention.element),
      observe_(scenario.engine.observe),
      sink_(std::move(sink)) {}

void Recorder::on_operation(const device::Operation& operation) {
  write(std::visit(AsTraceOperation(), operation));
}

void Recorder::on_tensors(const device::RowTensors& row) {
  if (row.logits.empty()) return;
  tensor_digests_[row.request] = tensor_digest(element_, row.attention, row.logits);
}

void Recorder::on_output(const device::Output& output) {
  traces::Recorded recorded{.request = output.request,
                            .position = output.position,
                            .token = output.sample.token,
                            .sample_digest = sample_digest(output.sample)};
  if (const auto tensors = tensor_digests_.extract(output.request)) {
    recorded.tensor_digest = tensors.mapped();
  }
  write(recorded);
}

void Recorder::write(const traces::Operation& operation) {
  try {
    if (failure_) return;
    if (const std::optional<traces::RequestId> id = new_request(operation)) {
      if (used_ids_.contains(*id)) {
        throw std::invalid_argument(fmt::format("a trace cannot hold request {} twice", *id));
      }
      used_ids_.insert(*id);
    }
    sink_(operation);
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

void Recorder::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace lockstep::recorder
