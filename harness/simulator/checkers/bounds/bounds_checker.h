// Bounds, alignment and use after free, in global, shared and local memory.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/checkers/launch_context.h"
#include "harness/simulator/memory/device_memory.h"

namespace lockstep::sim {

class BoundsChecker {
 public:
  BoundsChecker(DeviceMemory& memory, LaunchContext& context)
      : memory_(memory), context_(context) {}

  // The quick tests: whether all lanes lie within one buffer, variable or stack.
  [[nodiscard]] Allocation* allocation_holding(uint64_t begin, uint64_t size_bytes) const {
    Allocation* allocation = memory_.find(begin);
    return allocation != nullptr && allocation->contains(begin, size_bytes) ? allocation : nullptr;
  }
  [[nodiscard]] const ByteRange* shared_range_holding(SiteId site, uint64_t begin,
                                                      uint64_t size_bytes) const {
    const Pointee& meant = context_.launch().kernel->sites[site].pointee;
    const ByteRange* range = context_.shared_range_ending_after(begin);
    if (range == nullptr || (meant.kind == Pointee::Kind::kShared && meant.offset != range->begin))
      return nullptr;
    return begin >= range->begin && size_bytes <= range->end - begin ? range : nullptr;
  }
  [[nodiscard]] static bool frames_hold(const MemoryEvent& event, uint64_t begin,
                                        uint64_t size_bytes) {
    return begin < event.local_bytes && size_bytes <= event.local_bytes - begin;
  }

  // What those tests and the alignment come to, found lane by lane.
  [[nodiscard]] bool lanes_share_a_holder(const MemoryEvent& event) const;

  // For an event that fails them: reports each bad lane, and returns the others in groups that
  // pass.
  std::vector<LaneMask> sort_lanes(const MemoryEvent& event);

 private:
  // What holds a valid access, told apart by address alone; null for an invalid one.
  [[nodiscard]] const void* holder_of(const MemoryEvent& event, uint64_t address) const;
  void report(const MemoryEvent& event, uint32_t lane, bool in_bounds);
  [[nodiscard]] Finding describe(const MemoryEvent& event, uint32_t lane, FindingKind kind) const;

  DeviceMemory& memory_;
  LaunchContext& context_;
};

}  // namespace lockstep::sim
