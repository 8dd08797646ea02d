#include "harness/simulator/checkers/barriers/barrier_checker.h"

#include <fmt/core.h>

#include <cassert>
#include <iterator>
#include <optional>
#include <tuple>

namespace lockstep::sim {
namespace {

// The compiler may copy a barrier along with the code around it. A debug build copies nothing, and
// its lines do not say where a function was inlined.
bool same_source(const KernelInfo& kernel, SiteId first, SiteId second) {
  const std::vector<SourceFrame> chain = source_chain(kernel, first);
  return !kernel.is_debug && !chain.empty() && chain == source_chain(kernel, second);
}

Position position_of(const BarrierEvent& event) { return event.call.position_of(event.site); }

// The instructions, or the calls that lead to them, in a function that holds both.
std::optional<std::pair<SiteId, SiteId>> in_one_function(const BarrierEvent& barrier,
                                                         const CallPlace& call, Position other) {
  const Position own = position_of(barrier);
  for (const CallPlace& place : {barrier.call, call, kKernelBody}) {
    if (place.holds(own) && place.holds(other) && place.site_at(own) != place.site_at(other))
      return std::pair(place.site_at(own), place.site_at(other));
  }
  return std::nullopt;
}

bool same_source(const KernelInfo& kernel, const BarrierEvent& first, const BarrierEvent& second) {
  if (first.site != second.site && !same_source(kernel, first.site, second.site)) return false;
  if (first.call == second.call) return true;
  const auto calls = in_one_function(first, second.call, position_of(second));
  return calls && same_source(kernel, calls->first, calls->second);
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
    warp.before_block_barrier = warp.before_cluster_barrier = 0;
    if (!warp.passes.empty()) warp.passes.clear();
  }
  block.arrivals.clear();
  block.meetings.clear();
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
  for (const uint32_t lane : LanesOf(lanes)) {
    Pass& pass = passes[lane];
    pass = enters ? Pass{pass.entries + 1, 0} : Pass{pass.entries, pass.number + 1};
  }
}

void BarrierChecker::check_passes(const BarrierEvent& first, const BarrierEvent& second) {
  std::vector<WarpState>& warps = blocks_[second.warp.slot].warps;
  const auto own = warps[second.warp.index].passes.find(second.site);
  if (own == warps[second.warp.index].passes.end() || first.site != second.site ||
      second.thread_count != 0) {
    return;
  }
  const Pass expected = warps[first.warp.index].passes[first.site][first_lane(first.lanes)];
  for (const uint32_t lane : LanesOf(second.lanes)) {
    if (own->second[lane].number == expected.number) continue;
    BarrierEvent late = second;
    late.lanes = lane_bit(lane);
    return context_.report({FindingKind::kBarrierDivergence, Severity::kError, second.site}, [&] {
      return Finding{
          .message = "threads of one block meet at a barrier in different passes of a loop",
          .parties = {party(late), party(first)}};
    });
  }
}

void BarrierChecker::check_exited_passes(const BarrierEvent& barrier) {
  const std::vector<WarpState>& warps = blocks_[barrier.warp.slot].warps;
  const auto waiters = warps[barrier.warp.index].passes.find(barrier.site);
  if (waiters == warps[barrier.warp.index].passes.end()) return;
  const Pass now = waiters->second[first_lane(barrier.lanes)];
  for (uint32_t index = 0; index < warps.size(); ++index) {
    const auto passes = warps[index].passes.find(barrier.site);
    if (passes == warps[index].passes.end()) continue;
    for (const uint32_t lane : LanesOf(~warps[index].live)) {
      const Pass last = passes->second[lane];
      if (last.entries != now.entries || last.number <= now.number) continue;
      return context_.report(
          {FindingKind::kBarrierDivergence, Severity::kError, barrier.site}, [&] {
            return Finding{
                .message = "some threads of a block skip a barrier in a pass of a loop",
                .parties = {party(barrier),
                            context_.party({{barrier.warp.slot, index}, lane, barrier.site},
                                           "went round it, and has exited")}};
          });
    }
  }
}

void BarrierChecker::check_pair(const BarrierEvent& first, const BarrierEvent& second) {
  const auto report_pair = [&](Severity severity, const char* message) {
    // It is the calls that differ, if both lead to one instruction.
    BarrierEvent early = first;
    BarrierEvent late = second;
    const auto calls = in_one_function(first, second.call, position_of(second));
    if (calls && first.site == second.site) std::tie(early.site, late.site) = *calls;
    context_.report({FindingKind::kBarrierDivergence, severity, late.site, early.site}, [&] {
      return Finding{.message = message, .parties = {party(late), party(early)}};
    });
  };
  if (first.thread_count != second.thread_count) {
    if (first.thread_count == 0 || second.thread_count == 0) return;
    return report_pair(Severity::kError, "threads give one barrier different thread counts");
  }
  // A thread count is how producers and consumers meet from different code on purpose.
  if (first.thread_count != 0 || (first.site == second.site && first.call == second.call)) return;
  // Triton's specialised warps meet the others so.
  if (context_.launch().kernel->is_triton && !first.aligned && !second.aligned) return;
  if (same_source(*context_.launch().kernel, first, second)) return;
  // PTX lets the unaligned form, which cooperative groups use, pair up across instructions.
  report_pair(first.aligned || second.aligned ? Severity::kError : Severity::kWarning,
              "threads of one block wait at different barriers, which release each other");
}

void BarrierChecker::complete(uint32_t slot, uint32_t barrier) {
  BlockState& block = blocks_[slot];
  const auto first = std::ranges::find(block.arrivals, barrier, &BarrierEvent::barrier);
  if (first != block.arrivals.end() && first->thread_count == 0) {
    note_bypasses(slot, 1, *first);
    check_exited_passes(*first);
    for (WarpState& warp : block.warps) warp.before_block_barrier = warp.advances.size();
  }
  std::erase_if(block.arrivals,
                [&](const BarrierEvent& arrival) { return arrival.barrier == barrier; });
}

void BarrierChecker::arrive_in_cluster(const BarrierEvent& event) {
  BlockState& block = blocks_[event.warp.slot];
  block.warps[event.warp.index].at_cluster_barrier |= event.lanes;
  block.arrivals.push_back(event);
}

void BarrierChecker::complete_in_cluster(uint32_t slot) {
  const auto count = static_cast<uint32_t>(context_.launch().cluster.volume());
  const uint32_t first_slot = slot - slot % count;
  const std::span<BlockState> cluster = std::span(blocks_).subspan(first_slot, count);
  const auto is_of_cluster = [](const BarrierEvent& arrival) {
    return arrival.barrier == kClusterBarrier;
  };
  std::vector<BarrierEvent> arrivals;
  for (BlockState& block : cluster) {
    std::ranges::copy_if(block.arrivals, std::back_inserter(arrivals), is_of_cluster);
    std::erase_if(block.arrivals, is_of_cluster);
  }
  if (!arrivals.empty()) {
    std::ranges::stable_sort(arrivals, {}, position_of);
    note_bypasses(first_slot, count, arrivals.front());
    check_meetings(cluster, arrivals);
  }
  for (BlockState& block : cluster) {
    for (WarpState& warp : block.warps) {
      warp.at_cluster_barrier = 0;
      warp.before_cluster_barrier = warp.advances.size();
    }
  }
}

// The late thread was a barrier ahead if it exits, and the early one then comes to the same place.
void BarrierChecker::check_meetings(std::span<BlockState> cluster,
                                    const std::vector<BarrierEvent>& arrivals) {
  const auto arrival_of = [&](const BarrierEvent& earlier) {
    return std::ranges::find_if(arrivals, [&](const BarrierEvent& arrival) {
      return arrival.warp.slot == earlier.warp.slot && arrival.warp.index == earlier.warp.index &&
             has_lane(arrival.lanes, first_lane(earlier.lanes));
    });
  };
  for (BlockState& block : cluster) {
    std::erase_if(block.meetings, [&](const Meeting& meeting) {
      const auto& [early, late] = meeting;
      const auto again = arrival_of(early);
      if (again == arrivals.end() || arrival_of(late) != arrivals.end()) return true;
      if (position_of(*again) != position_of(late)) return false;
      report({late.warp, first_lane(late.lanes), late.site, position_of(late), early}, late.call);
      return true;
    });
  }
  const BarrierEvent& early = arrivals.front();
  Position last = position_of(early);
  for (const BarrierEvent& late : arrivals) {
    if (std::exchange(last, position_of(late)) != position_of(late))
      blocks_[early.warp.slot].meetings.push_back({early, late});
  }
}

void BarrierChecker::note_bypasses(uint32_t first_slot, uint32_t count,
                                   const BarrierEvent& barrier) {
  const std::span<BlockState> blocks = std::span(blocks_).subspan(first_slot, count);
  const auto waiters_reached = [&](Position position) {
    const auto has_reached = [&](const WarpState& warp) {
      return warp.live != 0 && warp.furthest_of(warp.live) >= position;
    };
    return position <= position_of(barrier) ||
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
  const bool of_cluster = barrier.barrier == kClusterBarrier;
  for (uint32_t slot = first_slot; slot < first_slot + count; ++slot) {
    for (uint32_t index = 0; index < blocks_[slot].warps.size(); ++index) {
      const WarpState& warp = blocks_[slot].warps[index];
      // A thread may arrive at its cluster's barrier, go on, and exit with no wait.
      const LaneMask absent = ~warp.live & ~(of_cluster ? warp.at_cluster_barrier : 0);
      if (absent == 0) continue;
      const uint32_t old = of_cluster ? warp.before_cluster_barrier : warp.before_block_barrier;
      for (const auto [position, site, lanes] : std::span(warp.advances).subspan(old)) {
        const LaneMask exited = lanes & absent;
        if (exited != 0 && !waiters_reached(position))
          note({{slot, index}, first_lane(exited), site, position, barrier});
      }
    }
  }
}

void BarrierChecker::check_bypasses(BlockState& block, const MemoryEvent& event,
                                    Position position) {
  std::erase_if(block.bypasses, [&](const Bypass& bypass) {
    const bool is_same = bypass.site == event.site && bypass.position == position;
    if (is_same) report(bypass, *event.call);
    return is_same;
  });
}

EarlyReturns BarrierChecker::early_returns_to(const Bypass& bypass, const CallPlace& call) {
  const auto sites = in_one_function(bypass.barrier, call, bypass.position);
  if (!sites) return EarlyReturns::kNone;
  const auto [entry, is_new] = early_returns_.try_emplace(*sites);
  if (is_new) entry->second = early_returns(*context_.launch().kernel, sites->first, sites->second);
  return entry->second;
}

void BarrierChecker::report(const Bypass& bypass, const CallPlace& call) {
  // What has no single source line was merged by the compiler, from an early return and the rest.
  const std::vector<SourceFrame> source = source_chain(*context_.launch().kernel, bypass.site);
  if (!source.empty() && source.front().line == 0) return;
  const EarlyReturns returns = early_returns_to(bypass, call);
  if (returns == EarlyReturns::kAll) return;
  const bool may_be_a_return = source.empty() || returns == EarlyReturns::kSome;
  const Severity severity = may_be_a_return ? Severity::kWarning : Severity::kError;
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
