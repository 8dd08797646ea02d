#include "harness/simulator/exec/machine/async_operations.h"

#include <algorithm>
#include <cassert>
#include <ranges>
#include <span>

#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/machine/mbarriers.h"

namespace lockstep::sim::exec {
namespace {

// A loop that issues copies and never waits must not use up the host's memory.
constexpr size_t kMaxOperations = 4096;
// Of a lane's bulk copies that have been read, the newest stand for the rest.
constexpr uint32_t kMaxReadCopies = 16;

AsyncOperation& add_operation(Context& context, std::vector<AsyncOperation>& operations,
                              const Instruction& instruction, Completion completion,
                              LaneMask lanes) {
  AsyncOperation& operation = operations.emplace_back();
  operation.completion = completion;
  operation.warp = context.warp->id;
  operation.site = instruction.site;
  operation.lanes = lanes;
  operation.number = context.warp->next_operation++;
  return operation;
}

void land_copy(Context& context, const AsyncOperation& copy, LaneMask lanes) {
  Places places;
  places.origin = std::bit_cast<uintptr_t>(context.block->shared());
  places.distances = places.own_distances.data();
  places.layout = copy.layout;
  std::ranges::copy(copy.offsets, places.own_distances.begin());
  write_places(context, places, copy.bytes.data(), copy.size_bytes, lanes);
  if (context.observer != nullptr)
    context.observer->on_copy_complete(copy.warp, lanes, copy.number);
}

void complete(Context& context, AsyncOperation& operation, LaneMask lanes, bool only_sources) {
  Observer* const observer = context.observer;
  if (operation.completion == Completion::kCopyGroup) {
    land_copy(context, operation, lanes);
  } else if (observer != nullptr && operation.completion == Completion::kProductGroup) {
    observer->on_products_complete(operation.warp, operation.groups[0]);
  } else if (observer != nullptr) {
    const auto report = [&](Channel channel) {
      observer->on_bulk_complete(operation.agent.on(channel), operation.warp, operation.number);
    };
    if (!operation.has_read) {
      report(Channel::kBulkSource);
      report(Channel::kTensorMap);
    }
    if (!only_sources) report(Channel::kBulkDestination);
  }
  operation.has_read = true;
  if (!only_sources) operation.lanes &= ~lanes;
}

void forget_old_copies(Warp& warp) {
  Row<uint32_t> newer{};
  for (AsyncOperation& operation : std::views::reverse(warp.operations)) {
    if (operation.completion != Completion::kBulkGroup || !operation.has_read) continue;
    if (++newer[first_lane(operation.lanes)] > kMaxReadCopies) operation.lanes = 0;
  }
}

void erase_finished(Warp& warp) {
  std::erase_if(warp.operations, [](const AsyncOperation& each) { return each.lanes == 0; });
}

}  // namespace

AsyncOperation& begin_operation(Context& context, const Instruction& instruction,
                                Completion completion, LaneMask lanes) {
  Warp& warp = *context.warp;
  if (warp.operations.size() == kMaxOperations) {
    throw Fault{LaunchStatus::kUnsupported,
                "a warp has more than 4096 unfinished asynchronous operations", instruction.site,
                first_lane(lanes)};
  }
  AsyncOperation& operation =
      add_operation(context, warp.operations, instruction, completion, lanes);
  operation.groups = committed_groups(warp, completion);
  return operation;
}

const AsyncOperation& join_operation(Context& context, const Instruction& instruction,
                                     Completion completion, LaneMask lanes, Agent agent) {
  const uint32_t lane = first_lane(lanes);
  for (const AsyncOperation& open : std::views::reverse(context.warp->operations)) {
    if (open.completion != completion || open.lanes != lanes) continue;
    if (open.groups[lane] == committed_groups(*context.warp, completion)[lane]) return open;
    break;
  }
  AsyncOperation& operation = begin_operation(context, instruction, completion, lanes);
  operation.agent = agent;
  return operation;
}

const AsyncOperation& begin_signal(Context& context, const Instruction& instruction,
                                   Channel channel, uint32_t lane, SharedPlace mbarrier,
                                   uint32_t size_bytes) {
  if (mbarrier.offset % sizeof(Mbarrier) != 0 ||
      uint64_t{mbarrier.offset} + sizeof(Mbarrier) > context.shared_bytes) {
    throw Fault{LaunchStatus::kIllegalAddress,
                "a copy's mbarrier is misaligned, or not in shared memory", instruction.site, lane};
  }
  AsyncOperation& operation = add_operation(context, mbarrier.owner->signals, instruction,
                                            Completion::kMbarrier, kLaneBits[lane]);
  operation.agent = Agent(channel, thread_of(context.warp->id.index, lane), mbarrier.owner->rank,
                          mbarrier.offset);
  operation.mbarrier = mbarrier.offset;
  operation.size_bytes = size_bytes;
  context.changed = true;
  report_mbarrier(context, mbarrier, event_of(operation, MbarrierOperation::kCopyIssued));
  return operation;
}

void commit_group(Context& context, Completion completion, LaneMask lanes) {
  context.warp->has_committed = true;
  Row<uint32_t>& groups = context.warp->committed_groups[static_cast<size_t>(completion)];
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) groups[lane] += has_lane(lanes, lane) ? 1 : 0;
}

void complete_groups(Context& context, Completion completion, LaneMask lanes, int32_t newest_groups,
                     bool only_sources) {
  Warp& warp = *context.warp;
  const Row<uint32_t>& committed = committed_groups(warp, completion);
  for (AsyncOperation& operation : warp.operations) {
    if (operation.completion != completion) continue;
    LaneMask due = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const auto age = static_cast<int32_t>(committed[lane] - operation.groups[lane]);
      due |= kLaneBits[lane] & (age > newest_groups ? kAllLanes : 0);
    }
    due &= lanes & operation.lanes;
    if (due != 0) complete(context, operation, due, only_sources);
  }
  if (only_sources) forget_old_copies(warp);
  erase_finished(warp);
}

void complete_signals(Context& context, Block& block, size_t count) {
  assert(count <= block.signals.size());
  context.changed = true;  // What is still in flight will change something.
  for (AsyncOperation& signal : std::span(block.signals).first(count)) {
    const AsyncOperation landed = signal;
    signal.size_bytes = 0;
    count_landed_bytes(context, block, landed);
  }
  block.signals.erase(block.signals.begin(), block.signals.begin() + static_cast<ptrdiff_t>(count));
}

void leave_operations(Context& context, LaneMask lanes) {
  complete_groups(context, Completion::kCopyGroup, lanes, kNoGroupSpared);
  for (AsyncOperation& operation : context.warp->operations) operation.lanes &= ~lanes;
  erase_finished(*context.warp);
}

}  // namespace lockstep::sim::exec
