#include "harness/simulator/checkers/definedness/stored_marks.h"

#include <algorithm>
#include <bit>

#include "harness/simulator/checkers/byte_set.h"

namespace lockstep::sim {

void StoredMarks::load(const LocatedAccess& access) const {
  for (const AccessShape::Piece& piece : access.shape->pieces) {
    const auto line = lines_.find(access.line_of(piece));
    if (line == lines_.end()) continue;
    access.for_each_byte(piece.lanes, line->second.marked,
                         [&](uint32_t lane, uint32_t byte, uint32_t in_line) {
                           access.event.loaded_marks->add(lane, byte, line->second.marks[in_line]);
                         });
  }
}

void StoredMarks::store(const LocatedAccess& access) {
  const AccessMarks* stored = access.event.stored_marks;
  for (const AccessShape::Piece& piece : access.shape->pieces) {
    const uint64_t line = access.line_of(piece);
    erase(line, piece.bytes);
    if (stored == nullptr) continue;
    access.for_each_byte(piece.lanes & stored->lanes(), piece.bytes,
                         [&](uint32_t lane, uint32_t byte, uint32_t in_line) {
                           set(line * kLineBytes + in_line, stored->at(lane, byte));
                         });
  }
}

void StoredMarks::update(const LocatedAccess& access) {
  const MemoryEvent& event = access.event;
  store(access);
  if (event.traits.operation == AtomicOperation::kExchange) return;
  // A swap computes nothing, so padding stays padding.
  const bool mixes = event.traits.operation != AtomicOperation::kCompareAndSwap;
  for (const uint32_t lane : LanesOf(event.loaded_marks->lanes() & event.active)) {
    Mark worst = {};
    for (uint32_t byte = 0; byte < event.size_bytes; ++byte) {
      const Mark old = event.loaded_marks->at(lane, byte);
      if (!mixes) set(event.address(lane) + byte, old);
      if (old.bits != 0 && old.source > worst.source) worst = {0xff, 1, old.source};
    }
    for (uint32_t byte = 0; mixes && byte < event.size_bytes; ++byte) {
      set(event.address(lane) + byte, worst);
    }
  }
}

void StoredMarks::set(uint64_t address, Mark mark) {
  if (mark.bits == 0) return;
  Line& line = lines_[address / kLineBytes];
  line.marked |= ByteMask{1} << address % kLineBytes;
  line.marks[address % kLineBytes] = mark;
}

void StoredMarks::erase(uint64_t line, ByteMask bytes) {
  const auto found = lines_.find(line);
  if (found == lines_.end()) return;
  found->second.marked &= ~bytes;
  if (found->second.marked == 0) lines_.erase(found);
}

// Sorted. It walks the range or the table, whichever is smaller.
std::vector<uint64_t> StoredMarks::lines_within(ByteRange range) const {
  const uint64_t first = range.begin / kLineBytes;
  const uint64_t end = (range.end + kLineBytes - 1) / kLineBytes;
  std::vector<uint64_t> found;
  if (end - first <= lines_.size()) {
    for (uint64_t line = first; line < end; ++line) {
      if (lines_.contains(line)) found.push_back(line);
    }
    return found;
  }
  for (const auto& [line, held] : lines_) {
    if (line >= first && line < end) found.push_back(line);
  }
  std::ranges::sort(found);
  return found;
}

void StoredMarks::erase(ByteRange range) {
  for (const uint64_t line : lines_within(range)) erase(line, bytes_in_line(line, range));
}

std::vector<StoredMarks::Entry> StoredMarks::within(ByteRange range) const {
  std::vector<Entry> entries;
  for (const uint64_t number : lines_within(range)) {
    const Line& line = lines_.at(number);
    for (ByteMask rest = line.marked & bytes_in_line(number, range); rest != 0; rest &= rest - 1) {
      const uint64_t byte = std::countr_zero(rest);
      entries.push_back({number * kLineBytes + byte, line.marks[byte]});
    }
  }
  return entries;
}

}  // namespace lockstep::sim
