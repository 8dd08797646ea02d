// Lanes that take different branches become separate groups. The group that is earliest in the code
// runs, and the code is laid out so that this brings them together again as soon as possible.
#include "harness/simulator/exec/machine/interpreter.h"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstring>
#include <utility>

#include "harness/simulator/events/debug_checks.h"
#include "harness/simulator/exec/machine/async_operations.h"
#include "harness/simulator/exec/machine/audit.h"
#include "harness/simulator/exec/machine/calls.h"
#include "harness/simulator/exec/machine/cluster.h"
#include "harness/simulator/exec/machine/waiting.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

// Lanes in a loop hold up the rest of their warp for four turns if they poll, and for 128 if not.
constexpr uint32_t kSpinLimit = 128;
constexpr uint32_t kSpinOfPolling = kSpinLimit / 4;

// A blend looks at the top bit of each element, so each lane's bit is shifted there.
[[gnu::always_inline]] inline void blend(void* to, const void* from, Width width, LaneMask lanes) {
  if (width == Width::k32) {
    __m256i bits = _mm256_sllv_epi32(_mm256_set1_epi32(static_cast<int>(lanes)),
                                     _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
    for (size_t part = kWarpSize / 8; part-- > 0; bits = _mm256_slli_epi32(bits, 8)) {
      __m256& target = static_cast<__m256*>(to)[part];
      target = _mm256_blendv_ps(target, static_cast<const __m256*>(from)[part],
                                _mm256_castsi256_ps(bits));
    }
  } else if (width == Width::k64) {
    __m256i bits = _mm256_sllv_epi64(_mm256_set1_epi64x(lanes), _mm256_setr_epi64x(35, 34, 33, 32));
    for (size_t part = kWarpSize / 4; part-- > 0; bits = _mm256_slli_epi64(bits, 4)) {
      __m256d& target = static_cast<__m256d*>(to)[part];
      target = _mm256_blendv_pd(target, static_cast<const __m256d*>(from)[part],
                                _mm256_castsi256_pd(bits));
    }
  } else {
    auto& mask = *static_cast<LaneMask*>(to);
    mask = (mask & ~lanes) | (*static_cast<const LaneMask*>(from) & lanes);
  }
}

[[gnu::always_inline]] inline void compute_into(void* result, const Context& context,
                                                const Instruction& instruction) {
  const auto& sources = instruction.sources;
  instruction.row(result, context.row(sources[0]), context.row(sources[1]), context.row(sources[2]),
                  context.row(sources[3]));
}

// Runs plain steps that concern no marks, and returns the first that is none.
template <bool kWholeWarp>
[[gnu::always_inline]] inline const PlainStep* run_plain_steps(const Context& context,
                                                               const PlainStep* step,
                                                               LaneMask lanes) {
  const RowFilter stop = PlainStep::kNotPlain | context.warp->marks.marked_rows();
  std::byte* const registers = context.registers;
  const std::byte* const constants_end = context.constants_end;
  const auto source = [&](size_t index) {
    const int64_t slot = step->sources[index];
    return (slot < 0 ? constants_end : registers) + slot;
  };
  for (; (step->rows & stop) == 0; ++step) {
    if constexpr (kDebugChecks) {
      assert(!context.warp->marks.concern(
          context.program.code[step - context.program.plain_steps.data()]));
    }
    if constexpr (kWholeWarp) {
      step->row(registers + step->result, source(0), source(1), source(2), nullptr);
    } else {
      Row<uint64_t> result;
      step->row(&result, source(0), source(1), source(2), nullptr);
      blend(registers + step->result, &result, step->width, lanes);
    }
  }
  return step;
}

// Inlined, its masks would be worked out whenever any group starts.
[[gnu::noinline]] const PlainStep* run_plain_steps_in_part(const Context& context,
                                                           const PlainStep* step, LaneMask lanes) {
  return run_plain_steps<false>(context, step, lanes);
}

bool runs_before(const LaneGroup& a, const LaneGroup& b) {
  if (a.waiting != b.waiting) return a.waiting < b.waiting;
  return a.call_depth != b.call_depth ? a.call_depth > b.call_depth : a.pc < b.pc;
}

// Takes the group that runs next out of the warp, which must be ready.
LaneGroup take_next_group(Warp& warp) {
  auto best = std::ranges::min_element(warp.groups, runs_before);
  if (best->waiting == Waiting::kForItsTurn) {
    for (LaneGroup& group : warp.groups) {
      if (group.can_run()) group.waiting = Waiting::kNo;
    }
    best = std::ranges::min_element(warp.groups, runs_before);
  }
  const LaneGroup group = *best;
  assert(group.waiting == Waiting::kNo && group.lanes != 0 && (group.lanes & ~warp.alive) == 0);
  *best = warp.groups.back();
  warp.groups.pop_back();
  return group;
}

// From this instruction on, another group may have the right of way.
uint32_t meeting_point(const Warp& warp, const LaneGroup& running) {
  uint32_t pc = UINT32_MAX;
  for (const LaneGroup& other : warp.groups) {
    if (other.waiting == Waiting::kNo && other.call_depth == running.call_depth) {
      pc = std::min(pc, other.pc);
    }
  }
  return pc;
}

void place_at(Context& context, const LaneGroup& from, uint32_t pc, LaneMask lanes) {
  place(context, {.pc = pc, .lanes = lanes, .call_depth = from.call_depth});
}

[[gnu::noinline]] void exit_lanes(Context& context, LaneMask lanes) {
  Warp& warp = *context.warp;
  assert(lanes != 0 && (lanes & ~warp.alive) == 0);
  if (!warp.operations.empty()) leave_operations(context, lanes);
  warp.alive &= ~lanes;
  context.changed = true;
  if (context.observer != nullptr) context.observer->on_exit(warp.id, lanes);
  assert(warp.alive != 0 || (warp.groups.empty() && warp.operations.empty()));
  if (warp.alive == 0) context.block->live_warps &= ~(1U << warp.id.index);
  release_after_exit(context);
  if (context.program.has_cluster_barrier) update_cluster_barrier(context);
}

void branch_by_index(Context& context, const Instruction& branch, const LaneGroup& group) {
  const std::vector<uint32_t>& targets = context.program.jump_tables[branch.target];
  for (const uint32_t lane : LanesOf(group.lanes)) {
    const uint32_t index = context.source<uint32_t>(branch, 0)[lane];
    if (index >= targets.size()) {
      throw Fault{LaunchStatus::kTrap, "a branch index is past its table", branch.site, lane};
    }
    place_at(context, group, targets[index], kLaneBits[lane]);
  }
}

// `group` holds the lanes for which the guard is true.
void transfer_control(Context& context, const Instruction& instruction, const LaneGroup& group) {
  switch (instruction.step) {
    case Step::kBranch:
      return place_at(context, group, instruction.target, group.lanes);
    case Step::kIndexedBranch:
      return branch_by_index(context, instruction, group);
    case Step::kBarrier:
      return arrive_at_barrier(context, instruction, group);
    case Step::kCall:
      return call_function(context, instruction, group);
    case Step::kReturn:
      return return_from_function(context, group);
    default:
      return exit_lanes(context, group.lanes);
  }
}

void yield(Context& context, LaneGroup group) {
  Warp& warp = *context.warp;
  if (std::ranges::any_of(warp.groups, &LaneGroup::can_run)) {
    warp.spin += context.polled ? kSpinOfPolling : 1;
  } else {
    warp.spin = 0;
  }
  if (warp.spin >= kSpinLimit) {
    warp.spin = 0;
    group.waiting = Waiting::kForItsTurn;
  }
  place(context, group);
}

// Runs a group until it parts, waits, meets another or ends. Returns whether the turn is over.
bool run_group(Context& context, LaneGroup group, uint64_t turn_end) {
  const Instruction* const code = context.program.code.data();
  const PlainStep* const steps = context.program.plain_steps.data();
  std::byte* const registers = context.registers;
  const LaneMask active = group.lanes;
  const LaneMask alive = context.warp->alive;
  const uint32_t stop_pc = meeting_point(*context.warp, group);
  const RegisterMarks& marks = context.warp->marks;

  for (const PlainStep* next = steps + group.pc;;) {
    if (next->run != 0) {
      const Instruction& after_run = code[next - steps + next->run];
      __builtin_prefetch(&after_run);
      __builtin_prefetch(&after_run.sources);
      next = active == alive ? run_plain_steps<true>(context, next, active)
                             : run_plain_steps_in_part(context, next, active);
    }
    group.pc = static_cast<uint32_t>(next++ - steps);
    const Instruction& instruction = code[group.pc];
    const LaneMask guard = *reinterpret_cast<const LaneMask*>(registers + instruction.guard);
    const LaneMask lanes = (guard ^ instruction.guard_flip) & active;
    const bool has_marks = marks.any() && marks.concern(instruction);
    if (has_marks) [[unlikely]] {
      if (follow_guard(context, instruction, active, lanes)) continue;
    } else if (instruction.step == Step::kRow && lanes == alive) {
      compute_into(registers + instruction.results[0], context, instruction);
      continue;
    }

    if (!instruction.ends_block()) {
      if (lanes == 0) continue;
      if (instruction.step == Step::kCollective && lanes != alive &&
          (members_of(context, instruction, lanes) & alive & ~lanes) != 0) {
        place_at(context, group, group.pc + 1, active & ~lanes);
        group.lanes = lanes;
        wait_at_collective(context, group);
        return false;
      }
      (has_marks ? run_handler : instruction.handler)(context, instruction, lanes);
      if (instruction.step == Step::kAwait && std::exchange(context.is_blocked, false)) {
        ++context.warp_instructions;         // The watchdog has no other clock,
        --context.block->warp_instructions;  // but the block has done no work.
        place_at(context, group, group.pc + 1, active & ~lanes);
        group.lanes = lanes;
        yield(context, group);
        return true;
      }
      continue;
    }

    SiteCounts& counts = context.basic_block_counts[instruction.basic_block];
    ++counts.warps;
    counts.lanes += std::popcount(active);
    context.warp_instructions += instruction.weight;
    const bool together = lanes == 0 || (lanes == active && instruction.step == Step::kBranch);
    if (!together) {
      if (lanes != active && instruction.step == Step::kBranch) ++counts.partings;
      place_at(context, group, instruction.next, active & ~lanes);
      group.lanes = lanes;
      transfer_control(context, instruction, group);
      return false;
    }
    const uint32_t target = lanes == 0 ? instruction.next : instruction.target;
    if (target <= group.pc && (context.polled || context.warp_instructions >= turn_end)) {
      group.pc = target;
      yield(context, group);
      return true;
    }
    if (target >= stop_pc) {
      place_at(context, group, target, active);
      return false;
    }
    next = steps + target;
  }
}

void open_windows(const Context& context, const Block& block, Warp& warp) {
  reinterpret_cast<Row<uint64_t>*>(warp.row(kSharedWindowSlot))->fill(context.shared_window(block));
  auto& local = *reinterpret_cast<Row<uint64_t>*>(warp.row(kLocalWindowSlot));
  const uint64_t first = context.local_window(block, warp, 0);
  for (uint64_t lane = 0; lane < kWarpSize; ++lane) local[lane] = first + (lane << kWindowBits);
}

}  // namespace

void copy_lanes(void* to, const void* from, Width width, LaneMask lanes) {
  blend(to, from, width, lanes);
}

void compute(Context& context, const Instruction& instruction, LaneMask lanes) {
  Row<uint64_t> result;
  compute_into(&result, context, instruction);
  blend(context.registers + instruction.results[0], &result, instruction.result_widths[0], lanes);
}

void place(Context& context, LaneGroup group) {
  if (group.lanes == 0) return;
  Warp& warp = *context.warp;
  assert((group.lanes & ~warp.alive) == 0);
  for (LaneGroup& other : warp.groups) {
    assert((other.lanes & group.lanes) == 0);
    const bool same_state = group.can_run()
                                ? other.can_run()
                                : other.waiting == group.waiting && other.barrier == group.barrier;
    if (other.pc != group.pc || other.call_depth != group.call_depth || !same_state) continue;
    other.lanes |= group.lanes;
    other.waiting = std::min(other.waiting, group.waiting);
    return;
  }
  warp.groups.push_back(group);
}

void run_prologue(Context& context, std::byte* constants_end) {
  static Warp whole = {.alive = kAllLanes};
  context.warp = &whole;
  context.registers = constants_end;  // so that the results land among the constants
  for (const Instruction& step : context.program.prologue) step.handler(context, step, kAllLanes);
  context.warp = nullptr;
  context.registers = nullptr;
}

void start_warp(Context& context, const Block& block, Warp& warp, LaneMask lanes) {
  const Program& program = context.program;
  const size_t lines = program.register_bytes / sizeof(CacheLine);
  if (warp.registers.size() < lines) warp.registers.resize(lines);
  std::memcpy(warp.row(kAlwaysSlot), &kAllLanes, sizeof kAllLanes);
  reinterpret_cast<Row<uint64_t>*>(warp.row(kFrameSlot))->fill(0);
  if (program.reads_windows) open_windows(context, block, warp);
  for (const UnsetRow& row : program.unset_rows) {
    std::memset(warp.row(row.slot), 0, row_bytes(row.width));
  }

  warp.alive = lanes;
  warp.marks.reset();
  mark_unset_rows(context, warp);
  warp.ready = true;
  warp.spin = 0;
  warp.groups.assign(1, {.pc = program.functions.front().entry, .lanes = lanes});
  warp.local_bytes = 0;
  reserve_local_memory(context, warp, program.functions.front().frame_bytes);
  warp.call_stacks.clear();
  warp.operations.clear();
  if (std::exchange(warp.has_committed, false)) warp.committed_groups = {};
  warp.next_operation = 0;
  warp.fragments.clear();
  warp.fragments.resize(program.fragment_registers);
  warp.fragment_values = 0;
  warp.product_fences = warp.complete_products = warp.claimed_registers = 0;
  warp.at_cluster_barrier = warp.past_cluster_barrier = 0;
  warp.last_poll = nullptr;
}

void run_turn(Context& context, Block& block, Warp& warp, uint32_t quantum) {
  assert(warp.ready && warp.id.slot == block.slot);
  context.block = &block;
  context.warp = &warp;
  context.registers = warp.row(0);
  context.polled = false;
  warp.last_poll = nullptr;
  const uint64_t turn_end = context.warp_instructions + quantum;
  // Lanes that keep parting, or only call and return, pass no check inside run_group.
  const uint64_t hard_end = turn_end + uint64_t{4} * quantum;
  bool over = false;
  while (warp.ready && !over) {
    const LaneGroup group = take_next_group(warp);
    if (context.warp_instructions >= hard_end) {
      yield(context, group);
      return;
    }
    over = run_group(context, group, turn_end);
    warp.ready = std::ranges::any_of(warp.groups, &LaneGroup::can_run);
    if constexpr (kDebugChecks) audit_warp(context.program, block, warp);
  }
}

}  // namespace lockstep::sim::exec
