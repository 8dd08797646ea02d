#include "harness/simulator/checkers/race_report.h"

#include <fmt/core.h>

namespace lockstep::sim {
namespace {

const char* explain(RaceCause cause) {
  switch (cause) {
    case RaceCause::kConvergedWarp:
      return "lanes of a converged warp exchange data with no __syncwarp between";
    case RaceCause::kOnlyAnotherLaneSynchronised:
      return "another lane synchronised with the earlier thread, but no __syncwarp followed";
    case RaceCause::kNoFenceAfterAtomic:
      return "an atomic saw the earlier thread's release, but no fence followed it to acquire";
    case RaceCause::kSameInstruction:
      return "two lanes of one instruction store different values";
    case RaceCause::kCopyInFlight:
      return "the copy has not been waited for";
    case RaceCause::kDivergedWarp:
      return "the lanes are on different paths, with no __syncwarp between";
    case RaceCause::kOtherWarp:
      return "no barrier, or release and acquire, orders the two warps";
    case RaceCause::kOtherBlock:
      return "no release and acquire at device scope orders the two blocks";
    case RaceCause::kScopeTooNarrow:
      return "the threads are in different blocks, and one access has only block scope";
  }
  return "";
}

}  // namespace

RaceCause cause_of_race(const CurrentAccess& current, uint32_t lane,
                        const AccessHistory::Entry& earlier, uint32_t earlier_lane) {
  const Moment& then = earlier.access.moment;
  const WarpId warp = current.access.event.warp;
  const bool same_block = then.block == current.record.moment.block;
  const bool same_warp = same_block && then.warp == warp.index;
  if ((earlier.in_flight & lane_bit(earlier_lane)) != 0) return RaceCause::kCopyInFlight;
  if (is_strong(earlier.access.role) && is_strong(current.record.role))
    return RaceCause::kScopeTooNarrow;
  if (same_warp) {
    const LaneMask both = lane_bit(lane) | lane_bit(earlier_lane);
    const bool converged = is_subset(both, earlier.access.converged) ||
                           is_subset(both, current.record.converged) ||
                           current.order.converged_since(then.clock, warp, both);
    return converged ? RaceCause::kConvergedWarp : RaceCause::kDivergedWarp;
  }
  if (current.order.known_in_warp(then, earlier_lane, warp)) {
    return RaceCause::kOnlyAnotherLaneSynchronised;
  }
  if (current.order.seen_by_atomic(then, earlier_lane, warp)) return RaceCause::kNoFenceAfterAtomic;
  return same_block ? RaceCause::kOtherWarp : RaceCause::kOtherBlock;
}

void report_race(const CurrentAccess& current, const Race& race) {
  const MemoryEvent& event = current.access.event;
  const PastAccess& earlier = *race.earlier;
  const FindingKind kind =
      event.space == Space::kShared ? FindingKind::kSharedRace : FindingKind::kGlobalRace;
  current.context.report({kind, severity_of(race.cause), event.site, earlier.site}, [&] {
    const auto place = current.context.place_of(current.access.allocation, race.address);
    const Actor second = current.context.actor(event, race.lane);
    const Actor first =
        thread_actor(current.context.launch(), earlier.moment.block,
                     earlier.moment.warp * kWarpSize + race.earlier_lane, earlier.site,
                     describe_access(earlier.kind, earlier.shape->size_bytes));
    return Finding{
        .message = fmt::format("{} races with {} at offset {} of {}: {}", second.action,
                               first.action, place.offset, place.buffer, explain(race.cause)),
        .buffer = place.buffer,
        .actors = {second, first}};
  });
}

}  // namespace lockstep::sim
