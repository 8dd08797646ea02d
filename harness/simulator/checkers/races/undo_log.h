// What a launch has overwritten in global memory, so that it can run again.
#pragma once

#include <bit>
#include <cstddef>
#include <span>
#include <vector>

#include "harness/simulator/checkers/access.h"

namespace lockstep::sim {

class UndoLog {
 public:
  // Before a write that may be the launch's first to some of its bytes.
  void save(const LocatedAccess& access) {
    writes_.push_back({access.allocation, access.shape, access.anchor});
    if (is_dense(*access.shape)) return keep(whole_of(writes_.back()));
    for (const AccessShape::Piece& piece : access.shape->pieces)
      keep(span_of(writes_.back(), piece));
  }

  // Every buffer must still be there.
  void restore() {
    for (auto write = writes_.rbegin(); write != writes_.rend(); ++write) {
      if (is_dense(*write->shape)) {
        put_back(whole_of(*write), [](size_t) { return true; });
        continue;
      }
      const std::vector<AccessShape::Piece>& pieces = write->shape->pieces;
      for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
        const ByteMask written = piece->bytes >> std::countr_zero(piece->bytes);
        put_back(span_of(*write, *piece), [&](size_t byte) { return (written >> byte & 1) != 0; });
      }
    }
    writes_.clear();
  }

  void clear() {
    writes_.clear();
    bytes_.clear();
  }

 private:
  struct Write {
    Allocation* buffer;
    SharedShape shape;
    uint64_t anchor;
  };

  // Whether it writes every byte from its lowest to its highest.
  static bool is_dense(const AccessShape& shape) {
    return !shape.lanes_overlap && shape.span_bytes == uint64_t{1} * std::popcount(shape.active) *
                                                           std::popcount(shape.lane_bytes);
  }

  static std::span<std::byte> whole_of(const Write& write) {
    const uint64_t size = write.shape->span_bytes;
    return {write.buffer->bytes(write.anchor + write.shape->begin, size), size};
  }

  void keep(std::span<const std::byte> old) { bytes_.insert(bytes_.end(), old.begin(), old.end()); }

  void put_back(std::span<std::byte> held, const auto& was_written) {
    const size_t saved = bytes_.size() - held.size();
    for (size_t byte = 0; byte < held.size(); ++byte) {
      if (was_written(byte)) held[byte] = bytes_[saved + byte];
    }
    bytes_.resize(saved);
  }

  // From the first byte of the piece to its last.
  static std::span<std::byte> span_of(const Write& write, const AccessShape::Piece& piece) {
    const uint64_t first = std::countr_zero(piece.bytes);
    const uint64_t size = std::bit_width(piece.bytes) - first;
    return {write.buffer->bytes(write.anchor + piece.line * kLineBytes + first, size), size};
  }

  std::vector<Write> writes_;
  std::vector<std::byte> bytes_;
};

}  // namespace lockstep::sim
