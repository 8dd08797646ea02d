// The two ways to measure a workload.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "harness/bench/workloads.h"
#include "harness/simulator/control/control.h"

namespace lockstep::bench {

// Over all the kernels of one call. No cache is modelled, so a sector read twice counts twice.
struct Counts {
  uint64_t moved_bytes =
      0;                    // The 32-byte sectors of global memory that each warp's access touches.
  uint64_t used_bytes = 0;  // What those accesses asked for.
  uint64_t loaded_bytes = 0;
  uint64_t wide_loaded_bytes = 0;  // By loads of 16 bytes a lane.
  uint64_t bank_conflicts = 0;
  uint64_t thread_instructions = 0;
};

// Resets the simulator to an H100, and runs the workload once. Throws std::runtime_error if the
// simulator finds a fault or meets something unsupported: the counts would then mean nothing.
Counts count(sim::control::Simulator& simulator,
             const std::function<std::unique_ptr<Workload>()>& make);

// The seconds for one repetition: the median of five runs of a graph that holds them all.
double time(const Workload& workload, int32_t repetitions);

}  // namespace lockstep::bench
