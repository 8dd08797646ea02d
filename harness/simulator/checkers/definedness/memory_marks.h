// Marks what a kernel loads from unwritten shared and global memory, and carries marks through
// both.
#pragma once

#include <cassert>
#include <cstdint>
#include <vector>

#include "harness/simulator/checkers/buffer_shadow.h"
#include "harness/simulator/checkers/definedness/undefined_values.h"
#include "harness/simulator/events/debug_checks.h"

namespace lockstep::sim {

class MemoryMarks {
 public:
  MemoryMarks(LaunchContext& context, UndefinedValues& values, const Junk& junk)
      : context_(context), values_(values), junk_(junk) {}

  // In a replay, only racing loads are marked, so all of its shared memory counts as written.
  void begin_block(uint32_t slot);

  void check_global(const LocatedAccess& access, BufferShadow& shadow) {
    if constexpr (kDebugChecks) shadow.written.audit();
    if (!shadow.written.surely_holds(access.begin(), access.end())) {
      check_each_line(access, shadow.written);
    }
    if (!shadow.marks.empty() || has_marks(access.event)) carry(access, shadow.marks);
  }

  [[gnu::always_inline]] void check_shared(const LocatedAccess& access) {
    Block& block = blocks_[access.event.owner_slot()];
    assert(access.end() <= block.written.size() * kLineBytes);
    ByteMask* written = block.written.data();
    if (reads_memory(access.event.kind)) {
      for (const AccessShape::Piece& piece : access.shape->pieces) {
        const ByteMask missing = piece.bytes & ~written[access.line_of(piece)];
        if (missing != 0) mark_unwritten(access, piece, missing);
      }
    }
    if (writes_memory(access.event.kind)) {
      for (const AccessShape::Piece& piece : access.shape->pieces) {
        written[access.line_of(piece)] |= piece.bytes;
      }
    }
    if (!block.marks.empty() || has_marks(access.event)) carry(access, block.marks);
  }

 private:
  struct Block {
    std::vector<ByteMask> written;  // by line
    StoredMarks marks;
  };

  static bool has_marks(const MemoryEvent& event) {
    return event.stored_marks != nullptr ||
           (is_atomic(event.kind) && event.loaded_marks->lanes() != 0);
  }
  static void carry(const LocatedAccess& access, StoredMarks& marks);
  void check_each_line(const LocatedAccess& access, WrittenBytes& written);
  void mark_unwritten(const LocatedAccess& access, const AccessShape::Piece& piece,
                      ByteMask missing);

  LaunchContext& context_;
  UndefinedValues& values_;
  const Junk& junk_;
  std::vector<Block> blocks_;  // by slot
};

}  // namespace lockstep::sim
