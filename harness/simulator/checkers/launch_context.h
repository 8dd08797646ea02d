// What every checker needs to know of the running launch, and the way that they report.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/simulator/checkers/footprint.h"
#include "harness/simulator/events/events.h"
#include "harness/simulator/memory/allocation.h"
#include "harness/verdict/finding_list.h"

namespace lockstep::sim {

// "4-byte store", "8-byte atomic", "wgmma's read".
std::string describe_access(AccessKind kind, uint32_t size_bytes, Agent agent);

// "decides a branch", "is stored in global memory".
const char* describe_use(ValueUseKind use);

class LaunchContext {
 public:
  explicit LaunchContext(FindingList& findings) : findings_(findings) {}

  void begin_launch(const LaunchEvent& launch);
  // A replay finds nothing new of its own, so its reports are dropped.
  void set_replaying(bool replaying) { replaying_ = replaying; }
  [[nodiscard]] bool replaying() const { return replaying_; }
  void begin_block(const BlockEvent& block);
  void arrive_at_barrier(const BarrierEvent& event) {
    intervals_[event.warp.slot].next = event.site;
  }
  void pass_whole_block_barrier(uint32_t slot) { intervals_[slot].last = intervals_[slot].next; }

  [[nodiscard]] const LaunchEvent& launch() const { return launch_; }
  [[nodiscard]] const BlockEvent& block(uint32_t slot) const { return blocks_[slot]; }

  [[nodiscard]] uint64_t shared_bytes() const { return shared_ranges_.back().end; }
  // The first such variable, or the dynamic part. Null if there is none.
  [[nodiscard]] const ByteRange* shared_range_ending_after(uint64_t offset) const {
    if (offset >= shared_bytes()) return nullptr;
    const ByteRange* range = first_range_of_cell_[offset / kSharedGapBytes];
    while (offset >= range->end) ++range;
    return range;
  }

  // The buffer or shared variable that an address is in or nearest to, and its offset there.
  struct Place {
    Resource buffer;
    int64_t offset;
  };
  [[nodiscard]] Place place_of(const Allocation* allocation, uint64_t address) const;

  [[nodiscard]] Party party(const MemoryEvent& event, uint32_t lane) const;
  [[nodiscard]] Party party(const LaneAt& where, std::string action) const;
  [[nodiscard]] FindingList& findings() const { return findings_; }

  // The barrier of the whole block that it passed last. One barrier that is missing after it
  // explains all that goes wrong in shared memory until the next, so this gives a finding's cause.
  static constexpr SiteId kNoBarrier = UINT32_MAX;
  [[nodiscard]] SiteId last_barrier(uint32_t slot) const { return intervals_[slot].last; }
  [[nodiscard]] std::string cause_after(SiteId barrier) const;

  // What makes two reports within a launch the same.
  struct Identity {
    FindingKind kind;
    Severity severity;
    SiteId site;
    SiteId other_site = 0;

    auto operator<=>(const Identity&) const = default;
  };

  // A buggy loop reports millions of times, so `make` is called only for the first. It returns a
  // Finding, whose kind, severity and kernel are filled in here.
  template <typename MakeFinding>
  void report(const Identity& identity, const MakeFinding& make) {
    if (!replaying_ && !count_repeat(identity)) add(identity, make());
  }

 private:
  struct BarrierInterval {
    SiteId last = kNoBarrier;
    SiteId next = kNoBarrier;
  };

  bool count_repeat(const Identity& identity);
  void add(const Identity& identity, Finding finding);

  FindingList& findings_;
  LaunchEvent launch_;
  bool replaying_ = false;
  std::vector<BlockEvent> blocks_;          // by slot
  std::vector<BarrierInterval> intervals_;  // by slot
  std::vector<ByteRange> shared_ranges_;    // the static variables, then the dynamic part
  std::vector<const ByteRange*> first_range_of_cell_;  // A cell is as long as a gap.
  std::map<Identity, size_t> reported_;
};

// The element for a slot, which may be the first block ever to have it.
template <typename State>
State& grow_to_slot(std::vector<State>& states, uint32_t slot) {
  if (slot >= states.size()) states.resize(slot + 1);
  return states[slot];
}

}  // namespace lockstep::sim
