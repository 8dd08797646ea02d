#include "harness/simulator/checkers/barrier_checker.h"

#include <fmt/core.h>

#include <utility>

namespace lockstep::sim {
namespace {

// The compiler may copy a barrier along with the code around it.
bool same_source(const KernelInfo& kernel, SiteId first, SiteId second) {
  const std::vector<SourceFrame> chain = source_chain(kernel, first);
  return !chain.empty() && chain == source_chain(kernel, second);
}

}  // namespace

SiteId BarrierChecker::WarpState::furthest_of(LaneMask lanes) const {
  SiteId site = furthest_of_all;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    site = std::max(site, furthest[lane] & -(lanes >> lane & 1));
  }
  return site;
}

void BarrierChecker::begin_block(uint32_t slot) {
  const Dim3& shape = context_.launch().block;
  BlockState& block = grow_to_slot(blocks_, slot);
  block.warps.assign(warp_count(shape), {});
  for (uint32_t warp = 0; warp < block.warps.size(); ++warp) {
    block.warps[warp].live = lanes_of_warp(shape, warp);
  }
  block.arrivals.clear();
  block.exits.clear();
  block.bypasses.clear();
}

void BarrierChecker::arrive(const BarrierEvent& event) {
  std::vector<BarrierEvent>& arrivals = blocks_[event.warp.slot].arrivals;
  const auto first = std::ranges::find(arrivals, event.barrier, &BarrierEvent::barrier);
  if (first != arrivals.end()) check_pair(*first, event);
  arrivals.push_back(event);
}

void BarrierChecker::check_pair(const BarrierEvent& first, const BarrierEvent& second) {
  const auto report_pair = [&](Severity severity, const char* message) {
    context_.report({FindingKind::kBarrierDivergence, severity, second.site, first.site}, [&] {
      return Finding{.message = message, .actors = {actor(second), actor(first)}};
    });
  };
  if (first.thread_count != second.thread_count) {
    if (first.thread_count == 0 || second.thread_count == 0) return;
    return report_pair(Severity::kError, "threads give one barrier different thread counts");
  }
  // A thread count is how producers and consumers meet from different code on purpose.
  if (first.site == second.site || first.thread_count != 0) return;
  if (same_source(*context_.launch().kernel, first.site, second.site)) return;
  // PTX lets the unaligned form, which cooperative groups use, pair up across instructions.
  report_pair(first.aligned || second.aligned ? Severity::kError : Severity::kWarning,
              "threads of one block wait at different barriers, which release each other");
}

void BarrierChecker::complete(uint32_t slot, uint32_t barrier) {
  BlockState& block = blocks_[slot];
  const auto first = std::ranges::find(block.arrivals, barrier, &BarrierEvent::barrier);
  if (first != block.arrivals.end() && first->thread_count == 0 && !block.exits.empty()) {
    note_bypasses(block, *first);
  }
  std::erase_if(block.arrivals,
                [&](const BarrierEvent& arrival) { return arrival.barrier == barrier; });
}

void BarrierChecker::exit(WarpId warp, LaneMask lanes) {
  BlockState& block = blocks_[warp.slot];
  WarpState& state = block.warps[warp.index];
  const SiteId furthest = state.furthest_of(lanes);
  uint32_t lane = first_lane(lanes);
  if (furthest != state.furthest_of_all) {
    while ((lanes & lane_bit(lane)) == 0 || state.furthest[lane] != furthest) ++lane;
  }
  block.exits.push_back({warp, lane, furthest});
  state.live &= ~lanes;
}

void BarrierChecker::note_bypasses(BlockState& block, const BarrierEvent& barrier) {
  SiteId waiters_reached = barrier.site;
  for (const WarpState& warp : block.warps) {
    if (warp.live != 0) waiters_reached = std::max(waiters_reached, warp.furthest_of(warp.live));
  }
  for (const Exit& exit : block.exits) {
    if (exit.furthest > waiters_reached) block.bypasses.push_back({exit, barrier});
  }
  block.exits.clear();
}

void BarrierChecker::check_bypasses(BlockState& block, const MemoryEvent& event) {
  std::erase_if(block.bypasses, [&](const Bypass& bypass) {
    if (bypass.exit.furthest == event.site) report(bypass);
    return bypass.exit.furthest == event.site;
  });
}

void BarrierChecker::report(const Bypass& bypass) {
  const Exit& exit = bypass.exit;
  // The compiler also merges an early return's last store with the kernel's own last store. What it
  // has merged has no single source line.
  const std::vector<SourceFrame> source = source_chain(*context_.launch().kernel, exit.furthest);
  const bool merged = !source.empty() && source.front().line == 0;
  const Severity severity = merged ? Severity::kWarning : Severity::kError;
  context_.report(
      {FindingKind::kBarrierDivergence, severity, bypass.barrier.site, exit.furthest}, [&] {
        return Finding{
            .message =
                "some threads of a block skip a barrier that the others wait at, and carry on",
            .actors = {actor(bypass.barrier),
                       actor(exit.warp, exit.lane, exit.furthest, "is already past it")}};
      });
}

Actor BarrierChecker::actor(WarpId warp, uint32_t lane, SiteId site, std::string action) const {
  return thread_actor(context_.launch(), context_.block(warp.slot).index,
                      warp.index * kWarpSize + lane, site, std::move(action));
}

Actor BarrierChecker::actor(const BarrierEvent& event) const {
  return actor(
      event.warp, first_lane(event.lanes), event.site,
      fmt::format("{} barrier {}", event.waits ? "waits at" : "arrives at", event.barrier));
}

}  // namespace lockstep::sim
