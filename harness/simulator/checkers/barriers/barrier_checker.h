// Barriers that only part of a block, or of a cluster, reaches.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "harness/simulator/checkers/barriers/early_returns.h"
#include "harness/simulator/checkers/lanes.h"
#include "harness/simulator/checkers/launch_context.h"

namespace lockstep::sim {

// It finds threads that meet at different barrier instructions or in different passes of a loop,
// and threads that go round a barrier. Exited threads count as arrived, so the last looks much like
// an early return. The difference is that the thread first ran code which the others reach only
// after the barrier.
class BarrierChecker {
 public:
  explicit BarrierChecker(LaunchContext& context) : context_(context) {}

  void begin_launch() { early_returns_.clear(); }
  void begin_block(uint32_t slot);
  void arrive(const BarrierEvent& event);
  void complete(uint32_t slot, uint32_t barrier);
  void arrive_in_cluster(const BarrierEvent& event);
  void complete_in_cluster(uint32_t slot);
  void count_pass(WarpId warp, LaneMask lanes, SiteId barrier, bool enters);
  void exit(WarpId warp, LaneMask lanes) { blocks_[warp.slot].warps[warp.index].live &= ~lanes; }

  void access(const MemoryEvent& event) {
    BlockState& block = blocks_[event.warp.slot];
    WarpState& warp = block.warps[event.warp.index];
    const Position position = event.call->position_of(event.site);
    if (position > warp.furthest_of_all) advance(warp, event, position);
    if (!block.bypasses.empty()) check_bypasses(block, event, position);
  }

 private:
  struct Advance {
    Position position;
    SiteId site;
    LaneMask lanes;
  };

  struct Pass {
    uint32_t entries = 0;  // into the loop
    uint32_t number = 0;
  };

  // How far into the kernel threads have come, by their memory accesses.
  struct WarpState {
    LaneMask live = 0;
    LaneMask at_cluster_barrier = 0;
    Position furthest_of_all = 0;
    std::array<Position, kWarpSize> furthest = {};
    std::vector<Advance> advances;
    // How many of them came before the last barrier of the whole block, and of the cluster.
    uint32_t before_block_barrier = 0;
    uint32_t before_cluster_barrier = 0;
    // For each barrier that a loop can go round, where each lane is.
    std::map<SiteId, std::array<Pass, kWarpSize>> passes;

    [[nodiscard]] Position furthest_of(LaneMask lanes) const;
  };

  // An exited thread's access: a finding if a thread that waited at the barrier reaches it too.
  struct Bypass {
    WarpId warp;
    uint32_t lane;
    SiteId site;
    Position position;
    BarrierEvent barrier;
  };

  // Two arrivals that met at the cluster's barrier from different places, as PTX allows.
  struct Meeting {
    BarrierEvent early;
    BarrierEvent late;
  };

  struct BlockState {
    std::vector<WarpState> warps;
    std::vector<BarrierEvent> arrivals;  // at barriers that are not complete
    std::vector<Meeting> meetings;       // whose early thread is of this block
    std::vector<Bypass> bypasses;
  };

  static void advance(WarpState& warp, const MemoryEvent& event, Position position) {
    LaneMask advanced = event.active;
    if (event.active == warp.live) {
      warp.furthest_of_all = position;
    } else {
      const LaneMask active = std::exchange(advanced, 0);
      for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
        const Position reached = has_lane(active, lane) ? position : 0;
        const Position before = warp.furthest[lane];
        advanced |= kLaneBits[lane] & -static_cast<LaneMask>(reached > before);
        warp.furthest[lane] = std::max(before, reached);
      }
    }
    if (advanced != 0) warp.advances.push_back({position, event.site, advanced});
  }

  void check_pair(const BarrierEvent& first, const BarrierEvent& second);
  void check_passes(const BarrierEvent& first, const BarrierEvent& second);
  void check_exited_passes(const BarrierEvent& barrier);
  void check_meetings(std::span<BlockState> cluster, const std::vector<BarrierEvent>& arrivals);
  // The barrier is that of so many blocks, from this slot on.
  void note_bypasses(uint32_t first_slot, uint32_t count, const BarrierEvent& barrier);
  void check_bypasses(BlockState& block, const MemoryEvent& event, Position position);
  void report(const Bypass& bypass, const CallPlace& call);
  EarlyReturns early_returns_to(const Bypass& bypass, const CallPlace& call);
  [[nodiscard]] Party party(const BarrierEvent& event) const;

  LaunchContext& context_;
  std::map<std::pair<SiteId, SiteId>, EarlyReturns> early_returns_;
  std::vector<BlockState> blocks_;  // by slot
};

}  // namespace lockstep::sim
