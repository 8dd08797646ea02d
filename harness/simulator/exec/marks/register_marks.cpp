#include "harness/simulator/exec/marks/register_marks.h"

#include <cassert>
#include <utility>

namespace lockstep::sim::exec {

void RegisterMarks::add(Slot slot, uint32_t lane, const LaneMark& mark) {
  assert(slot > 0);
  if (mark.bits == 0) return;
  if (index_of(slot) >= entries_.size()) entries_.resize(index_of(slot) + 1);
  Entry& entry = entries_[index_of(slot)];
  if (entry.row == 0) {
    rows_.push_back({.slot = slot});
    entry.row = static_cast<uint32_t>(rows_.size());
  }
  LaneMark& held = rows_[entry.row - 1].marks[lane];
  if (!has_lane(entry.lanes, lane)) held = {};
  held.add(mark);
  if (entry.lanes == 0) {
    ++rows_of_bit_[filter_bit_of(slot)];
    filter_ |= RowFilter{1} << filter_bit_of(slot);
  }
  entry.lanes |= kLaneBits[lane];
}

void RegisterMarks::copy(Slot to, Slot from, LaneMask copied) {
  clear(to, copied);
  for (const uint32_t lane : LanesOf(lanes(from) & copied)) add(to, lane, at(from, lane));
}

void RegisterMarks::reset() {
  for (const MarkedRow& row : rows_) entries_[index_of(row.slot)] = {};
  rows_.clear();
  if (std::exchange(filter_, 0) != 0) rows_of_bit_ = {};
}

}  // namespace lockstep::sim::exec
