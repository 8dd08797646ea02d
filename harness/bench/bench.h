// What `lockstep bench` prints.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "harness/bench/workloads.h"
#include "harness/simulator/control/control.h"

namespace lockstep::bench {

// Takes each line, without its line ending, as soon as it has been measured.
using PrintLine = std::function<void(const std::string&)>;

// Measures the backend that this process is on: times on a GPU, and exact counts on the simulator.
// Throws std::runtime_error if a measurement fails.
void run_benchmarks(const PrintLine& print);

struct Suite {
  std::vector<AttentionShape> attention;
  std::vector<SamplingShape> sampling;
  size_t copy_bytes = 0;  // Of the plain copy that times stand beside.
  size_t cold_bytes = 0;  // An input is read again only after this many other bytes.
};

// The two halves of run_benchmarks, for any shapes.
void print_counts(sim::control::Simulator& simulator, const Suite& suite, const PrintLine& print);
void print_times(const Suite& suite, const PrintLine& print);

}  // namespace lockstep::bench
