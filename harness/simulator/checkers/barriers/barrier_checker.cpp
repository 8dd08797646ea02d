#include "harness/simulator/checkers/barriers/barrier_checker.h"

#include <fmt/core.h>

#include <cassert>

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
    site = std::max(site, furthest[lane] & -static_cast<SiteId>(has_lane(lanes, lane)));
  }
  return site;
}

void BarrierChecker::begin_block(uint32_t slot) {
  const Dim3& shape = context_.launch().block;
  BlockState& block = grow_to_slot(blocks_, slot);
  block.warps.resize(warp_count(shape));
  for (uint32_t index = 0; index < block.warps.size(); ++index) {
    WarpState& warp = block.warps[index];
    warp.live = lanes_of_warp(shape, index);
    if (context_.launch().kernel->is_barrier_free) continue;
    warp.furthest_of_all = 0;
    warp.furthest = {};
    warp.advances.clear();
    if (!warp.passes.empty()) warp.passes.clear();
  }
  block.arrivals.clear();
  block.bypasses.clear();
}

void BarrierChecker::arrive(const BarrierEvent& event) {
  assert(event.lanes != 0 &&
         is_subset(event.lanes, blocks_[event.warp.slot].warps[event.warp.index].live));
  std::vector<BarrierEvent>& arrivals = blocks_[event.warp.slot].arrivals;
  const auto first = std::ranges::find(arrivals, event.barrier, &BarrierEvent::barrier);
  if (first != arrivals.end()) check_pair(*first, event);
  check_passes(first != arrivals.end() ? *first : event, event);
  arrivals.push_back(event);
}

void BarrierChecker::count_pass(WarpId warp, LaneMask lanes, SiteId barrier, bool enters) {
  auto& passes = blocks_[warp.slot].warps[warp.index].passes[barrier];
  for (const uint32_t lane : LanesOf(lanes)) passes[lane] = enters ? 0 : passes[lane] + 1;
}

void BarrierChecker::check_passes(const BarrierEvent& first, const BarrierEvent& second) {
  std::vector<WarpState>& warps = blocks_[second.warp.slot].warps;
  const auto own = warps[second.warp.index].passes.find(second.site);
  if (own == warps[second.warp.index].passes.end() || first.site != second.site ||
      second.thread_count != 0) {
    return;
  }
  const uint32_t expected = warps[first.warp.index].passes[first.site][first_lane(first.lanes)];
  for (const uint32_t lane : LanesOf(second.lanes)) {
    if (own->second[lane] == expected) continue;
    BarrierEvent late = second;
    late.lanes = lane_bit(lane);
    return context_.report({FindingKind::kBarrierDivergence, Severity::kError, second.site}, [&] {
      return Finding{
          .message = "threads of one block meet at a barrier in different passes of a loop",
          .parties = {party(late), party(first)}};
    });
  }
}

void BarrierChecker::check_pair(const BarrierEvent& first, const BarrierEvent& second) {
  const auto report_pair = [&](Severity severity, const char* message) {
    context_.report({FindingKind::kBarrierDivergence, severity, second.site, first.site}, [&] {
      return Finding{.message = message, .parties = {party(second), party(first)}};
    });
  };
  if (first.thread_count != second.thread_count) {
    if (first.thread_count == 0 || second.thread_count == 0) return;
    return report_pair(Severity::kError, "threads give one barrier different thread counts");
  }
  // A thread count is how producers and consumers meet from different code on purpose.
  if (first.site == second.site || first.thread_count != 0) return;
  // Triton's specialised warps meet the others so.
  if (context_.launch().kernel->is_triton && !first.aligned && !second.aligned) return;
  if (same_source(*context_.launch().kernel, first.site, second.site)) return;
  // PTX lets the unaligned form, which cooperative groups use, pair up across instructions.
  report_pair(first.aligned || second.aligned ? Severity::kError : Severity::kWarning,
              "threads of one block wait at different barriers, which release each other");
}

void BarrierChecker::complete(uint32_t slot, uint32_t barrier) {
  BlockState& block = blocks_[slot];
  const auto first = std::ranges::find(block.arrivals, barrier, &BarrierEvent::barrier);
  if (first != block.arrivals.end() && first->thread_count == 0) note_bypasses(block, *first);
  std::erase_if(block.arrivals,
                [&](const BarrierEvent& arrival) { return arrival.barrier == barrier; });
}

void BarrierChecker::note_bypasses(BlockState& block, const BarrierEvent& barrier) {
  const auto waiters_reached = [&](SiteId site) {
    return site <= barrier.site || std::ranges::any_of(block.warps, [&](const WarpState& warp) {
             return warp.live != 0 && warp.furthest_of(warp.live) >= site;
           });
  };
  for (uint32_t index = 0; index < block.warps.size(); ++index) {
    WarpState& warp = block.warps[index];
    for (const auto [site, call_path, lanes] : warp.advances) {
      const LaneMask exited = lanes & ~warp.live;
      if (exited == 0 || waiters_reached(site) ||
          std::ranges::find(block.bypasses, site, &Bypass::site) != block.bypasses.end()) {
        continue;
      }
      block.bypasses.push_back(
          {{barrier.warp.slot, index}, first_lane(exited), site, call_path, barrier});
    }
    warp.advances.clear();
  }
}

void BarrierChecker::check_bypasses(BlockState& block, const MemoryEvent& event) {
  std::erase_if(block.bypasses, [&](const Bypass& bypass) {
    const bool is_same = bypass.site == event.site && bypass.call_path == event.call_path;
    if (is_same) report(bypass);
    return is_same;
  });
}

void BarrierChecker::report(const Bypass& bypass) {
  // The compiler also merges an early return's last store with the kernel's own last store. What it
  // has merged has no single source line, and with no lines at all the two cannot be told apart.
  const std::vector<SourceFrame> source = source_chain(*context_.launch().kernel, bypass.site);
  if (!source.empty() && source.front().line == 0) return;
  const Severity severity = source.empty() ? Severity::kWarning : Severity::kError;
  context_.report(
      {FindingKind::kBarrierDivergence, severity, bypass.barrier.site, bypass.site}, [&] {
        return Finding{
            .message =
                "some threads of a block skip a barrier that the others wait at, and carry on",
            .parties = {
                party(bypass.barrier),
                context_.party({bypass.warp, bypass.lane, bypass.site}, "is already past it")}};
      });
}

Party BarrierChecker::party(const BarrierEvent& event) const {
  return context_.party(
      {event.warp, first_lane(event.lanes), event.site},
      fmt::format("{} barrier {}", event.waits ? "waits at" : "arrives at", event.barrier));
}

}  // namespace lockstep::sim
