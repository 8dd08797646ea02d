// Linear-scan allocation. A lane follows one path and writes only its own part of a row, so the
// liveness of a single thread is all that matters, however the warp diverges.
#include <algorithm>
#include <cassert>

#include "harness/simulator/exec/decode/builder.h"
#include "harness/simulator/exec/decode/flow.h"

namespace lockstep::sim::exec {
namespace {

using Indices = std::vector<uint32_t>;
constexpr uint32_t kNone = UINT32_MAX;

struct Lifetime {
  // An instruction reads at twice its position, and writes one later.
  uint32_t first = kNone;
  uint32_t last = 0;
  Indices read_first_in;  // blocks that need its value from before
  Indices set_in;         // blocks that replace its value in every lane
  bool unset_at_entry = false;
  SiteId first_read = 0;  // in the first of `read_first_in`

  void cover(uint32_t time) {
    first = std::min(first, time);
    last = std::max(last, time);
  }
};

bool is_allocated(Slot slot) { return slot >= Draft::kCarry; }
bool ends_with(const Indices& blocks, uint32_t block) {
  return !blocks.empty() && blocks.back() == block;
}

class Liveness {
 public:
  Liveness(const std::vector<DraftBlock>& blocks, const Indices& order, size_t register_count)
      : lifetimes(register_count),
        spans_(blocks.size()),
        predecessors_(blocks.size()),
        needed_by_(blocks.size(), kNone),
        set_by_(blocks.size(), kNone) {
    for (const uint32_t block : order) {
      spans_[block].first = time_;
      for (const Instruction& instruction : blocks[block].code) note(instruction, block);
      spans_[block].second = time_ - 1;
      for (const uint32_t next : blocks[block].successors) predecessors_[next].push_back(block);
    }
    for (uint32_t number = 0; number < register_count; ++number) extend_backwards(number);
  }

  std::vector<Lifetime> lifetimes;

 private:
  void note_read(Slot slot, uint32_t block, SiteId site) {
    if (!is_allocated(slot)) return;
    Lifetime& lifetime = lifetimes[slot];
    lifetime.cover(time_);
    if (!ends_with(lifetime.set_in, block) && !ends_with(lifetime.read_first_in, block)) {
      if (lifetime.read_first_in.empty()) lifetime.first_read = site;
      lifetime.read_first_in.push_back(block);
    }
  }

  void note(const Instruction& instruction, uint32_t block) {
    note_read(instruction.guard, block, instruction.site);
    for (size_t i = 0; i < instruction.source_count; ++i) {
      note_read(instruction.sources[i], block, instruction.site);
    }
    for (size_t i = 0; i < instruction.result_count; ++i) {
      Lifetime& lifetime = lifetimes[instruction.results[i]];
      lifetime.cover(time_ + 1);
      if (instruction.guard == Draft::kAlways) lifetime.set_in.push_back(block);
    }
    time_ += 2;
  }

  void extend_backwards(uint32_t number) {
    Lifetime& lifetime = lifetimes[number];
    for (const uint32_t block : lifetime.set_in) set_by_[block] = number;
    Indices& work = lifetime.read_first_in;
    while (!work.empty()) {
      const uint32_t block = work.back();
      work.pop_back();
      if (needed_by_[block] == number) continue;
      needed_by_[block] = number;
      lifetime.cover(spans_[block].first);
      lifetime.unset_at_entry = lifetime.unset_at_entry || block == 0;
      for (const uint32_t before : predecessors_[block]) {
        lifetime.cover(spans_[before].second);
        if (set_by_[before] != number) work.push_back(before);
      }
    }
  }

  uint32_t time_ = 0;
  std::vector<std::pair<uint32_t, uint32_t>> spans_;
  std::vector<Indices> predecessors_;
  Indices needed_by_;  // for each block, the last register found to be live into it
  Indices set_by_;
};

// Numbers the rows of one width from 0, and returns how many there are.
uint32_t assign_rows(const std::vector<Lifetime>& lifetimes, const std::vector<Width>& registers,
                     Width width, Indices& rows) {
  Indices by_first;
  for (uint32_t number = 0; number < registers.size(); ++number) {
    if (registers[number] == width && lifetimes[number].first != kNone) by_first.push_back(number);
  }
  Indices by_last = by_first;
  std::ranges::sort(by_first, {}, [&](uint32_t number) { return lifetimes[number].first; });
  std::ranges::sort(by_last, {}, [&](uint32_t number) { return lifetimes[number].last; });

  uint32_t count = 0;
  Indices free_rows;
  auto ending = by_last.begin();
  for (const uint32_t number : by_first) {
    for (; lifetimes[*ending].last < lifetimes[number].first; ++ending) {
      assert(free_rows.size() < count);
      free_rows.push_back(rows[*ending]);
    }
    if (free_rows.empty()) free_rows.push_back(count++);
    rows[number] = free_rows.back();
    free_rows.pop_back();
  }
  return count;
}

}  // namespace

std::vector<bool> find_unset_registers(const std::vector<DraftBlock>& blocks, const Indices& order,
                                       size_t register_count) {
  const Liveness liveness(blocks, order, register_count);
  std::vector<bool> unset;
  unset.reserve(register_count);
  for (const Lifetime& lifetime : liveness.lifetimes) unset.push_back(lifetime.unset_at_entry);
  return unset;
}

void allocate_registers(std::vector<DraftBlock>& blocks, const Indices& order,
                        const std::vector<Width>& registers, Program& program, Function& function) {
  const std::vector<Lifetime> lifetimes = Liveness(blocks, order, registers.size()).lifetimes;
  Indices rows(registers.size());
  for (const Width width : {Width::kPredicate, Width::k32, Width::k64}) {
    const uint32_t count = assign_rows(lifetimes, registers, width, rows);
    function.registers[static_cast<size_t>(width)] = {static_cast<Slot>(program.register_bytes),
                                                      count};
    program.register_bytes += align_up(count * row_bytes(width), sizeof(CacheLine));
  }

  const auto slot_of = [&](Slot number) -> Slot {
    constexpr std::array kFixed = {kAlwaysSlot, kFrameSlot, kSharedWindowSlot, kLocalWindowSlot};
    program.reads_windows |= number == Draft::kSharedWindow || number == Draft::kLocalWindow;
    if (!is_allocated(number)) return number < 0 ? number : kFixed[number];
    const Width width = registers[number];
    return function.registers[static_cast<size_t>(width)].first +
           static_cast<Slot>(rows[number] * row_bytes(width));
  };
  static_assert(Draft::kAlways == kAlwaysSlot);
  for (const uint32_t block : order) {
    for (Instruction& instruction : blocks[block].code) {
      instruction.guard = slot_of(instruction.guard);
      for (Slot& slot : instruction.sources) slot = slot_of(slot);
      for (Slot& slot : instruction.results) slot = slot_of(slot);
    }
    // A copy often inherits its source's row. A short one still clips marks, and a guard is a use.
    std::erase_if(blocks[block].code, [](const Instruction& step) {
      return step.is_copy && step.results[0] == step.sources[0] && step.short_results == 0 &&
             step.guard == kAlwaysSlot;
    });
  }
  for (size_t number = 0; number < registers.size(); ++number) {
    if (!lifetimes[number].unset_at_entry) continue;
    program.unset_rows.push_back(
        {slot_of(static_cast<Slot>(number)), registers[number], lifetimes[number].first_read});
  }
}

}  // namespace lockstep::sim::exec
