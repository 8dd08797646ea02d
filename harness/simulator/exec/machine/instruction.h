#pragma once

#include <array>
#include <cstdint>

#include "harness/simulator/events/events.h"
#include "harness/simulator/exec/machine/rows.h"

namespace lockstep::sim::exec {

struct Context;
struct Instruction;

// Where a row is: a byte offset into the warp's registers or, if negative, back from the end of the
// program's constants. Until registers are allocated, one that is not negative is only a number.
using Slot = int32_t;

// Computes all 32 lanes of a result from up to four rows. It has no other effect and cannot fail,
// so it may be run on lanes that are switched off.
using RowFunction = void (*)(void* result, const void* a, const void* b, const void* c,
                             const void* d);

// Does anything else, for `lanes` alone, which is never empty. A result may share a source's row.
using Handler = void (*)(Context& context, const Instruction& instruction, LaneMask lanes);

struct ResultMarks;

// Finds the marks of a handler's results before it runs, and reports the uses of marked sources. It
// is called only if a source has marks.
using MarkRule = void (*)(Context& context, const Instruction& instruction, LaneMask lanes,
                          ResultMarks& results);

// The same for a RowFunction.
enum class MarkFlow : uint8_t {
  kMixes,         // Any marked bit marks the whole result.
  kMixesLowHalf,  // Likewise, but only so much of each source is read.
  kMixesLowByte,
  // Each bit of the result comes from at most one bit of each of the first one, two or three
  // sources. Other sources mix.
  kBitsOfOne,
  kBitsOfTwo,
  kBitsOfThree,
  kSum,       // Marks spread only to higher bits.
  kProduct,   // Likewise, and a factor of 0 hides the other.
  kEquality,  // Unmarked bits that differ settle it.
  kShortEquality,
  kQuotient,  // It mixes, and is undefined for a second source of 0.
};

enum class Step : uint8_t {
  kRow,
  kHandler,
  kCollective,  // a handler that first waits for the lanes named by its first source
  kAwait,       // a handler that is run again, in a later turn, for as long as it blocks
  // The rest end a basic block. Lanes that the guard switches off go to `next`.
  kBranch,
  kIndexedBranch,
  kBarrier,
  kCall,
  kReturn,
  kExit,
};

enum class AddressSpace : uint8_t { kGlobal, kShared, kLocal, kParam, kGeneric };

// One step of a warp. A PTX instruction with modifiers may become several.
struct Instruction {
  static constexpr size_t kMaxResults = 4;
  static constexpr size_t kMaxSources = 11;

  // What nearly every step reads comes first.
  Handler handler = nullptr;
  Slot guard = 0;
  LaneMask guard_flip = 0;  // all ones for @!p
  Step step = Step::kHandler;
  uint8_t result_count = 0;
  uint8_t source_count = 0;
  uint8_t variant = 0;  // for the handler to interpret
  SiteId site = 0;

  // Instructions that end a basic block.
  uint32_t target = 0;  // an instruction, or an index into the jump tables or the call sites
  uint32_t next = 0;
  uint32_t basic_block = 0;
  uint32_t weight = 0;  // the PTX instructions in the block

  // Memory instructions.
  int64_t offset = 0;
  AccessTraits traits = {};
  uint32_t used_bytes = kAllBytes;
  AddressSpace space = AddressSpace::kGeneric;

  std::array<Width, kMaxSources> source_widths = {};
  std::array<Slot, kMaxResults> results = {};
  std::array<Slot, kMaxSources> sources = {};
  std::array<Width, kMaxResults> result_widths = {};
  uint8_t short_results = 0;  // a bit for each result whose register has 16 bits or fewer
  bool aligned = false;       // all lanes must be at this very instruction
  bool is_copy = false;
  bool reads_launch = false;  // Its results depend only on the launch and its sources.

  MarkFlow mark_flow = MarkFlow::kMixes;
  RowFunction row = nullptr;
  MarkRule mark_rule = nullptr;  // Without one or a `row`, every source decides what happens.

  [[nodiscard]] bool ends_block() const { return step >= Step::kBranch; }
};

// A set of rows that may seem to hold others too. It has a bit for each row, by a hash of its slot.
using RowFilter = uint32_t;
inline constexpr uint32_t kFilterBits = 31;
constexpr uint32_t filter_bit_of(Slot slot) {
  return static_cast<uint32_t>(slot) / sizeof(LaneMask) % kFilterBits;
}

// Most instructions only compute a row, under no guard. This is all that they need, packed so that
// a run of them takes a tight loop.
struct alignas(32) PlainStep {
  static constexpr RowFilter kNotPlain = RowFilter{1} << kFilterBits;

  RowFunction row = nullptr;
  RowFilter rows = kNotPlain;  // that it reads or writes
  uint16_t run = 0;            // plain steps in a row from this one, or fewer
  Width width = Width::k32;
  Slot result = 0;
  std::array<Slot, 3> sources = {};
};

}  // namespace lockstep::sim::exec
