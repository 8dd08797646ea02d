// cp.async.bulk of a run of bytes, its groups, and st.async.
#include <algorithm>
#include <cstring>
#include <vector>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/instructions/load_store.h"
#include "harness/simulator/exec/instructions/transfer.h"
#include "harness/simulator/exec/machine/async_operations.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

// A step keeps its Update, or null, as its `offset`, and the size of what it moves at once as its
// `target`.
Update update_of(const Instruction& instruction) {
  return std::bit_cast<Update>(instruction.offset);
}

void set_unit(Instruction& step, Update update, uint32_t size_bytes) {
  step.offset = std::bit_cast<int64_t>(update);
  step.target = size_bytes;
}

std::pair<Update, uint32_t> take_update(Opcode& opcode) {
  const size_t operation = take_reduction(opcode);
  const Type type = opcode.take_type();
  const Update update = reduction_of(operation, type.name);
  if (update == nullptr) throw Unsupported{};
  return {update, type.bits / 8};
}

void copy_bytes(Context& context, const Instruction& instruction, LaneMask lanes) {
  for (const uint32_t lane : LanesOf(lanes)) {
    const uint32_t size = context.source<uint32_t>(instruction, kFirstOwnSource)[lane];
    for_each_route(
        context, instruction, lane, size, [&](const Route& route, uint64_t from, uint64_t to) {
          if ((from | to | size) % kChunkBytes != 0) {
            throw Fault{LaunchStatus::kMisaligned,
                        "a bulk copy's addresses and size must be multiples of 16 bytes",
                        instruction.site, lane};
          }
          const uint32_t unit = instruction.target;
          Transfer transfer(context, instruction, route, unit, {.update = update_of(instruction)});
          for (uint32_t at = 0; at < size; at += unit) transfer.copy(from + at, to + at);
          transfer.flush();
        });
  }
}

void commit_copies(Context& context, const Instruction& /*instruction*/, LaneMask lanes) {
  commit_group(context, Completion::kBulkGroup, lanes);
}

// `variant` is 1 for .read.
void wait_for_copies(Context& context, const Instruction& instruction, LaneMask lanes) {
  complete_groups(context, Completion::kBulkGroup, lanes, static_cast<int32_t>(instruction.offset),
                  instruction.variant == 1);
}

// Sources: the address, the mbarrier, and the elements in 64 bits each.
constexpr size_t kFirstElement = 2;

void store_from_lane(Context& context, const Instruction& instruction, uint32_t lane) {
  const SharedPlace to = shared_place(context, context.source<uint64_t>(instruction, 0)[lane]);
  const SharedPlace mbarrier =
      shared_place(context, context.source<uint64_t>(instruction, 1)[lane]);
  if (to.owner != mbarrier.owner) {
    throw Fault{LaunchStatus::kIllegalAddress,
                "an asynchronous store's mbarrier is not in the block that it writes to",
                instruction.site, lane};
  }
  const uint32_t element_bytes = instruction.target;
  const auto size =
      static_cast<uint32_t>(element_bytes * (instruction.source_count - kFirstElement));
  const AsyncOperation& operation =
      begin_signal(context, instruction, Channel::kSignalledStore, lane, mbarrier, size);

  std::array<uint64_t, kWarpSize * kChunkBytes / 8> words{};
  auto* values = reinterpret_cast<std::byte*>(words.data());
  for (uint32_t byte = 0; byte < size; ++byte) {
    const size_t source = kFirstElement + byte / element_bytes;
    const uint32_t part = byte % element_bytes;
    values[byte] =
        static_cast<std::byte>(context.source<uint64_t>(instruction, source)[lane] >> 8 * part);
    context.marks.stored.add(0, byte, mark_of(context, instruction, source, lane).byte(part));
  }
  const Update update = update_of(instruction);
  Row<uint64_t> addresses{{to.offset}};
  Places places;
  locate_for_agent(context, instruction,
                   {.space = AddressSpace::kShared,
                    .kind = update != nullptr ? AccessKind::kReduction : AccessKind::kStore,
                    .size_bytes = size,
                    .values = values,
                    .operation = operation.number,
                    .agent = operation.agent,
                    .owner = to.owner},
                   kLaneBits[0], addresses, places);
  if (update != nullptr) {
    uint64_t old = 0;
    std::memcpy(&old, places[0], size);
    words[0] = update(old, words[0], words[0]);
  }
  write_places(context, places, values, size, kLaneBits[0]);
}

void store_async(Context& context, const Instruction& instruction, LaneMask lanes) {
  for (const uint32_t lane : LanesOf(lanes)) store_from_lane(context, instruction, lane);
}

void follow_store(Context& context, const Instruction& instruction, LaneMask lanes,
                  ResultMarks& /*results*/) {
  for (size_t source = 0; source < kFirstElement; ++source)
    report_use(context, instruction, source, lanes, ValueUseKind::kAddress);
}

}  // namespace

void decode_bulk_copy(Builder& builder) {
  Opcode& opcode = builder.opcode;
  if (opcode.take_all("async.bulk.prefetch.L2.global.L2::cache_hint?")) return;
  if (opcode.take_all("async.bulk.commit_group")) {
    builder.emit(commit_copies);
    return;
  }
  if (const bool reads = opcode.has("read"); opcode.take_all("async.bulk.wait_group.read?")) {
    const uint64_t newest = std::min<uint64_t>(builder.integer(0), INT32_MAX);
    Instruction& step = builder.emit(wait_for_copies);
    step.offset = static_cast<int64_t>(newest);
    step.variant = reads ? 1 : 0;
    return;
  }
  const CopyForm form = take_copy_form(opcode);
  const auto address = [&](size_t index, Direction if_global) {
    return read_address(
        builder, index,
        form.direction == if_global ? AddressSpace::kGlobal : AddressSpace::kShared);
  };
  const Value destination = address(0, Direction::kToGlobal);
  const Value origin = address(1, Direction::kFromGlobal);
  const auto [update, unit] = form.reduces ? take_update(opcode) : std::pair(Update{}, kChunkBytes);
  set_unit(emit_copy(builder, copy_bytes, form, destination, origin, 3,
                     std::array{builder.read(2, Width::k32)}),
           update, unit);
}

void decode_async_store(Builder& builder) {
  Opcode& opcode = builder.opcode;
  const bool reduces = opcode.name() == "red";
  const std::optional<size_t> vector = reduces ? std::nullopt : opcode.take_one_of({"v2", "v4"});
  const size_t count = vector ? size_t{2} << *vector : 1;
  const auto [update, unit] =
      reduces ? take_update(opcode) : std::pair(Update{}, opcode.take_type().bits / 8);
  if (unit < 4 || unit * count > kChunkBytes ||
      !opcode.take_all(
          "async.weak|relaxed?.cluster?.shared::cluster?.mbarrier::complete_tx::bytes")) {
    throw Unsupported{};
  }
  std::vector<Value> sources = {read_address(builder, 0, AddressSpace::kShared),
                                read_address(builder, 2, AddressSpace::kShared)};
  for (const ptx::Operand& element : builder.parts(1, count))
    sources.push_back(
        builder.resize(builder.read(element, unit == 8 ? Width::k64 : Width::k32), Width::k64));
  builder.draft().program.info->has_agents = true;
  Instruction& step = builder.emit(store_async, sources);
  step.mark_rule = follow_store;
  set_unit(step, update, unit);
}

}  // namespace lockstep::sim::exec
