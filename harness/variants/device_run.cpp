#include "harness/variants/device_run.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "device/kernels/cuda_error.h"
#include "harness/recorder/recorder.h"

namespace lockstep::variants {
namespace {

using sim::control::Counters;
using sim::control::Simulator;

runner::Backend prepare(const Kernel& kernel, const traces::Header& header,
                        const DeviceOptions& options) {
  if (kernel.home() == nullptr) runner::open_backend(header, options.collect_coverage);
  if (Simulator* simulator = sim::control::simulator()) {
    sim::control::Settings settings = simulator->settings();
    settings.schedule_seed = header.seeds.schedule;
    settings.junk_seed = header.seeds.junk;
    settings.strict = options.strict;
    simulator->begin_case(settings);
  }
  return runner::current_backend(header);
}

// Our side of a finding is told in the user's terms, and not by our own functions.
void hide_the_rig(Finding& finding) {
  const auto is_ours = [](const HostFrame& frame) {
    return frame.file.starts_with("lockstep+") ||
           frame.file.starts_with("liblockstep_worker.so+") ||
           frame.function.starts_with("lockstep::");
  };
  std::erase_if(finding.buffer.made.frames, is_ours);
  for (Resource& stream : finding.streams) std::erase_if(stream.made.frames, is_ours);
  for (Party& party : finding.parties) {
    std::erase_if(party.call.frames, is_ours);
    if (party.call.name != kMakesInputs) continue;
    party = {.action =
                 "write by the work before the call, in the stream that the variant was given"};
    finding.cause = "another stream";
    finding.message = "an input is used outside the given stream, while that is still making it";
  }
}

void take_hazards(Simulator& simulator, const Kernel& kernel, const Counters& before,
                  DeviceRun& run) {
  const bool is_native = kernel.home() == nullptr;
  if (cudaDeviceSynchronize() == cudaSuccess && is_native) simulator.check_leaks();
  cudaGetLastError();
  run.hazards = simulator.take_findings();
  std::ranges::for_each(run.hazards, hide_the_rig);
  run.unchecked = simulator.take_unchecked();
  const Counters after = simulator.counters();
  run.thread_instructions = after.thread_instructions - before.thread_instructions;
  run.modelled = after.modelled_launches != before.modelled_launches;
  if (is_native && after.launches == 0 && run.thrown.empty() && run.unchecked.empty()) {
    run.unchecked.emplace_back(
        "the variant, which launched no kernel on the simulator. If its CUDA runtime is static, "
        "link it with -cudart shared, or in CMake set CMAKE_CUDA_RUNTIME_LIBRARY=Shared");
  }
  for (const auto& [name, reason] : simulator.inexact_kernels()) {
    run.inexact = fmt::format("a GPU need not give the simulator's bits for {}: {}", name, reason);
  }
}

}  // namespace

DeviceRun run_on_device(Kernel& kernel, const traces::Header& header, const DeviceOptions& options,
                        const std::function<void(Rig&)>& work) {
  DeviceRun run;
  Simulator* simulator = sim::control::simulator();
  Counters before;
  try {
    const runner::Backend backend = prepare(kernel, header, options);
    if (simulator != nullptr) before = simulator->counters();
    run.device = recorder::device_name();
    Rig rig(kernel, backend);
    work(rig);
    run.overwritten = rig.overwritten();
  } catch (const Declined&) {
    run.declined = true;
  } catch (const device::CudaError& error) {
    if (error.code() == cudaErrorMemoryAllocation && simulator == nullptr) {
      run.unchecked.push_back(fmt::format("a case too large for this GPU: {}", error.what()));
    }
    run.thrown = error.what();
  } catch (const std::runtime_error& error) {
    run.thrown = error.what();
  }
  if (simulator != nullptr) take_hazards(*simulator, kernel, before, run);
  return run;
}

}  // namespace lockstep::variants
