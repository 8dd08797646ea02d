#pragma once

#include <cstdint>

#include "harness/simulator/checkers/lanes.h"
#include "harness/simulator/events/events.h"
#include "harness/simulator/memory/allocation.h"

namespace lockstep::sim {

// A memory event that is aligned, and lies within one allocation or its block's shared memory.
struct LocatedAccess {
  LocatedAccess(const MemoryEvent& access, Allocation* holder)
      : event(access), shape(*access.shape), allocation(holder), anchor(access.anchor) {}

  const MemoryEvent& event;
  const SharedShape& shape;
  Allocation* allocation;  // null for shared memory
  uint64_t anchor;

  // Lines are numbered by address / kLineBytes.
  [[nodiscard]] uint64_t line_of(const AccessShape::Piece& piece) const {
    return anchor / kLineBytes + piece.line;
  }
  [[nodiscard]] uint64_t begin() const { return anchor + shape->begin; }
  [[nodiscard]] uint64_t end() const { return begin() + shape->span_bytes; }

  // Calls `visit(lane, byte of the lane, byte of the line)` for those of `bytes` that `lanes` use.
  template <typename Visit>
  void for_each_byte(LaneMask lanes, ByteMask bytes, const Visit& visit) const {
    for (const uint32_t lane : LanesOf(lanes)) {
      const auto first = static_cast<uint32_t>(shape->offsets[lane] % kLineBytes);
      for (const uint32_t byte :
           SetBits(static_cast<uint32_t>(bytes >> first & shape->lane_bytes))) {
        visit(lane, byte, first + byte);
      }
    }
  }
};

constexpr bool is_atomic(AccessKind kind) {
  return kind == AccessKind::kAtomic || kind == AccessKind::kReduction;
}
constexpr bool is_store(AccessKind kind) {
  return kind == AccessKind::kStore || kind == AccessKind::kAsyncStore;
}
constexpr bool writes_memory(AccessKind kind) {
  return is_store(kind) || is_atomic(kind) || kind == AccessKind::kFree;
}
constexpr bool reads_memory(AccessKind kind) { return is_atomic(kind) || !writes_memory(kind); }

// Whether it is atomic for other launches too. Volatile data is not meant to be.
constexpr bool is_strong_across_launches(const MemoryEvent& event) {
  const AccessTraits& traits = event.traits;
  return traits.is_strong() && traits.scope >= Scope::kDevice && !traits.is_volatile;
}

}  // namespace lockstep::sim
