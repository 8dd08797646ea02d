// The device that a trace runs on: the simulator if it is preloaded, and else the GPU.
#pragma once

#include <string>
#include <vector>

#include "device/kernels/device_info.h"
#include "harness/simulator/control/control.h"
#include "harness/verdict/verdict.h"
#include "reference/attention.h"
#include "traces/trace.h"

namespace lockstep::runner {

struct Backend {
  sim::control::Simulator* simulator = nullptr;
  device::DeviceInfo info;
  std::vector<int> devices;
  reference::Arithmetic arithmetic;  // What this device is held to.
  std::string fallback;              // Why that is not the trace's profile; empty if it is.
  uint64_t junk_seed = 0;
};

model::TensorCoreFamily family_of(const traces::Device& device);

// Gives the simulator a fresh device, as the header describes it. A GPU stays as it is, but
// its launches are planned for the header's multiprocessors.
Backend open_backend(const traces::Header& header, bool collect_coverage);
// The device as it stands, with all that is on it.
Backend current_backend(const traces::Header& header);

// Puts what the simulator's checkers found in front of the verdict's own findings. Says whether
// it met a hazard or something unsupported, either of which explains a failed CUDA call.
bool collect_hazards(sim::control::Simulator& simulator, Verdict& verdict);

}  // namespace lockstep::runner
