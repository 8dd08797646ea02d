// cp.async.
#include <algorithm>
#include <bit>
#include <cassert>
#include <cstring>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/instructions/load_store.h"
#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/machine/async_operations.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

void read_source(Context& context, const Instruction& instruction, LaneMask lanes,
                 uint32_t read_bytes, AsyncOperation& copy, AccessMarks& marks) {
  const bool whole = read_bytes == copy.size_bytes;

  Places places;
  locate(context, instruction,
         {.space = AddressSpace::kGlobal,
          .kind = AccessKind::kAsyncLoad,
          .size_bytes = copy.size_bytes,
          .used_bytes = whole ? kAllBytes : (1U << read_bytes) - 1,
          .operation = copy.number},
         lanes, AddressOperand{.source = 1}, places);
  const AccessMarks& loaded = context.marks.loaded;
  for (const uint32_t lane : LanesOf(loaded.lanes())) {
    for (uint32_t byte = 0; byte < read_bytes; ++byte) marks.add(lane, byte, loaded.at(lane, byte));
  }
  std::byte* const held = copy.bytes.data();
  if (read_bytes == kMaxCopyBytes && lanes == kAllLanes) {  // the usual case, which unrolls
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      std::memcpy(held + lane * kMaxCopyBytes, places[lane], kMaxCopyBytes);
    }
    return;
  }
  for (const uint32_t lane : LanesOf(lanes)) {
    std::memcpy(held + size_t{lane} * copy.size_bytes, places[lane], read_bytes);
  }
}

// Sources: the destination, the source address, and how many bytes to read. `offset` belongs to the
// destination, and `variant` is the size.
void issue_copy(Context& context, const Instruction& instruction, LaneMask lanes) {
  AsyncOperation& copy = begin_operation(context, instruction, Completion::kCopyGroup, lanes);
  copy.size_bytes = instruction.variant;
  assert(copy.size_bytes <= kMaxCopyBytes);

  AccessMarks marks;
  const Row<uint32_t>& read_sizes = context.source<uint32_t>(instruction, 2);
  for (LaneMask rest = lanes; rest != 0;) {
    const uint32_t read_bytes = read_sizes[first_lane(rest)];
    if (read_bytes > copy.size_bytes) {
      throw Fault{LaunchStatus::kTrap, "the source size of a cp.async exceeds its copy size",
                  instruction.site, first_lane(rest)};
    }
    const LaneMask alike = rest & lanes_equal_to(read_sizes, read_bytes);
    if (read_bytes > 0) read_source(context, instruction, alike, read_bytes, copy, marks);
    rest &= ~alike;
  }

  if (marks.lanes() != 0) context.marks.stored = marks;

  Places places;
  locate(context, instruction,
         {.space = AddressSpace::kShared,
          .kind = AccessKind::kAsyncStore,
          .size_bytes = copy.size_bytes,
          .values = copy.bytes.data(),
          .operation = copy.number},
         lanes, places);
  const uintptr_t first = places.origin - std::bit_cast<uintptr_t>(context.block->shared());
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    copy.offsets[lane] = static_cast<uint32_t>(first + places.distances[lane]);
  }
  copy.layout = places.layout;
}

// A lane that copies no bytes does not use its source address.
void follow_copy(Context& context, const Instruction& instruction, LaneMask lanes,
                 ResultMarks& /*results*/) {
  const LaneMask reading = lanes & ~lanes_equal_to(context.source<uint32_t>(instruction, 2), 0U);
  report_use(context, instruction, 0, lanes, ValueUseKind::kAddress);
  report_use(context, instruction, 1, reading, ValueUseKind::kAddress);
  report_use(context, instruction, 2, lanes, ValueUseKind::kBranch);
}

void commit_copies(Context& context, const Instruction& /*instruction*/, LaneMask lanes) {
  commit_group(context, Completion::kCopyGroup, lanes);
}

void count_bytes_in_flight(const Warp& warp, SiteCounts& site) {
  ++site.waits;
  for (const AsyncOperation& copy : warp.operations) {
    if (copy.completion == Completion::kCopyGroup)
      site.bytes_in_flight += uint64_t{copy.size_bytes} * std::popcount(copy.lanes);
  }
}

void wait_for_copies(Context& context, const Instruction& instruction, LaneMask lanes) {
  if (context.counts != nullptr)
    count_bytes_in_flight(*context.warp, context.counts->sites[instruction.site]);
  complete_groups(context, Completion::kCopyGroup, lanes, static_cast<int32_t>(instruction.offset));
}

uint32_t size_unless_ignored(uint32_t size, bool ignored) { return ignored ? 0 : size; }

void decode_copy(Builder& builder) {
  const size_t hint_operands = builder.opcode.has("L2::cache_hint") ? 1 : 0;
  if (!builder.opcode.take("global")) throw Unsupported{};
  const MemoryModifiers modifiers = take_memory_modifiers(builder.opcode);
  const uint64_t size = builder.integer(2);
  if (modifiers.space != AddressSpace::kShared || modifiers.traits.in_cluster ||
      (size != 4 && size != 8 && size != 16)) {
    throw Unsupported{};
  }
  Value read_size = builder.constant(size);
  if (builder.operand_count() > 3 + hint_operands) {
    read_size = builder.is_predicate(builder.operand(3))
                    ? builder.apply(lanewise<size_unless_ignored>,
                                    {read_size, builder.read(3, Width::kPredicate)})
                    : builder.read(3, Width::k32);
  }
  const Value source = read_address(builder, 1, AddressSpace::kGlobal);
  Instruction& step = emit_access(builder, issue_copy, modifiers, 0, std::array{source, read_size});
  step.variant = static_cast<uint8_t>(size);
  step.mark_rule = follow_copy;
}

}  // namespace

void decode_cp_async(Builder& builder) {
  builder.opcode.take("async");
  if (builder.opcode.take("commit_group")) {
    builder.emit(commit_copies);
  } else if (builder.opcode.take("wait_group")) {
    const uint64_t newest = std::min<uint64_t>(builder.integer(0), INT32_MAX);
    builder.emit(wait_for_copies).offset = static_cast<int64_t>(newest);
  } else if (builder.opcode.take("wait_all")) {
    builder.emit(commit_copies);
    builder.emit(wait_for_copies);
  } else {
    decode_copy(builder);
  }
}

}  // namespace lockstep::sim::exec
