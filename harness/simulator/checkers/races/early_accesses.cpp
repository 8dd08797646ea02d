#include "harness/simulator/checkers/races/early_accesses.h"

#include <algorithm>
#include <utility>

#include "harness/simulator/checkers/access_part.h"

namespace lockstep::sim {

void EarlyAccesses::begin_launch(const LaunchEvent& launch) {
  is_dependent_ = launch.is_dependent;
  overlap_ = {.awaits_before_release = !is_dependent_};
  waits_.clear();
  uses_.clear();
  non_coherent_uses_.clear();
}

void EarlyAccesses::begin_block(uint32_t slot) {
  if (!is_dependent_) return;
  constexpr size_t kMostWarps = 32;
  grow_to_slot(blocks_, slot) = {.waited = std::vector<LaneMask>(kMostWarps)};
}

void EarlyAccesses::end_block() {
  std::erase_if(waits_, [&](const Wait& wait) { return order_.is_sealed(wait.at); });
}

void EarlyAccesses::wait(WarpId warp, LaneMask lanes) {
  if (!is_dependent_) return;
  Block& block = blocks_[warp.slot];
  // The next kernel starts once every block has released it or ended.
  if (!block.has_released) overlap_.awaits_before_release = true;
  if ((lanes & ~block.waited[warp.index]) == 0) return;
  block.waited[warp.index] |= lanes;
  waits_.push_back({order_.tick(warp), lanes});
}

void EarlyAccesses::release_dependents(WarpId warp) {
  overlap_.releases_early = true;
  if (is_dependent_) blocks_[warp.slot].has_released = true;
}

LaneMask EarlyAccesses::early_lanes(const MemoryEvent& event) {
  LaneMask& waited = blocks_[event.warp.slot].waited[event.warp.index];
  const LaneMask issuers = event.issuers_of(event.active) & ~waited;
  if (issuers == 0) return 0;
  if (std::ranges::any_of(waits_, [&](const Wait& wait) {
        return (order_.ordered_lanes(wait.at, event.warp, issuers) & wait.lanes) != 0;
      })) {
    waited |= issuers;
    return 0;
  }
  return event.agent ? event.active : issuers;
}

void EarlyAccesses::record(const LocatedAccess& access) {
  const auto add_to = [&](Uses& uses, LaneMask lanes) {
    if (lanes == 0) return;
    const AccessPart part(access.event, lanes);
    BufferUse& use = uses[access.allocation->address];
    use.allocation = access.allocation;
    use.touch({part.event(), access.allocation}, context_);
  };
  const LaneMask early = early_lanes(access.event);
  add_to(uses_, early);
  if (access.event.traits.non_coherent) add_to(non_coherent_uses_, access.event.active & ~early);
}

Overlap EarlyAccesses::take() {
  for (auto& [address, use] : uses_) overlap_.early.push_back(use.take_footprint());
  for (auto& [address, use] : non_coherent_uses_)
    overlap_.non_coherent.push_back(use.take_footprint());
  return std::exchange(overlap_, {});
}

}  // namespace lockstep::sim
