#pragma once

#include <vector>

#include "harness/simulator/events/kernel_info.h"
#include "harness/simulator/ptx/syntax.h"

namespace lockstep::sim::exec {

// For each statement, what its result can come to, on any path through the function.
std::vector<ValueUse> value_uses(const ptx::Body& body);

}  // namespace lockstep::sim::exec
