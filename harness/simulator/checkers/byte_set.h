#pragma once

#include <cstdint>
#include <vector>

#include "harness/simulator/checkers/footprint.h"
#include "harness/simulator/checkers/line_table.h"
#include "harness/simulator/events/access_shape.h"

namespace lockstep::sim {

// The bytes of `range` that lie in a line.
ByteMask bytes_in_line(uint64_t line, ByteRange range);

// A sparse set of addresses, one bit each.
class ByteSet {
 public:
  static constexpr uint64_t kPageLines = LineTable<ByteMask>::kPageLines;

  // Returns whether any byte was new.
  [[gnu::always_inline]] bool insert(uint64_t anchor, const AccessShape& shape) {
    ByteMask added = 0;
    uint64_t first_line = ~uint64_t{0} / 2;  // of `page`
    ByteMask* page = nullptr;
    for (const AccessShape::Piece& piece : shape.pieces) {
      const uint64_t line = anchor / kLineBytes + piece.line;
      if (line - first_line >= kPageLines) page = &lines_[first_line = line - line % kPageLines];
      ByteMask& held = page[line - first_line];
      added |= piece.bytes & ~held;
      held |= piece.bytes;
    }
    return added != 0;
  }

  bool overlaps(uint64_t anchor, const AccessShape& shape) {
    ByteMask shared = 0;
    for (const AccessShape::Piece& piece : shape.pieces) {
      shared |= piece.bytes & bytes_of_line(anchor / kLineBytes + piece.line);
    }
    return shared != 0;
  }

  ByteMask bytes_of_line(uint64_t line) {
    const ByteMask* held = lines_.find(line);
    return held == nullptr ? 0 : *held;
  }

  void erase(ByteRange range);
  void clear() { lines_.clear(); }
  [[nodiscard]] bool empty() const { return lines_.page_count() == 0; }

  // What it holds within a range: sorted, and with neighbours joined.
  std::vector<ByteRange> ranges(ByteRange within);

 private:
  template <typename Visit>
  void for_each_page(ByteRange within, const Visit& visit);

  LineTable<ByteMask> lines_;
};

}  // namespace lockstep::sim
