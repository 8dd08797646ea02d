// The two ways to measure a case.
#pragma once

#include <cstddef>
#include <cstdint>

#include "harness/bench/cases.h"
#include "harness/simulator/control/control.h"

namespace lockstep::bench {

// Over all the work of one call. No cache is modelled, so a sector read twice counts twice.
struct Counts {
  // The 32-byte sectors of global memory that each warp's access touches, and what copies move.
  uint64_t moved_bytes = 0;
  uint64_t used_bytes = 0;  // What those asked for.
  uint64_t loaded_bytes = 0;
  uint64_t wide_loaded_bytes = 0;  // By loads of 16 bytes a lane.
  uint64_t bank_conflicts = 0;
  uint64_t warp_instructions = 0;  // Of PTX.
  uint64_t launches = 0;
  uint64_t memsets = 0;
};

// Resets the simulator to an H100, and runs the case once. Throws std::runtime_error if the
// simulator meets something unsupported, or finds a fault in a kernel of ours.
Counts count(sim::control::Simulator& simulator, const Case& measured);

// The seconds for one repetition: the median of five runs of a graph that holds eight or more. A
// case that rotates reads an input again only after `cold_bytes` of others.
double time(const Case& measured, size_t cold_bytes);

}  // namespace lockstep::bench
