#include "harness/simulator/exec/machine/waiting.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <span>
#include <utility>

#include "harness/simulator/exec/machine/calls.h"
#include "harness/simulator/exec/machine/interpreter.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

// A warp has at most one group for each lane.
class GroupList {
 public:
  void add(const LaneGroup& group) {
    assert(count_ < groups_.size());
    groups_[count_++] = group;
  }
  [[nodiscard]] std::span<const LaneGroup> all() const { return {groups_.data(), count_}; }

 private:
  std::array<LaneGroup, kWarpSize> groups_;
  size_t count_ = 0;
};

// Takes `lanes` out of the warp's groups.
GroupList take_lanes(Warp& warp, LaneMask lanes) {
  GroupList taken;
  for (LaneGroup& group : warp.groups) {
    LaneGroup part = group;
    part.lanes &= lanes;
    group.lanes &= ~lanes;
    if (part.lanes != 0) taken.add(part);
  }
  std::erase_if(warp.groups, [](const LaneGroup& group) { return group.lanes == 0; });
  return taken;
}

bool can_meet(const Instruction& a, const Instruction& b) {
  return &a == &b || (!a.aligned && !b.aligned && a.handler == b.handler && a.variant == b.variant);
}

// The lanes at instructions like `collective` that wait only for one another.
LaneMask complete_lanes(const Context& context, const Instruction& collective) {
  Row<LaneMask> members;
  LaneMask lanes = 0;
  for (const LaneGroup& group : context.warp->groups) {
    const Instruction& instruction = context.program.code[group.pc];
    if (group.waiting != Waiting::kAtCollective || !can_meet(instruction, collective)) continue;
    copy_lanes(&members, context.row(instruction.sources[0]), Width::k32, group.lanes);
    lanes |= group.lanes;
  }
  for (LaneMask before = 0; before != lanes;) {
    before = lanes;
    for (const uint32_t lane : LanesOf(before)) {
      if ((members[lane] & context.warp->alive & ~lanes) != 0) lanes &= ~kLaneBits[lane];
    }
  }
  return lanes;
}

// Lanes at different instructions bring their operands to common rows, and fetch their results.
void run_across_instructions(Context& context, std::span<const LaneGroup> groups, LaneMask lanes) {
  Instruction joint = context.program.code[groups.front().pc];
  assert(!joint.aligned && joint.source_count + joint.result_count <= int{kExchangeRows});
  const auto copy = [&](Slot to, Slot from, Width width, LaneMask copied) {
    copy_lanes(context.registers + to, context.row(from), width, copied);
    context.warp->marks.copy(to, from, copied);
  };
  Slot slot = kExchangeSlot;
  for (size_t i = 0; i < joint.source_count; ++i, slot += row_bytes(Width::k64)) {
    joint.sources[i] = slot;
    for (const LaneGroup& group : groups) {
      copy(slot, context.program.code[group.pc].sources[i], joint.source_widths[i], group.lanes);
    }
  }
  for (size_t i = 0; i < joint.result_count; ++i, slot += row_bytes(Width::k64)) {
    joint.results[i] = slot;
  }
  run_handler(context, joint, lanes);
  for (size_t i = 0; i < joint.result_count; ++i) {
    for (const LaneGroup& group : groups) {
      copy(context.program.code[group.pc].results[i], joint.results[i], joint.result_widths[i],
           group.lanes);
    }
  }
}

bool release_one_collective(Context& context) {
  for (const LaneGroup& waiter : context.warp->groups) {
    if (waiter.waiting != Waiting::kAtCollective) continue;
    const Instruction& collective = context.program.code[waiter.pc];
    const LaneMask lanes = complete_lanes(context, collective);
    if (lanes == 0) continue;

    const GroupList released = take_lanes(*context.warp, lanes);
    if (released.all().size() == 1) {
      run_handler(context, context.program.code[released.all().front().pc], lanes);
    } else {
      run_across_instructions(context, released.all(), lanes);
    }
    for (const LaneGroup& group : released.all()) {
      place(context, {.pc = group.pc + 1, .lanes = group.lanes, .call_depth = group.call_depth});
    }
    return true;
  }
  return false;
}

void release_collectives(Context& context) {
  while (release_one_collective(context)) {
  }
}

void write_reduction(Warp& warp, const Instruction& instruction, const Barrier& barrier,
                     LaneMask lanes) {
  const auto form = static_cast<BarrierForm>(instruction.variant);
  Row<uint32_t> result;
  if (form == BarrierForm::kCount) {
    result.fill(barrier.true_votes);
  } else {
    const bool holds =
        form == BarrierForm::kAnd ? barrier.false_votes == 0 : barrier.true_votes > 0;
    result[0] = holds ? kAllLanes : 0;
  }
  copy_lanes(warp.row(instruction.results[0]), &result, instruction.result_widths[0], lanes);
}

void resume_from_barrier(Context& context, Warp& warp, uint32_t id) {
  bool several = false;
  for (LaneGroup& group : warp.groups) {
    if (group.waiting != Waiting::kAtBarrier || group.barrier != id) continue;
    const Instruction& instruction = context.program.code[group.pc];
    assert(instruction.step == Step::kBarrier);
    if (instruction.result_count > 0) {
      write_reduction(warp, instruction, context.block->barriers[id], group.lanes);
    }
    several = group.lanes != warp.alive;
    group = {.pc = instruction.next, .lanes = group.lanes, .call_depth = group.call_depth};
    warp.ready = true;
  }
  if (several) {  // some may now be at the same place
    Warp* const current = std::exchange(context.warp, &warp);
    const GroupList groups = take_lanes(warp, kAllLanes);
    for (const LaneGroup& group : groups.all()) place(context, group);
    context.warp = current;
  }
}

// Counts the current warp once all its lanes are in, and opens the barrier once all warps are.
void update_barrier(Context& context, uint32_t id) {
  Block& block = *context.block;
  Barrier& barrier = block.barriers[id];
  const Warp& warp = *context.warp;
  LaneMask& lanes = barrier.lanes[warp.id.index];
  assert((block.busy_barriers >> id & 1) != 0);
  if (lanes != 0 && (warp.alive & ~lanes) == 0) {
    lanes = 0;
    barrier.arrived_warps |= 1U << warp.id.index;
    ++barrier.arrivals;
  }
  const bool whole_block =
      barrier.expected_warps == 0 || barrier.expected_warps == block.warp_count;
  const bool complete = whole_block ? (block.live_warps & ~barrier.arrived_warps) == 0
                                    : barrier.arrivals >= barrier.expected_warps;
  if (!complete) return;

  assert(barrier.arrivals >= static_cast<uint32_t>(std::popcount(barrier.arrived_warps)));
  if (context.observer != nullptr) context.observer->on_barrier_complete(block.slot, id);
  for (const uint32_t index : SetBits(barrier.arrived_warps)) {
    resume_from_barrier(context, block.warps[index], id);
  }
  barrier.arrived_warps = barrier.arrivals = barrier.true_votes = barrier.false_votes = 0;
  if (whole_block) block.busy_barriers &= ~(1U << id);
}

}  // namespace

LaneMask members_of(const Context& context, const Instruction& collective, LaneMask lanes) {
  const Row<LaneMask>& masks = context.source<LaneMask>(collective, 0);
  LaneMask members = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    members |= masks[lane] & (has_lane(lanes, lane) ? kAllLanes : 0);
  }
  return members;
}

void wait_at_collective(Context& context, LaneGroup group) {
  assert(context.program.code[group.pc].step == Step::kCollective);
  group.waiting = Waiting::kAtCollective;
  place(context, group);
  release_collectives(context);
}

void arrive_at_barrier(Context& context, const Instruction& instruction, LaneGroup group) {
  const uint32_t lane = first_lane(group.lanes);
  const uint32_t id = context.source<uint32_t>(instruction, 0)[lane];
  const uint32_t thread_count = context.source<uint32_t>(instruction, 1)[lane];
  if (id >= kBarrierCount || thread_count % kWarpSize != 0) {
    throw Fault{LaunchStatus::kTrap,
                "a barrier's number must be below 16, and its thread count a multiple of 32",
                instruction.site, lane};
  }
  const bool waits = static_cast<BarrierForm>(instruction.variant) != BarrierForm::kArrive;
  if (context.observer != nullptr) {
    context.observer->on_barrier_arrive({.warp = context.warp->id,
                                         .site = instruction.site,
                                         .lanes = group.lanes,
                                         .barrier = id,
                                         .thread_count = thread_count,
                                         .waits = waits,
                                         .aligned = instruction.aligned,
                                         .call = call_place_of(*context.warp, lane)});
  }

  Barrier& barrier = context.block->barriers[id];
  context.block->busy_barriers |= 1U << id;
  barrier.lanes[context.warp->id.index] |= group.lanes;
  barrier.expected_warps = thread_count / kWarpSize;
  if (instruction.result_count > 0) {
    const LaneMask votes = context.predicate(instruction.sources[2]);
    barrier.true_votes += std::popcount(group.lanes & votes);
    barrier.false_votes += std::popcount(group.lanes & ~votes);
  }
  if (waits) {
    group.waiting = Waiting::kAtBarrier;
    group.barrier = static_cast<uint8_t>(id);
  } else {
    group.pc = instruction.next;
    context.changed = true;
  }
  place(context, group);
  update_barrier(context, id);
}

void release_after_exit(Context& context) {
  release_collectives(context);
  for (const uint32_t id : SetBits(context.block->busy_barriers)) update_barrier(context, id);
}

}  // namespace lockstep::sim::exec
