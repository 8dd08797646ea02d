#include "harness/simulator/checkers/races/happens_before.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <utility>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/checkers/lanes.h"
#include "harness/simulator/checkers/launch_context.h"

namespace lockstep::sim {
namespace {

bool acquires(Ordering ordering) {
  return ordering == Ordering::kAcquire || ordering == Ordering::kAcquireRelease;
}

bool releases(Ordering ordering) {
  return ordering == Ordering::kRelease || ordering == Ordering::kAcquireRelease;
}

bool reaches_other_blocks(const MemoryEvent& event) {
  return event.space == Space::kGlobal && event.traits.scope >= Scope::kDevice;
}

// Offsets in shared memory are told apart by their block.
uint64_t word_of(const MemoryEvent& event, LaneMask lanes) {
  const uint64_t owner = event.space == Space::kShared ? event.owner_slot() : 0;
  return event.address(first_lane(lanes)) + (owner << 24);
}

}  // namespace

void HappensBefore::begin_launch(const LaunchEvent& launch) {
  block_shape_ = launch.block;
  cluster_size_ = static_cast<uint32_t>(launch.cluster.volume());
  for (BlockState& block : blocks_) block.resident = false;
  // Assigning drops the buckets too, which clear() would walk at every later launch.
  if (!released_.empty()) released_ = ReleasedByAddress();
  if (!last_release_of_block_.empty()) last_release_of_block_ = decltype(last_release_of_block_)();
}

void HappensBefore::begin_block(const BlockEvent& event) {
  BlockState& block = grow_to_slot(blocks_, event.slot);
  assert(!block.resident && event.index <= std::numeric_limits<uint32_t>::max());
  if (block.has_knowledge) block = BlockState();
  block.index = static_cast<uint32_t>(event.index);
  block.clock = 0;
  block.barrier_at = 0;
  block.resident = true;
  const uint32_t warps = warp_count(block_shape_);
  if (block.warps.size() < warps) block.warps.resize(warps);
  for (uint32_t index = 0; index < warps; ++index) {
    WarpState& warp = block.warps[index];
    warp.live = lanes_of_warp(block_shape_, index);
    warp.synced_at = 0;
  }
}

void HappensBefore::end_block(uint32_t slot) {
  assert(blocks_[slot].resident);
  blocks_[slot].resident = false;
}

// All that is ordered before what these lanes do next, their own past included.
Knowledge HappensBefore::snapshot(WarpId warp, LaneMask lanes) {
  BlockState& block = blocks_[warp.slot];
  const WarpState& state = state_of(warp);
  assert(lanes != 0 && state.synced_at <= block.clock && block.barrier_at <= block.clock);
  block.has_knowledge = true;
  Knowledge knowledge(
      block.index, block.barrier_at,
      {{warp.index, kAllLanes, state.synced_at}, {warp.index, lanes, block.advance_clock()}});
  knowledge.add(block.known);
  knowledge.add(state.known.of_any(lanes));
  return knowledge;
}

void HappensBefore::learn(WarpId warp, LaneMask lanes, const Knowledge& knowledge) {
  if (knowledge.empty()) return;
  blocks_[warp.slot].has_knowledge = true;
  state_of(warp).known.add(lanes, knowledge);
}

void HappensBefore::arrive_at_barrier(const BarrierEvent& event) {
  if (event.thread_count == 0) return;
  PartialBarrier& barrier = blocks_[event.warp.slot].barriers.at(event.barrier);
  barrier.arrived.add(snapshot(event.warp, event.lanes));
  if (event.waits) barrier.waiters.push_back(event);
}

bool HappensBefore::complete_barrier(uint32_t slot, uint32_t barrier_number) {
  BlockState& block = blocks_[slot];
  PartialBarrier& barrier = block.barriers.at(barrier_number);
  uint64_t waiting = 0;
  for (const BarrierEvent& waiter : barrier.waiters) waiting += std::popcount(waiter.lanes);
  const bool whole_block = barrier.arrived.empty() || waiting == block_shape_.volume();
  if (whole_block) {
    order_whole_block(block);
  } else {
    for (const BarrierEvent& waiter : barrier.waiters) {
      learn(waiter.warp, waiter.lanes, barrier.arrived);
    }
  }
  barrier.arrived = {};
  barrier.waiters.clear();
  return whole_block;
}

void HappensBefore::order_whole_block(BlockState& block) {
  block.barrier_at = block.advance_clock();
  if (!block.has_knowledge) return;
  block.before_barrier.fenced.add(std::exchange(block.since_barrier.fenced, {}));
  block.before_barrier.observed.absorb(block.since_barrier.observed);
  for (WarpState& warp : block.warps) {
    block.known.add(warp.known.of_any(kAllLanes));
    warp.known.clear();
    block.seen_by_atomics.absorb(warp.seen_by_atomics);
  }
}

void HappensBefore::sync_warp(WarpId warp, LaneMask lanes) {
  WarpState& state = state_of(warp);
  assert(lanes != 0 && is_subset(lanes, state.live));
  const bool whole_warp = is_subset(state.live, lanes);
  if (whole_warp) state.synced_at = blocks_[warp.slot].advance_clock();
  if (whole_warp && state.known.empty()) return;
  const Knowledge pooled = whole_warp ? state.known.of_any(kAllLanes) : snapshot(warp, lanes);
  state.known.forget(lanes);
  learn(warp, lanes, pooled);
}

void HappensBefore::fence(WarpId warp, LaneMask lanes, Ordering ordering, Scope scope) {
  BlockState& block = blocks_[warp.slot];
  WarpState& state = state_of(warp);
  block.has_knowledge = true;
  if (acquires(ordering)) {
    state.observed.block.move_to(lanes, state.known);
    if (reaches_peers(scope)) state.observed.cluster.move_to(lanes, state.known);
    if (scope >= Scope::kDevice) state.observed.device.move_to(lanes, state.known);
  }
  if (!releases(ordering)) return;
  // Lanes that fence together do not thereby order each other.
  Knowledge common(block.index, block.barrier_at, {{warp.index, kAllLanes, state.synced_at}});
  common.add(block.known);
  const Clock now = block.advance_clock();
  const auto release_into = [&](Fenced& fenced) {
    fenced.known.forget(lanes);
    fenced.known.add(lanes, common);
    fenced.known.add_own(lanes, state.known);
    for (const uint32_t lane : LanesOf(lanes)) fenced.at[lane] = now;
  };
  release_into(state.fenced.block);
  if (reaches_peers(scope)) release_into(state.fenced.cluster);
  if (scope >= Scope::kDevice) release_into(state.fenced.device);
}

void HappensBefore::fence_sequentially(WarpId warp, LaneMask lanes) {
  BlockState& block = blocks_[warp.slot];
  learn(warp, lanes, block.before_barrier.observed.all());
  block.since_barrier.fenced.add(snapshot(warp, lanes));
}

void HappensBefore::synchronise_through(const MemoryEvent& event, const ValueUse& of_result) {
  assert(event.traits.is_strong());
  const BlockState& block = blocks_[event.warp.slot];
  // Until something is released, there is nothing to pass on.
  if (!block.has_knowledge && released_.empty() && !releases(event.traits.ordering) &&
      !has_peers()) {
    return;
  }
  for (LaneMask rest = event.active; rest != 0;) {
    LaneMask lanes = 0;
    for (const uint32_t lane : LanesOf(rest)) {
      if (event.address(lane) == event.address(first_lane(rest))) lanes |= lane_bit(lane);
    }
    rest &= ~lanes;
    // Any of these lanes may have been the last, and seen the releases of the others.
    if (writes_memory(event.kind)) release(event, lanes);
    if (event.kind == AccessKind::kLoad || event.kind == AccessKind::kAtomic) {
      acquire(event, lanes, of_result.may_decide());
    }
  }
}

void HappensBefore::acquire(const MemoryEvent& event, LaneMask lanes, bool is_tested) {
  BlockState& block = blocks_[event.warp.slot];
  WarpState& state = state_of(event.warp);
  const auto read_from = [&](const ReleasedByAddress& words, Observations& observed) {
    const auto word = words.find(word_of(event, lanes));
    if (word == words.end()) return;
    const Knowledge& carried = word->second.knowledge;
    block.has_knowledge = true;
    if (acquires(event.traits.ordering)) return state.known.add(lanes, carried);
    observed.add(lanes, carried);
    if (&observed == &state.observed.device) block.since_barrier.observed.add(lanes, carried);
    if (event.kind == AccessKind::kAtomic && is_tested) state.seen_by_atomics.add(lanes, carried);
  };
  read_from(block.released, state.observed.block);
  if (reaches_peers(event.traits.scope))
    read_from(first_of_cluster(event.warp.slot).released_in_cluster, state.observed.cluster);
  if (reaches_other_blocks(event)) read_from(released_, state.observed.device);
}

Knowledge HappensBefore::fenced_past(const Fenced& fenced, WarpId warp, LaneMask lanes) const {
  Knowledge past = fenced.known.of_any(lanes);
  if (past.empty()) return past;
  std::vector<Knowledge::Fact> own;
  for (const uint32_t lane : LanesOf(lanes)) {
    own.push_back({warp.index, lane_bit(lane), fenced.at[lane]});
  }
  past.add(Knowledge(blocks_[warp.slot].index, 0, own));
  return past;
}

void HappensBefore::release(const MemoryEvent& event, LaneMask lanes) {
  const WarpState& state = state_of(event.warp);
  ByScope<Knowledge> past;
  if (releases(event.traits.ordering)) {
    past.block = past.cluster = past.device = snapshot(event.warp, lanes);
  } else {
    past = {fenced_past(state.fenced.block, event.warp, lanes),
            fenced_past(state.fenced.cluster, event.warp, lanes),
            fenced_past(state.fenced.device, event.warp, lanes)};
    past.device.add(blocks_[event.warp.slot].before_barrier.fenced);
  }
  const Moment now = tick(event.warp);
  const uint64_t address = word_of(event, lanes);
  publish(blocks_[event.warp.slot].released, address, is_atomic(event.kind), {past.block, now});
  if (reaches_peers(event.traits.scope)) {
    publish(first_of_cluster(event.warp.slot).released_in_cluster, address, is_atomic(event.kind),
            {past.cluster, now});
  }
  if (!reaches_other_blocks(event)) return;
  publish(released_, address, is_atomic(event.kind), {past.device, now});
  // It may pass on what it knows of its peers.
  const uint32_t first_slot = event.warp.slot - event.warp.slot % cluster_size_;
  for (uint32_t rank = 0; rank < cluster_size_ && !past.device.empty(); ++rank) {
    const BlockState& member = blocks_[first_slot + rank];
    last_release_of_block_[member.index] = member.clock;
  }
}

// An atomic passes on what the word already carried. A store starts afresh, unless it follows the
// same warp's own release.
void HappensBefore::publish(ReleasedByAddress& words, uint64_t address, bool is_atomic,
                            const Released& released) {
  if (released.knowledge.empty() && (is_atomic || !words.contains(address))) return;
  Released& word = words[address];
  const bool same_writer = word.last_write.block == released.last_write.block &&
                           word.last_write.warp == released.last_write.warp;
  if (!is_atomic && !same_writer) word.knowledge = {};
  word.knowledge.add(released.knowledge);
  word.last_write = released.last_write;
}

Past HappensBefore::past_of(WarpId warp, uint32_t lane) {
  BlockState& block = blocks_[warp.slot];
  WarpState& state = state_of(warp);
  Past past = {block.index, warp.index, lane, block.barrier_at, state.synced_at, block.known};
  past.known.add(state.known.of_any(lane_bit(lane)));
  past.known.add(block.seen_by_atomics.all());
  past.known.add(state.seen_by_atomics.all());
  return past;
}

bool HappensBefore::known_in_warp(const Moment& earlier, uint32_t earlier_lane, WarpId warp) const {
  const Knowledge known = blocks_[warp.slot].warps[warp.index].known.of_any(kAllLanes);
  return (known.lanes_at(earlier) & lane_bit(earlier_lane)) != 0;
}

bool HappensBefore::seen_by_atomic(const Moment& earlier, uint32_t earlier_lane,
                                   WarpId warp) const {
  const BlockState& block = blocks_[warp.slot];
  const LaneMask seen = block.seen_by_atomics.lanes_at(earlier) |
                        block.warps[warp.index].seen_by_atomics.lanes_at(earlier);
  return (seen & lane_bit(earlier_lane)) != 0;
}

bool HappensBefore::is_sealed(const Moment& moment) const {
  for (const BlockState& block : blocks_) {
    if (block.resident && block.index == moment.block) return false;
  }
  const auto release = last_release_of_block_.find(moment.block);
  return release == last_release_of_block_.end() ||
         (release->second < moment.clock && !moment.agent());
}

}  // namespace lockstep::sim
