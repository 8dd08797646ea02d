// What one request asks of the memory system. No cache is modelled.
#pragma once

#include <cstdint>

#include "harness/simulator/events/events.h"

namespace lockstep::sim {

// A request is one instruction of one warp. All of this follows from its shape.
struct Traffic {
  uint64_t used_bytes = 0;      // the distinct bytes that it asks for
  uint64_t moved_bytes = 0;     // the 32-byte sectors that hold them
  uint64_t wasted_bytes = 0;    // the sectors beyond the fewest that could
  uint64_t bank_conflicts = 0;  // in shared memory: passes beyond those that its width needs
  uint64_t repeats = 0;         // the most lanes at one address, less one
};

Traffic traffic_of(const AccessShape& shape);

// Adds the sectors of what a request asks of one more line.
void add_line(Traffic& traffic, ByteMask bytes);

}  // namespace lockstep::sim
