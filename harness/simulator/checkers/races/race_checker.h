// Races in shared and global memory: conflicting accesses that happens-before leaves unordered.
//
// HappensBefore stamps each access with a Moment, and keeps for each thread the Knowledge of which
// moments are ordered before it. Each buffer, and each block's shared memory, has an AccessHistory.
// An access that no recorded one can conflict with is only logged there. Any other is compared,
// line by line, in a LineCheck. A pair that it finds unordered is an error at once if both write.
// If one loads, RacingLoads decides.
#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/checkers/launch_context.h"
#include "harness/simulator/checkers/races/access_history.h"
#include "harness/simulator/checkers/races/happens_before.h"
#include "harness/simulator/checkers/races/racing_loads.h"
#include "harness/simulator/events/debug_checks.h"

namespace lockstep::sim {

// A cp.async that has not landed. Until it has, it is unordered with everything, even its own
// thread.
struct CopyInFlight {
  uint32_t copy_id;
  AccessHistory::Index entry;
};
using CopiedValues = std::array<std::byte, kWarpSize * 16>;

// Its source, which it may read at any time until then.
struct SourceInFlight {
  uint32_t copy_id;
  LaneMask lanes;
  Allocation* buffer;
  PastAccess access;
};

class RaceChecker {
 public:
  RaceChecker(LaunchContext& context, HappensBefore& order, RacingLoads& loads)
      : context_(context), order_(order), loads_(loads) {}

  void begin_launch();
  void begin_block(uint32_t slot);
  // After a barrier of the whole block, nothing in its shared memory can race with what follows,
  // unless it has agents or peers.
  void forget_shared(uint32_t slot);
  void complete_copy(WarpId warp, LaneMask lanes, uint32_t copy_id);

  AccessHistory& shared_history(uint32_t slot) { return blocks_[slot].history; }

  [[gnu::always_inline]] void check(const LocatedAccess& access, AccessHistory& history) {
    const MemoryEvent& event = access.event;
    if (event.swapped_bytes == nullptr) {
      compare(access, history);
    } else {
      compare_swap(access, history);
    }
    if (event.traits.is_strong() && !event.agent) {
      order_.synchronise_through(event, context_.launch().kernel->sites[event.site].use);
    }
  }

  // Its later side is `access`. Returns false if it is exempt.
  bool report(const LocatedAccess& access, Race race);
  // For accesses that are ordered, and lack only a fence between their proxies.
  void report_unfenced(const Race& race) { report_race(context_, race); }

 private:
  struct WarpState {
    std::vector<CopyInFlight> copies;
    std::vector<SourceInFlight> sources;
  };

  struct BlockState {
    AccessHistory history;
    std::vector<WarpState> warps;
    std::vector<CopiedValues> copied_values;  // by entry
  };

  [[nodiscard]] Role role_of(const MemoryEvent& event) const {
    const AccessTraits& traits = event.traits;
    if (writes_memory(event.kind)) return traits.is_strong() ? kStrongWrite : kWrite;
    if (traits.ordering != Ordering::kRelaxed) return traits.is_strong() ? kStrongRead : kRead;
    return context_.launch().kernel->sites[event.site].use.steers_a_wait ? kStrongRead : kRead;
  }

  // Whether the access's scope is less than all that can reach its memory.
  [[nodiscard]] bool leaves_out_a_block(const LocatedAccess& access) const {
    const Scope scope = access.event.traits.scope;
    return access.allocation != nullptr ? scope < Scope::kDevice
                                        : scope == Scope::kBlock && context_.launch().has_peers();
  }

  [[gnu::always_inline]] void compare(const LocatedAccess& access, AccessHistory& history) {
    const MemoryEvent& event = access.event;
    const bool block_scoped = event.traits.is_strong() && leaves_out_a_block(access);
    const Role role = role_of(event);
    const Moment now = order_.stamp(event);
    const auto record = [&] {
      return PastAccess{access.shape, access.anchor, now,  event.site,
                        event.traits, event.kind,    role, block_scoped};
    };
    loads_.count_access();
    if (context_.replaying()) [[unlikely]] {
      loads_.replay(access, record());
    }
    if (event.kind == AccessKind::kAsyncLoad) start_reading(access, record(), history);
    if (writes_memory(event.kind)) {
      if (history.is_copied_from) check_sources(access, record());
      if (role == kWrite && access.shape->lanes_overlap)
        check_lanes_against_each_other(access, record());
    }
    const RoleSet rivals = history.rivals_of(event, role, block_scoped);
    if (!history.prepare(access.anchor, *access.shape, role, rivals, order_)) {
      check_each_line(access, record(), rivals, history);
    } else if (event.kind == AccessKind::kAsyncStore) {
      const AccessHistory::Index entry = history.add_entry(record());
      history.add_to_log(entry);
      start_copy(event, entry);
    } else {
      history.add_to_log(record());
    }
  }
  void compare_swap(const LocatedAccess& access, AccessHistory& history);

  void check_each_line(const LocatedAccess& access, const PastAccess& current, RoleSet rivals,
                       AccessHistory& history);
  void check_lanes_against_each_other(const LocatedAccess& access, const PastAccess& current);
  void start_copy(const MemoryEvent& event, AccessHistory::Index entry);
  void start_reading(const LocatedAccess& access, const PastAccess& current,
                     AccessHistory& history);
  void end_reading(std::vector<SourceInFlight>& sources, WarpId warp, LaneMask lanes,
                   uint32_t copy_id);
  void check_sources(const LocatedAccess& access, const PastAccess& current);

  LaunchContext& context_;
  HappensBefore& order_;
  RacingLoads& loads_;
  std::vector<BlockState> blocks_;  // by slot
};

}  // namespace lockstep::sim
