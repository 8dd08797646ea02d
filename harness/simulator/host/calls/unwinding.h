#pragma once

#include <array>
#include <cstdint>

namespace lockstep::sim::host {

// Return addresses, innermost first. The rest are 0.
using ReturnAddresses = std::array<uintptr_t, 12>;

// Those of this thread, from `caller` outwards.
ReturnAddresses unwind_from(uintptr_t caller);

}  // namespace lockstep::sim::host
