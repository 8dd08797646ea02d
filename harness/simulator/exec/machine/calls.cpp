#include "harness/simulator/exec/machine/calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <cstring>
#include <utility>

#include "harness/simulator/exec/machine/interpreter.h"
#include "harness/simulator/exec/marks/local_marks.h"

namespace lockstep::sim::exec {
namespace {

// Calls `exchange` on each register's slot and the lane's part of it, and writes back what it
// leaves there.
template <typename Exchange>
void for_each_register(Warp& warp, const Function& function, uint32_t lane, Exchange exchange) {
  for (const Width width : {Width::kPredicate, Width::k32, Width::k64}) {
    const RowRange range = function.registers[static_cast<size_t>(width)];
    for (uint32_t i = 0; i < range.count; ++i) {
      const Slot slot = range.first + static_cast<Slot>(i * row_bytes(width));
      std::byte* row = warp.row(slot);
      if (width == Width::k64) {
        exchange(slot, reinterpret_cast<uint64_t*>(row)[lane]);
        continue;
      }
      uint32_t& word = reinterpret_cast<uint32_t*>(row)[width == Width::k32 ? lane : 0];
      const uint32_t own_bits = width == Width::k32 ? UINT32_MAX : kLaneBits[lane];
      uint64_t value = word & own_bits;
      exchange(slot, value);
      word = (word & ~own_bits) | static_cast<uint32_t>(value);
    }
  }
}

void save_registers(Warp& warp, const Function& function, uint32_t lane, CallRecord& record) {
  for_each_register(warp, function, lane, [&](Slot slot, uint64_t value) {
    record.saved_registers.push_back(value);
    const LaneMark mark = warp.marks.at(slot, lane);
    if (mark.bits != 0) record.saved_marks.emplace_back(slot, mark);
  });
}

void restore_registers(Warp& warp, const Function& function, uint32_t lane,
                       const CallRecord& record) {
  auto saved = record.saved_registers.begin();
  for_each_register(warp, function, lane, [&](Slot slot, uint64_t& value) {
    value = *saved++;
    warp.marks.clear(slot, kLaneBits[lane]);
  });
  assert(saved == record.saved_registers.end());
  for (const auto& [slot, mark] : record.saved_marks) warp.marks.add(slot, lane, mark);
}

// The driver makes room for all that ptxas can count, which leaves only recursion to the limit.
void check_stack(const Context& context, const Instruction& call, uint32_t lane,
                 uint32_t recursion_bytes) {
  if (recursion_bytes <= context.launch.stack_bytes) return;
  throw Fault{LaunchStatus::kTrap,
              fmt::format("the stack overflowed: recursion takes more than the {} bytes of "
                          "cudaLimitStackSize",
                          context.launch.stack_bytes),
              call.site, lane};
}

void copy_slots(Warp& warp, uint32_t lane, uint64_t to_frame, const std::vector<FrameSlot>& to,
                uint64_t from_frame, const std::vector<FrameSlot>& from) {
  for (size_t i = 0; i < std::min(to.size(), from.size()); ++i) {
    const uint32_t size_bytes = std::min(to[i].size_bytes, from[i].size_bytes);
    const uint64_t destination = to_frame + to[i].offset;
    const uint64_t source = from_frame + from[i].offset;
    std::memcpy(warp.local(lane) + destination, warp.local(lane) + source, size_bytes);
    std::copy_n(warp.local_marks_of(lane) + source, size_bytes,
                warp.local_marks_of(lane) + destination);
  }
}

template <typename T>
void spread_out(std::vector<T>& local, const Warp& warp, size_t stride) {
  std::vector<T> wider(stride * kWarpSize);
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    std::copy_n(local.data() + lane * warp.local_stride, warp.local_bytes, &wider[lane * stride]);
  }
  local = std::move(wider);
}

uint32_t find_callee(const Context& context, const Instruction& call, uint32_t lane) {
  const std::vector<Function>& functions = context.program.functions;
  const uint64_t address = context.source<uint64_t>(call, 0)[lane];
  const auto callee = std::ranges::lower_bound(functions.begin() + 1, functions.end(), address, {},
                                               &Function::address);
  if (callee == functions.end() || callee->address != address ||
      callee->parameters.size() != context.program.call_sites[call.target].arguments.size()) {
    throw Fault{LaunchStatus::kTrap, "a call through a pointer reaches no function of its type",
                call.site, lane};
  }
  return static_cast<uint32_t>(callee - functions.begin());
}

// Collects neighbouring lanes that go to one place, so that they are placed as one.
void continue_at(Context& context, LaneGroup& collected, uint32_t pc, uint32_t lane) {
  if (collected.pc != pc) {
    place(context, collected);
    collected.pc = pc;
    collected.lanes = 0;
  }
  collected.lanes |= kLaneBits[lane];
}

}  // namespace

uint64_t& frame_of(Context& context, uint32_t lane) {
  return reinterpret_cast<uint64_t*>(context.registers + kFrameSlot)[lane];
}

void reserve_local_memory(Context& context, Warp& warp, uint32_t size_bytes) {
  if (size_bytes <= warp.local_bytes) return;
  if (size_bytes > warp.local_stride) {
    const uint32_t stride = std::max(size_bytes, 2 * warp.local_stride);
    spread_out(warp.local_memory, warp, stride);
    spread_out(warp.local_marks, warp, stride);
    warp.local_stride = stride;
  }
  const uint32_t old_bytes = std::exchange(warp.local_bytes, size_bytes);
  const uint64_t place = scramble(context.launch.seed + warp.id.index) + old_bytes;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    context.memory.junk().fill({warp.local(lane) + old_bytes, size_bytes - old_bytes},
                               place + lane);
    std::fill_n(warp.local_marks_of(lane) + old_bytes, size_bytes - old_bytes, kUnwrittenByte);
  }
}

void call_function(Context& context, const Instruction& call, const LaneGroup& group) {
  Warp& warp = *context.warp;
  const CallSite& site = context.program.call_sites[call.target];
  warp.call_stacks.resize(kWarpSize);
  LaneGroup entered{.call_depth = group.call_depth + 1};
  for (const uint32_t lane : LanesOf(group.lanes)) {
    CallRecord record{.call_pc = group.pc, .function = find_callee(context, call, lane)};
    const Function& callee = context.program.functions[record.function];
    const uint64_t caller_frame = frame_of(context, lane);
    const uint64_t frame = caller_frame + site.caller_frame_bytes;
    if (frame + callee.frame_bytes > kMaxLocalBytes || group.call_depth == kMaxCallDepth) {
      throw Fault{LaunchStatus::kTrap, "the stack overflowed", call.site, lane};
    }
    reserve_local_memory(context, warp, static_cast<uint32_t>(frame + callee.frame_bytes));
    std::fill_n(warp.local_marks_of(lane) + frame, callee.frame_bytes, kUnwrittenByte);
    copy_slots(warp, lane, frame, callee.parameters, caller_frame, site.arguments);
    frame_of(context, lane) = frame;

    std::vector<CallRecord>& stack = warp.call_stacks[lane];
    assert(stack.size() == group.call_depth);
    record.place =
        call_place_of(warp, lane).calling(call.site, callee.first_site, callee.site_count);
    record.recursion_bytes = stack.empty() ? 0 : stack.back().recursion_bytes;
    if (std::ranges::find(stack, record.function, &CallRecord::function) != stack.end()) {
      check_stack(context, call, lane, record.recursion_bytes += callee.variable_bytes);
      save_registers(warp, callee, lane, record);
    }
    stack.push_back(std::move(record));
    continue_at(context, entered, callee.entry, lane);
  }
  place(context, entered);
}

void return_from_function(Context& context, const LaneGroup& group) {
  Warp& warp = *context.warp;
  LaneGroup returned{.call_depth = group.call_depth - 1};
  for (const uint32_t lane : LanesOf(group.lanes)) {
    assert(group.call_depth > 0 && warp.call_stacks[lane].size() == group.call_depth);
    const CallRecord& record = warp.call_stacks[lane].back();
    const Instruction& call = context.program.code[record.call_pc];
    const CallSite& site = context.program.call_sites[call.target];
    const Function& callee = context.program.functions[record.function];
    const uint64_t frame = frame_of(context, lane);
    assert(frame >= site.caller_frame_bytes && frame + callee.frame_bytes <= warp.local_bytes);
    const uint64_t caller_frame = frame - site.caller_frame_bytes;
    copy_slots(warp, lane, caller_frame, site.results, frame, callee.results);
    frame_of(context, lane) = caller_frame;
    if (!record.saved_registers.empty()) restore_registers(warp, callee, lane, record);
    warp.call_stacks[lane].pop_back();
    continue_at(context, returned, call.next, lane);
  }
  place(context, returned);
}

}  // namespace lockstep::sim::exec
