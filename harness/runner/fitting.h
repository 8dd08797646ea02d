// Some generated cases have pools of up to 40 GiB, of which they touch a few pages. That is free on
// the simulator, and more than many cards have.
#pragma once

#include <optional>
#include <string>

#include "traces/trace.h"

namespace lockstep::runner {

// Cuts each pool that would not fit the GPU's free memory down to what its work needs. Outputs do
// not depend on where pages lie, so all else is still checked. Says what is not, if it cut one.
std::optional<std::string> fit_into_gpu(traces::Trace& trace);

}  // namespace lockstep::runner
