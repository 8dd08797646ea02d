// The marks of a warp's registers, exact to the bit. A warp that has none pays nothing.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "harness/simulator/events/marks.h"
#include "harness/simulator/exec/machine/instruction.h"

namespace lockstep::sim::exec {

// Of one lane's part of a register.
struct LaneMark {
  uint64_t bits;
  MarkSource source;
  bool computed;

  void add(const LaneMark& other) {
    if (other.bits == 0) return;
    bits |= other.bits;
    source = std::max(source, other.source);
    computed = computed || other.computed;
  }
  [[nodiscard]] LaneMark moved_to(uint64_t new_bits) const { return {new_bits, source, computed}; }
  // What arithmetic makes of it.
  [[nodiscard]] LaneMark mixed() const { return {bits != 0 ? UINT64_MAX : 0, source, true}; }

  [[nodiscard]] Mark byte(uint32_t index) const {
    return {static_cast<uint8_t>(bits >> 8 * index), computed, source};
  }
  static LaneMark of_byte(Mark mark, uint32_t index) {
    return {uint64_t{mark.bits} << 8 * index, mark.source, mark.computed != 0};
  }

  bool operator==(const LaneMark&) const = default;
};

struct ResultMarks {
  void add(size_t result, uint32_t lane, const LaneMark& mark) {
    if (mark.bits == 0) return;
    if (!has_lane(lanes[result], lane)) rows[result][lane] = {};
    lanes[result] |= kLaneBits[lane];
    rows[result][lane].add(mark);
  }

  std::array<LaneMask, Instruction::kMaxResults> lanes = {};
  std::array<std::array<LaneMark, kWarpSize>, Instruction::kMaxResults> rows;
};

class RegisterMarks {
 public:
  [[nodiscard]] bool any() const { return filter_ != 0; }
  [[nodiscard]] RowFilter marked_rows() const { return filter_; }
  // Constants have negative slots, and so fall outside the table.
  [[nodiscard]] LaneMask lanes(Slot slot) const {
    const size_t index = index_of(slot);
    return index < entries_.size() ? entries_[index].lanes : 0;
  }
  [[nodiscard]] LaneMark at(Slot slot, uint32_t lane) const {
    return has_lane(lanes(slot), lane) ? rows_[entries_[index_of(slot)].row - 1].marks[lane]
                                       : LaneMark{};
  }

  // Whether the instruction reads or overwrites a row that has marks.
  [[nodiscard]] bool concern(const Instruction& instruction) const {
    LaneMask marked = lanes(instruction.guard);
    for (size_t i = 0; i < instruction.source_count; ++i) marked |= lanes(instruction.sources[i]);
    for (size_t i = 0; i < instruction.result_count; ++i) marked |= lanes(instruction.results[i]);
    return marked != 0;
  }

  void add(Slot slot, uint32_t lane, const LaneMark& mark);
  void clear(Slot slot, LaneMask cleared) {
    if ((lanes(slot) & cleared) == 0) return;
    entries_[index_of(slot)].lanes &= ~cleared;
    const uint32_t bit = filter_bit_of(slot);
    if (lanes(slot) == 0 && --rows_of_bit_[bit] == 0) filter_ &= ~(RowFilter{1} << bit);
  }
  void copy(Slot to, Slot from, LaneMask copied);
  void reset();

 private:
  struct Entry {
    LaneMask lanes = 0;
    uint32_t row = 0;  // from 1
  };
  struct MarkedRow {
    Slot slot;
    std::array<LaneMark, kWarpSize> marks;
  };

  static size_t index_of(Slot slot) { return static_cast<uint32_t>(slot) / sizeof(LaneMask); }

  RowFilter filter_ = 0;
  std::vector<Entry> entries_;
  std::vector<MarkedRow> rows_;
  std::array<uint32_t, kFilterBits> rows_of_bit_ = {};
};

}  // namespace lockstep::sim::exec
