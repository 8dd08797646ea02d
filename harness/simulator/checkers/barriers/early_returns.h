// The compiler merges an early return's last stores with those of the code after it, and moves them
// out of loops. The PTX is then that of a skipped barrier, and only the source tells them apart.
#pragma once

#include <cstdint>

#include "harness/simulator/events/kernel_info.h"

namespace lockstep::sim {

// Of the ways round a barrier, how many are early returns.
enum class EarlyReturns : uint8_t { kNone, kSome, kAll };

// Both sites are in one function. A source file that cannot be read has no early return.
EarlyReturns early_returns(const KernelInfo& kernel, SiteId barrier, SiteId destination);

}  // namespace lockstep::sim
