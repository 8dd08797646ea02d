// cp.async. A copy reads its source when it is issued, and writes as late as it may.
#pragma once

#include <cstdint>

#include "harness/simulator/exec/machine/state.h"

namespace lockstep::sim::exec {

// Sources: the destination, the source address, and how many bytes to read. `offset` belongs to the
// destination, and `variant` is the size.
void issue_copy(Context& context, const Instruction& instruction, LaneMask lanes);

void commit_copies(Context& context, LaneMask lanes);

// Completes all committed groups but each lane's `newest_groups`.
void complete_copies(Context& context, LaneMask lanes, int32_t newest_groups);

// Completes those that were never committed too.
inline void complete_all_copies(Context& context, LaneMask lanes) {
  complete_copies(context, lanes, -1);
}

}  // namespace lockstep::sim::exec
