// What is done to one call to test each promise. Both throw Declined.
#pragma once

#include "harness/variants/plugin.h"
#include "harness/variants/trial.h"
#include "traces/trace.h"

namespace lockstep::variants {

void try_call(const Plugin& plugin, const traces::AttentionCall& call, Trial& trial);
void try_call(const Plugin& plugin, const traces::SamplingCall& call, Trial& trial);

lockstep_sampling_shape shape_of(const traces::SamplingCall& call);

}  // namespace lockstep::variants
