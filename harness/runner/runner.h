// Runs one trace on the device and on the reference, and compares their bits.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "harness/verdict/verdict.h"
#include "model/weights.h"
#include "traces/trace.h"

namespace lockstep::runner {

struct RunOptions {
  bool collect_coverage = false;
  bool sum_up_outputs = false;  // Notes how many steps a scenario's outputs took, and their digest.
  // For a trace whose header names real weights.
  const model::Weights* weights = nullptr;
  // Called often, with the tokens (prompt and output) and calls that have been run so far.
  std::function<void(uint64_t done)> on_progress;
  // Set both to record: they get the header, then each operation, with the device's digests.
  std::function<void(const traces::Header&)> record_header;
  std::function<void(const traces::Operation&)> record_operation;
};

// The device is the simulator if it is preloaded, with every warning an error, and else the GPU.
// Anything that the device path does wrong is a finding. Errors of the source or the recording pass
// through, and a trace that asks for what cannot be served throws std::invalid_argument.
Verdict run(traces::TraceSource& source, const RunOptions& options = {});
// The same, but a pool that is too large for a GPU is cut to fit, which leaves the case undecided.
Verdict run(traces::Trace trace, const RunOptions& options = {});

// Every name that `Verdict::reached` can hold. The default check reaches them all.
std::vector<std::string_view> situations();

}  // namespace lockstep::runner
