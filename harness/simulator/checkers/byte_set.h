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
  // Returns whether any byte was new.
  bool insert(uint64_t anchor, const AccessShape& shape) {
    ByteMask added = 0;
    for (const AccessShape::Piece& piece : shape.pieces) {
      ByteMask& held = lines_[anchor / kLineBytes + piece.line];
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
