// The instructions on an mbarrier. A step's first source is its address, and the second a count.
#include <bit>
#include <cstdlib>
#include <utility>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/instructions/load_store.h"
#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/machine/async_operations.h"
#include "harness/simulator/exec/machine/mbarriers.h"

namespace lockstep::sim::exec {
namespace {

// The bits of an arrival's `variant`.
constexpr uint8_t kDrops = 1;         // from later phases too
constexpr uint8_t kExpectsBytes = 2;  // Its count is of those, and it arrives once.

// The lanes of an instruction that name one object.
struct Use {
  Context& context;
  const Instruction& instruction;
  SharedPlace place;
  LaneMask lanes;

  [[nodiscard]] Mbarrier& object() const { return mbarrier_at(place); }
  [[nodiscard]] uint32_t count(uint32_t lane) const {
    return context.source<uint32_t>(instruction, 1)[lane];
  }

  [[nodiscard]] MbarrierEvent event(MbarrierOperation operation, LaneMask of) const {
    return {.warp = context.warp->id,
            .site = instruction.site,
            .lanes = of,
            .operation = operation,
            .is_relaxed = instruction.traits.ordering == Ordering::kRelaxed,
            .expects_bytes = (instruction.variant & kExpectsBytes) != 0,
            .scope = instruction.traits.scope};
  }
  void report(MbarrierOperation operation, LaneMask of) const {
    report_mbarrier(context, place, event(operation, of));
  }

  void require(bool holds, uint32_t lane, const char* message) const {
    if (!holds) throw Fault{LaunchStatus::kTrap, message, instruction.site, lane};
  }
  void require_own() const {
    require(place.owner == context.block, first_lane(lanes),
            "a thread can only arrive at a peer's mbarrier, or count bytes there");
  }

  void add_bytes(uint32_t lane, int64_t bytes) const {
    const int64_t sum = object().bytes + bytes;
    require(std::abs(sum) <= Mbarrier::kMaxCount, lane, "an mbarrier expects 2^20 bytes or more");
    object().bytes = sum;
  }
};

template <typename Visit>
void for_each_use(Context& context, const Instruction& instruction, LaneMask lanes,
                  const Visit& visit) {
  Places places;
  locate(context, instruction,
         {.space = instruction.space,
          .kind = AccessKind::kAtomic,
          .size_bytes = sizeof(Mbarrier),
          .observed = false},
         lanes, places);
  while (lanes != 0) {
    std::byte* const bytes = places[first_lane(lanes)];
    LaneMask alike = places.layout == LaneLayout::kSame ? lanes : 0;
    for (const uint32_t lane : LanesOf(lanes & ~alike)) {
      if (places[lane] == bytes) alike |= lane_bit(lane);
    }
    const Use use = {context, instruction, shared_place_of(context, bytes), alike};
    use.require(use.place.owner != nullptr, first_lane(lanes),
                "an mbarrier is not in shared memory");
    visit(use);
    lanes &= ~use.lanes;
  }
}

// Invalidating is initialising with a count of 0.
void initialise(Context& context, const Instruction& instruction, LaneMask lanes) {
  for_each_use(context, instruction, lanes, [](const Use& use) {
    use.require_own();
    for (const uint32_t lane : LanesOf(use.lanes)) {
      use.require(use.count(lane) <= Mbarrier::kMaxCount, lane,
                  "an mbarrier's count is 2^20 or more");
      const uint32_t count = use.count(lane) & Mbarrier::kMaxCount;
      use.object() = {.pending = count, .expected = count, .bytes = 0, .phase = 0};
    }
    use.report(MbarrierOperation::kInit, use.lanes);
  });
  context.changed = true;
}

void arrive(Context& context, const Instruction& instruction, LaneMask lanes) {
  Row<uint64_t> states{};
  for_each_use(context, instruction, lanes, [&](const Use& use) {
    Mbarrier& object = use.object();
    LaneMask unreported = 0;
    for (const uint32_t lane : LanesOf(use.lanes)) {
      uint32_t count = use.count(lane);
      if ((instruction.variant & kExpectsBytes) != 0) use.add_bytes(lane, std::exchange(count, 1));
      use.require(count <= object.pending, lane, "more threads arrive than an mbarrier expects");
      states[lane] = std::bit_cast<uint64_t>(object);
      object.pending -= count;
      if ((instruction.variant & kDrops) != 0) object.expected -= count;
      unreported |= kLaneBits[lane];
      if (!object.is_complete()) continue;
      use.report(MbarrierOperation::kArrive, std::exchange(unreported, 0));
      complete_phase(context, use.place, use.event(MbarrierOperation::kArrive, kLaneBits[lane]));
    }
    use.report(MbarrierOperation::kArrive, unreported);
  });
  context.changed = true;
  if (instruction.result_count > 0) context.set_result(instruction, 0, states, lanes);
}

template <MbarrierOperation kOperation>
void count_bytes(Context& context, const Instruction& instruction, LaneMask lanes) {
  for_each_use(context, instruction, lanes, [&](const Use& use) {
    use.report(kOperation, use.lanes);
    for (const uint32_t lane : LanesOf(use.lanes)) {
      const int64_t bytes = use.count(lane);
      use.add_bytes(lane, kOperation == MbarrierOperation::kExpect ? bytes : -bytes);
      if (use.object().is_complete())
        complete_phase(context, use.place, use.event(kOperation, kLaneBits[lane]));
    }
  });
  context.changed = true;
}

void arrive_after_copies(Context& context, const Instruction& instruction, LaneMask lanes) {
  complete_groups(context, Completion::kCopyGroup, lanes, kNoGroupSpared);
  arrive(context, instruction, lanes);
}

// The second source's lowest bit is the parity of the phase to wait for.
void test_wait(Context& context, const Instruction& instruction, LaneMask lanes) {
  LaneMask complete = 0;
  for_each_use(context, instruction, lanes, [&](const Use& use) {
    use.require_own();
    for (const uint32_t lane : LanesOf(use.lanes)) {
      if (((use.object().phase ^ use.count(lane)) & 1) != 0) complete |= kLaneBits[lane];
    }
    use.report(MbarrierOperation::kWaitSucceeded, complete & use.lanes);
  });
  if (complete != lanes) context.poll(instruction);
  context.set_result(instruction, 0, complete, lanes);
}

uint32_t phase_of(uint64_t state) { return std::bit_cast<Mbarrier>(state).phase; }
uint32_t pending_of(uint64_t state) { return std::bit_cast<Mbarrier>(state).pending; }

void decode_object_operation(Builder& builder, const MemoryModifiers& modifiers) {
  Opcode& opcode = builder.opcode;
  const auto emit = [&](Handler handler, size_t address, Value operand) -> Instruction& {
    return emit_access(builder, handler, modifiers, address, std::array{operand});
  };
  if (opcode.name() == "cp") {
    // Without .noinc it adds one arrival to those expected, and then makes it.
    const uint64_t count = opcode.take("noinc") ? 1 : 0;
    if (opcode.take_all("async.mbarrier.arrive"))
      emit(arrive_after_copies, 0, builder.constant(count));
  } else if (opcode.take("init")) {
    emit(initialise, 0, builder.read(1, Width::k32));
  } else if (opcode.take("inval")) {
    emit(initialise, 0, builder.constant(0));
  } else if (const std::optional<size_t> drops = opcode.take_one_of({"arrive", "arrive_drop"})) {
    opcode.take("noComplete");
    const Value count =
        builder.operand_count() > 2 ? builder.read(2, Width::k32) : builder.constant(1);
    emit(arrive, 1, count).variant =
        (*drops == 1 ? kDrops : 0) | (opcode.take("expect_tx") ? kExpectsBytes : 0);
    builder.write(0, builder.result(Width::k64));
  } else if (opcode.take("expect_tx")) {
    emit(count_bytes<MbarrierOperation::kExpect>, 0, builder.read(1, Width::k32));
  } else if (opcode.take("complete_tx")) {
    emit(count_bytes<MbarrierOperation::kBytesComplete>, 0, builder.read(1, Width::k32));
  } else {
    opcode.require_one_of({"test_wait", "try_wait"});
    emit(test_wait, 1,
         opcode.take("parity") ? builder.read(2, Width::k32)
                               : builder.apply(lanewise<phase_of>, {builder.read(2, Width::k64)}));
    builder.write(0, builder.result(Width::kPredicate));
  }
}

}  // namespace

void decode_mbarrier(Builder& builder) {
  Opcode& opcode = builder.opcode;
  opcode.require_one_of({"b64"});
  if (opcode.take("pending_count")) {
    builder.write(0, builder.apply(lanewise<pending_of>, {builder.read(1, Width::k64)}));
    return;
  }
  const Scope scope = opcode.has("cluster") ? Scope::kCluster : Scope::kBlock;
  MemoryModifiers modifiers = take_memory_modifiers(opcode);
  modifiers.traits.scope = scope;
  decode_object_operation(builder, modifiers);
}

}  // namespace lockstep::sim::exec
