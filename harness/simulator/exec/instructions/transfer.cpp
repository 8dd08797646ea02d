#include "harness/simulator/exec/instructions/transfer.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "harness/simulator/exec/instructions/float_formats.h"
#include "harness/simulator/exec/instructions/load_store.h"
#include "harness/simulator/exec/machine/async_operations.h"

namespace lockstep::sim::exec {
namespace {

// No mask of 16 bits has this value.
constexpr uint32_t kNoMulticast = UINT32_MAX;

AddressSpace space_owned_by(const Block* owner) {
  return owner != nullptr ? AddressSpace::kShared : AddressSpace::kGlobal;
}

uint32_t low_half(uint32_t word) { return word & UINT16_MAX; }

uint32_t round_to_tf32(uint32_t bits) {
  return TensorFloat::narrow(std::bit_cast<float>(bits), 0, 0) << 13;
}

}  // namespace

void Transfer::read(std::byte* values) {
  Places places;
  locate_for_agent(context_, instruction_,
                   {.space = space_owned_by(route_.from),
                    .size_bytes = unit_bytes_,
                    .operation = route_.operation,
                    .agent = route_.reader,
                    .owner = route_.from},
                   reading_, sources_, places);
  if (context_.marks.loaded.lanes() != 0) context_.marks.stored = context_.marks.loaded;
  for (const uint32_t lane : LanesOf(reading_)) {
    std::byte* unit = values + size_t{lane} * unit_bytes_;
    if (unit_bytes_ == kChunkBytes) {  // the usual case, with a size that the compiler can see
      std::memcpy(unit, places[lane], kChunkBytes);
    } else {
      std::memcpy(unit, places[lane], unit_bytes_);
    }
    if (!options_.rounds_to_tf32) continue;
    for (uint32_t& word : std::span(reinterpret_cast<uint32_t*>(unit), unit_bytes_ / 4))
      word = round_to_tf32(word);
  }
}

void Transfer::flush() {
  if (count_ == 0) return;
  const LaneMask lanes = kAllLanes >> (kWarpSize - count_);
  alignas(32) std::array<uint16_t, kWarpSize * kChunkBytes / 2> buffer;
  buffer.fill(options_.filler);
  auto* values = reinterpret_cast<std::byte*>(buffer.data());
  if (reading_ != 0) read(values);

  Places places;
  locate_for_agent(
      context_, instruction_,
      {.space = space_owned_by(route_.to),
       .kind = options_.update != nullptr ? AccessKind::kReduction : AccessKind::kStore,
       .size_bytes = unit_bytes_,
       .values = values,
       .operation = route_.operation,
       .agent = route_.writer,
       .owner = route_.to},
      lanes, destinations_, places);
  for (const uint32_t lane : LanesOf(options_.update != nullptr ? lanes : 0)) {
    uint64_t old = 0;
    uint64_t operand = 0;
    std::memcpy(&old, places[lane], unit_bytes_);
    std::memcpy(&operand, values + size_t{lane} * unit_bytes_, unit_bytes_);
    const uint64_t result = options_.update(old, operand, operand);
    std::memcpy(values + size_t{lane} * unit_bytes_, &result, unit_bytes_);
  }
  write_places(context_, places, values, unit_bytes_, lanes);
  count_ = reading_ = 0;
}

CopyForm take_copy_form(Opcode& opcode) {
  // The destination's space comes first.
  const auto& modifiers = opcode.modifiers();
  const auto first = std::ranges::find_if(modifiers, [](std::string_view modifier) {
    return modifier == "global" || modifier.starts_with("shared");
  });
  CopyForm form;
  if (first != modifiers.end() && *first == "global") form.direction = Direction::kToGlobal;
  opcode.require_one_of({"shared::cluster", "shared::cta"});
  if (opcode.require_one_of({"global", "shared::cta"}) == 1) form.direction = Direction::kToPeer;
  const bool is_grouped =
      opcode.require_one_of({"mbarrier::complete_tx::bytes", "bulk_group"}) == 1;
  if (is_grouped != (form.direction == Direction::kToGlobal)) throw Unsupported{};
  opcode.take("async");
  opcode.take("bulk");
  opcode.take("L2::cache_hint");
  form.reduces = opcode.take("reduce");
  form.is_multicast = form.direction == Direction::kFromGlobal && opcode.take("multicast::cluster");
  return form;
}

Instruction& emit_copy(Builder& builder, Handler handler, const CopyForm& form, Value destination,
                       Value origin, size_t mbarrier, std::span<const Value> own_sources) {
  std::vector<Value> sources = {
      destination, origin,
      form.direction == Direction::kToGlobal
          ? builder.constant(0, Width::k64)
          : read_address(builder, mbarrier, AddressSpace::kShared),
      form.is_multicast ? builder.apply(bitwise<low_half>, {builder.read(mbarrier + 1, Width::k32)})
                        : builder.constant(kNoMulticast)};
  sources.insert(sources.end(), own_sources.begin(), own_sources.end());
  builder.draft().program.info->has_agents = true;
  Instruction& step = builder.emit(handler, sources);
  step.variant = static_cast<uint8_t>(form.direction);
  return step;
}

void for_each_route(Context& context, const Instruction& instruction, uint32_t lane,
                    uint32_t size_bytes,
                    const std::function<void(const Route&, uint64_t from, uint64_t to)>& move) {
  const auto address = [&](CopySource source) {
    return context.source<uint64_t>(instruction, source)[lane];
  };
  const auto fail = [&](const char* message) {
    throw Fault{LaunchStatus::kIllegalAddress, message, instruction.site, lane};
  };
  if (context.observer != nullptr) context.observer->on_bulk_copy();
  const auto direction = static_cast<Direction>(instruction.variant);
  Block* const own = direction == Direction::kFromGlobal ? nullptr : context.block;
  const uint64_t from = own != nullptr ? static_cast<uint32_t>(address(kOrigin)) : address(kOrigin);
  if (direction == Direction::kToGlobal) {
    const Agent agent(Channel::kBulkSource, thread_of(context.warp->id.index, lane));
    const uint32_t number =
        join_operation(context, instruction, Completion::kBulkGroup, kLaneBits[lane], agent).number;
    return move({agent, agent.on(Channel::kBulkDestination), number, own, nullptr}, from,
                address(kDestination));
  }

  const SharedPlace to = shared_place(context, address(kDestination));
  const SharedPlace mbarrier = shared_place(context, address(kCopyMbarrier));
  const auto move_to = [&](Block* owner) {
    const AsyncOperation& operation = begin_signal(context, instruction, Channel::kSignalledCopy,
                                                   lane, {owner, mbarrier.offset}, size_bytes);
    move({operation.agent, operation.agent, operation.number, own, owner}, from, to.offset);
  };
  const uint32_t ranks = context.source<uint32_t>(instruction, kMulticastMask)[lane];
  if (ranks == kNoMulticast) {
    if (to.owner != mbarrier.owner) fail("a copy's mbarrier is not in the block that it writes to");
    return move_to(to.owner);
  }
  if (ranks >> context.cluster_size != 0) fail("a multicast names a block that its cluster lacks");
  for (const uint32_t rank : SetBits(ranks)) move_to(&context.peer(rank));
}

}  // namespace lockstep::sim::exec
