// What the executor alone can count of a launch, for a profile.
#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::sim {

struct SiteCounts {
  uint64_t warps = 0;            // that reached it
  uint64_t lanes = 0;            // of those warps, that were there
  uint64_t partings = 0;         // of a branch: how often its lanes went both ways
  uint64_t waits = 0;            // for cp.async,
  uint64_t bytes_in_flight = 0;  // and what the warp then had under way
};

struct LaunchCounts {
  std::vector<SiteCounts> sites;
  std::vector<uint64_t> block_instructions;  // of each block, in warp instructions
};

}  // namespace lockstep::sim
