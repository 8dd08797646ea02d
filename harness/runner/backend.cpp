#include "harness/runner/backend.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "device/kernels/cuda_error.h"
#include "device/kernels/profile.h"
#include "device/runtime/stream.h"

namespace lockstep::runner {
namespace {

namespace control = sim::control;

control::StreamPolicy stream_policy(traces::StreamPolicy policy) {
  switch (policy) {
    case traces::StreamPolicy::kLate:
      return control::StreamPolicy::kLazy;
    case traces::StreamPolicy::kEarly:
      return control::StreamPolicy::kEager;
    case traces::StreamPolicy::kSeeded:
      break;
  }
  return control::StreamPolicy::kSeeded;
}

control::Settings simulator_settings(const traces::Header& header, bool collect_coverage) {
  const traces::Device& device = header.device;
  control::Settings settings{.schedule_seed = header.seeds.schedule,
                             .junk_seed = header.seeds.junk,
                             .model = device.model,
                             .multiprocessor_count = device.multiprocessors,
                             .device_count = device.count,
                             .strict = true,
                             .stream_policy = stream_policy(device.streams),
                             .collect_coverage = collect_coverage};
  if (device.stalled_stream >= 0) settings.stalled_stream = device.stalled_stream + 1;
  return settings;
}

std::optional<model::TensorCoreFamily> family_of_gpu() {
  static const auto family = device::probe_tensor_cores(device::Stream().get());
  return family;
}

}  // namespace

model::TensorCoreFamily family_of(const traces::Device& device) {
  const bool ampere = spec_of(device.model).tensor_cores == sim::TensorCoreFamily::kAmpere;
  return ampere ? model::TensorCoreFamily::kAmpere : model::TensorCoreFamily::kHopper;
}

Backend open_backend(const traces::Header& header, bool collect_coverage) {
  if (control::Simulator* simulator = control::simulator()) {
    simulator->reset(simulator_settings(header, collect_coverage));
  }
  return current_backend(header);
}

Backend current_backend(const traces::Header& header) {
  Backend backend{.simulator = control::simulator(),
                  .arithmetic = {header.profile, family_of(header.device)},
                  .junk_seed = header.seeds.junk};
  if (backend.simulator == nullptr && header.profile != model::Profile::kFp32) {
    if (const auto family = family_of_gpu()) {
      backend.arithmetic.family = *family;
    } else {
      backend.arithmetic.profile = model::Profile::kFp32;
      backend.fallback =
          "the mma profile: this GPU's tensor cores are of no known family, so fp32 ran instead";
    }
  }
  backend.info = device::query_device();
  if (backend.simulator == nullptr) backend.info.multiprocessors = header.device.multiprocessors;
  int present = 0;
  device::check(cudaGetDeviceCount(&present), "count the devices");
  backend.devices.resize(std::min(present, header.device.count));
  std::iota(backend.devices.begin(), backend.devices.end(), 0);
  return backend;
}

bool collect_hazards(control::Simulator& simulator, Verdict& verdict) {
  // After a fault, nothing can be freed: those leaks are only its echo.
  if (cudaDeviceSynchronize() == cudaSuccess) simulator.check_leaks();
  const std::vector<Finding> hazards = simulator.take_findings();
  verdict.findings.insert(verdict.findings.begin(), hazards.begin(), hazards.end());

  const std::vector<std::string> unsupported = simulator.take_unchecked();
  verdict.unchecked.insert(verdict.unchecked.end(), unsupported.begin(), unsupported.end());
  for (const auto& [kernel, reason] : simulator.inexact_kernels()) {
    verdict.unchecked.push_back(fmt::format("the bits of {} on a GPU: {}", kernel, reason));
  }
  verdict.thread_instructions = simulator.counters().thread_instructions;
  return !hazards.empty() || !unsupported.empty();
}

}  // namespace lockstep::runner
