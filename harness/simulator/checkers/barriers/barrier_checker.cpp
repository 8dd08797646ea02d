#include "harness/simulator/checkers/barriers/barrier_checker.h"

#include <fmt/core.h>

#include <cassert>
#include <span>

namespace lockstep::sim {
namespace {

// The compiler may copy a barrier along with the code around it.
bool same_source(const KernelInfo& kernel, SiteId first, SiteId second) {
  const std::vector<SourceFrame> chain = source_chain(kernel, first);
  return !chain.empty() && chain == source_chain(kernel, second);
}

}  // namespace

Position BarrierChecker::WarpState::furthest_of(LaneMask lanes) const {
  Position position = furthest_of_all;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    position = std::max(position, furthest[lane] & -static_cast<Position>(has_lane(lanes, lane)));
  }
  return position;
}

void BarrierChecker::begin_block(uint32_t slot) {
  const Dim3& shape = context_.launch().block;
  BlockState& block = grow_to_slot(blocks_, slot);
  block.warps.resize(warp_count(shape));
  for (uint32_t index = 0; index < block.warps.size(); ++index) {
    WarpState& warp = block.warps[index];
    warp.live = lanes_of_warp(shape, index);
    if (context_.launch().kernel->is_barrier_free) continue;
    warp.at_cluster_barrier = 0;
    warp.furthest_of_all = 0;
    warp.furthest = {};
    warp.advances.clear();
    if (!warp.passes.empty()) warp.passes.clear();
  }
  block.arrivals.clear();
  block.cluster_arrival.reset();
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
  if (first != block.arrivals.end() && first->thread_count == 0) {
    note_bypasses(slot, 1, *first);
    for (WarpState& warp : block.warps) warp.advances.clear();
  }
  std::erase_if(block.arrivals,
                [&](const BarrierEvent& arrival) { return arrival.barrier == barrier; });
}

void BarrierChecker::arrive_in_cluster(const BarrierEvent& event) {
  BlockState& block = blocks_[event.warp.slot];
  block.warps[event.warp.index].at_cluster_barrier |= event.lanes;
  if (!block.cluster_arrival) block.cluster_arrival = event;
}

void BarrierChecker::complete_in_cluster(uint32_t slot) {
  const auto count = static_cast<uint32_t>(context_.launch().cluster.volume());
  const uint32_t first_slot = slot - slot % count;
  const std::span<BlockState> cluster = std::span(blocks_).subspan(first_slot, count);
  for (const BlockState& block : cluster) {
    if (!block.cluster_arrival) continue;
    note_bypasses(first_slot, count, *block.cluster_arrival);
    break;
  }
  for (BlockState& block : cluster) {
    block.cluster_arrival.reset();
    for (WarpState& warp : block.warps) {
      warp.at_cluster_barrier = 0;
      for (Advance& advance : warp.advances) advance.owing_cluster = 0;
    }
  }
}

void BarrierChecker::note_bypasses(uint32_t first_slot, uint32_t count,
                                   const BarrierEvent& barrier) {
  const std::span<BlockState> blocks = std::span(blocks_).subspan(first_slot, count);
  const auto waiters_reached = [&](Position position) {
    const auto has_reached = [&](const WarpState& warp) {
      return warp.live != 0 && warp.furthest_of(warp.live) >= position;
    };
    return position <= barrier.call.position_of(barrier.site) ||
           std::ranges::any_of(blocks, [&](const BlockState& block) {
             return std::ranges::any_of(block.warps, has_reached);
           });
  };
  const auto note = [&](const Bypass& bypass) {
    for (BlockState& block : blocks) {
      if (std::ranges::count(block.bypasses, bypass.position, &Bypass::position) == 0)
        block.bypasses.push_back(bypass);
    }
  };
  for (uint32_t slot = first_slot; slot < first_slot + count; ++slot) {
    for (uint32_t index = 0; index < blocks_[slot].warps.size(); ++index) {
      const WarpState& warp = blocks_[slot].warps[index];
      for (const auto [position, site, lanes, owing_cluster] : warp.advances) {
        // A thread may arrive at its cluster's barrier, go on, and exit with no wait.
        const LaneMask absent =
            barrier.barrier == kClusterBarrier ? owing_cluster & ~warp.at_cluster_barrier : lanes;
        const LaneMask exited = absent & ~warp.live;
        if (exited != 0 && !waiters_reached(position))
          note({{slot, index}, first_lane(exited), site, position, barrier});
      }
    }
  }
}

void BarrierChecker::check_bypasses(BlockState& block, SiteId site, Position position) {
  std::erase_if(block.bypasses, [&](const Bypass& bypass) {
    const bool is_same = bypass.site == site && bypass.position == position;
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
            .message = fmt::format(
                "some threads of a {} skip a barrier that the others wait at, and carry on",
                bypass.barrier.barrier == kClusterBarrier ? "cluster" : "block"),
            .parties = {
                party(bypass.barrier),
                context_.party({bypass.warp, bypass.lane, bypass.site}, "is already past it")}};
      });
}

Party BarrierChecker::party(const BarrierEvent& event) const {
  return context_.party(
      {event.warp, first_lane(event.lanes), event.site},
      event.barrier == kClusterBarrier
          ? "arrives at the cluster's barrier"
          : fmt::format("{} barrier {}", event.waits ? "waits at" : "arrives at", event.barrier));
}

}  // namespace lockstep::sim
