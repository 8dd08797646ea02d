// Runs one call on the device and on the reference.
#pragma once

#include <cstdint>

#include "harness/runner/backend.h"
#include "harness/runner/judge.h"
#include "reference/sampler.h"
#include "traces/dumped_call.h"
#include "traces/trace.h"

namespace lockstep::runner {

// Of each side's results, to set against a recording's.
struct Digests {
  uint64_t device = 0;
  uint64_t reference = 0;
};

Digests run_call(const traces::AttentionCall& call, const Backend& backend, Judge& judge);
Digests run_call(const traces::DumpedCall& dumped, const Backend& backend, Judge& judge);
Digests run_call(const traces::SamplingCall& call, const Backend& backend, Judge& judge);
Digests run_call(const traces::ProductCall& call, const Backend& backend, Judge& judge);
Digests run_call(const traces::TransferCall& call, const Backend& backend, Judge& judge);

// Holds the output that came with a dump, if one did, to fp64.
void judge_dumped_output(const traces::LoadedDump& dump, Judge& judge);

// The reference's sample, with the situations that it met counted.
model::Sample expected_sample(std::span<const float> logits, const model::SamplingParams& params,
                              reference::SeenTokens seen, uint64_t draw, Judge& judge);

}  // namespace lockstep::runner
