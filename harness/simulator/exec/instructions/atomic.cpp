// atom and red. The lanes of a warp take their turns in order.
#include "harness/simulator/exec/instructions/atomic.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/instructions/float_formats.h"
#include "harness/simulator/exec/instructions/load_store.h"
#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/machine/cluster.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

template <typename T>
uint64_t min(uint64_t old, uint64_t b, uint64_t /*c*/) {
  return static_cast<T>(b) < static_cast<T>(old) ? b : old;
}

template <typename T>
uint64_t max(uint64_t old, uint64_t b, uint64_t /*c*/) {
  return static_cast<T>(b) > static_cast<T>(old) ? b : old;
}

template <bool kFlush>
uint64_t add_float(uint64_t old, uint64_t b, uint64_t /*c*/) {
  const auto limit = [](float value) { return kFlush ? flush_subnormal(value) : value; };
  const auto value = [&](uint64_t bits) {
    return limit(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  };
  return std::bit_cast<uint32_t>(canonical(limit(value(old) + value(b))));
}

uint64_t add_double(uint64_t old, uint64_t b, uint64_t /*c*/) {
  return std::bit_cast<uint64_t>(std::bit_cast<double>(old) + std::bit_cast<double>(b));
}

template <typename Format>
uint64_t add_halves(uint64_t old, uint64_t b, uint64_t /*c*/) {
  const auto part = [&](int shift) {
    return Format::narrow(Format::widen(old >> shift) + Format::widen(b >> shift), 0, 0) << shift;
  };
  return part(0) | part(16);
}

template <typename Format, bool kGreater>
uint64_t choose_halves(uint64_t old, uint64_t b, uint64_t /*c*/) {
  const auto part = [&](int shift) {
    const float one = Format::widen(old >> shift);
    const float other = Format::widen(b >> shift);
    return Format::narrow(kGreater ? std::fmax(one, other) : std::fmin(one, other), 0, 0) << shift;
  };
  return part(0) | part(16);
}

struct Atomic {
  std::string_view modifiers;
  Update update;
};

constexpr Atomic kAtomics[] = {
    {"add.u32|s32|u64", [](uint64_t old, uint64_t b, uint64_t) { return old + b; }},
    {"and.b32|b64", [](uint64_t old, uint64_t b, uint64_t) { return old & b; }},
    {"or.b32|b64", [](uint64_t old, uint64_t b, uint64_t) { return old | b; }},
    {"xor.b32|b64", [](uint64_t old, uint64_t b, uint64_t) { return old ^ b; }},
    {"exch.b32|b64", [](uint64_t, uint64_t b, uint64_t) { return b; }},
    {"cas.b32|b64", [](uint64_t old, uint64_t b, uint64_t c) { return old == b ? c : old; }},
    {"cas.b16", [](uint64_t old, uint64_t b, uint64_t c) { return old == (b & 0xffff) ? c : old; }},
    {"inc.u32", [](uint64_t old, uint64_t b, uint64_t) { return old >= b ? 0 : old + 1; }},
    {"dec.u32",
     [](uint64_t old, uint64_t b, uint64_t) { return old == 0 || old > b ? b : old - 1; }},
    {"min.u32|u64", min<uint64_t>},
    {"max.u32|u64", max<uint64_t>},
    {"min.s32", min<int32_t>},
    {"max.s32", max<int32_t>},
    {"min.s64", min<int64_t>},
    {"max.s64", max<int64_t>},
    {"add.f64", add_double},
    {"add.noftz.f16|f16x2", add_halves<Half>},
    {"add.noftz.bf16|bf16x2", add_halves<BFloat16>},
    {"min.noftz.f16|f16x2", choose_halves<Half, false>},
    {"max.noftz.f16|f16x2", choose_halves<Half, true>},
    {"min.noftz.bf16|bf16x2", choose_halves<BFloat16, false>},
    {"max.noftz.bf16|bf16x2", choose_halves<BFloat16, true>},
    {"add.f32", add_float<true>},
};

// Takes the modifiers of the one that it returns. Null if there is none.
const Atomic* take_atomic(Opcode& opcode) {
  const Atomic* kind = std::ranges::find_if(
      kAtomics, [&](const Atomic& each) { return opcode.take_all(each.modifiers); });
  return kind == std::end(kAtomics) ? nullptr : kind;
}

// A float sum flushes subnormals in global memory, but not in shared memory.
Update update_at(Context& context, const Instruction& instruction, const std::byte* place) {
  const Update update = kAtomics[instruction.variant].update;
  const bool keeps_subnormals =
      update == add_float<true> && shared_place_of(context, place).owner != nullptr;
  return keeps_subnormals ? add_float<false> : update;
}

constexpr auto kReductions =
    std::to_array<std::string_view>({"add", "min", "max", "inc", "dec", "and", "or", "xor"});

bool compares(const Instruction& instruction) {
  return instruction.traits.operation == AtomicOperation::kCompareAndSwap;
}

void follow_atomic(Context& context, const Instruction& instruction, LaneMask lanes,
                   ResultMarks& /*results*/) {
  report_use(context, instruction, 0, lanes, ValueUseKind::kAddress);
  if (compares(instruction)) report_use(context, instruction, 1, lanes, ValueUseKind::kComparand);
  const bool only_moves =
      compares(instruction) || instruction.traits.operation == AtomicOperation::kExchange;
  for (const uint32_t lane : LanesOf(lanes)) {
    LaneMark operands = mark_of(context, instruction, 1, lane);
    operands.add(mark_of(context, instruction, 2, lane));
    if (!only_moves) operands = operands.mixed();
    for (uint32_t byte = 0; byte < sizeof(uint64_t); ++byte) {
      context.marks.stored.add(lane, byte, operands.byte(byte));
    }
  }
}

std::array<uint8_t, kWarpSize> swapped_bytes(const Context& context,
                                             const Instruction& instruction) {
  std::array<uint8_t, kWarpSize> swapped = {};
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t difference = context.source<uint64_t>(instruction, 1)[lane] ^
                                context.source<uint64_t>(instruction, 2)[lane];
    for (uint32_t byte = 0; byte < sizeof difference; ++byte) {
      if ((difference >> 8 * byte & 0xff) != 0) swapped[lane] |= 1 << byte;
    }
  }
  return swapped;
}

template <typename T>
void atomic(Context& context, const Instruction& instruction, LaneMask lanes) {
  const bool returns = instruction.result_count > 0;
  std::array<uint8_t, kWarpSize> swapped;
  if (compares(instruction)) swapped = swapped_bytes(context, instruction);
  Places places;
  locate(context, instruction,
         {.space = instruction.space,
          .kind = returns ? AccessKind::kAtomic : AccessKind::kReduction,
          .size_bytes = sizeof(T),
          .swapped_bytes = compares(instruction) ? swapped.data() : nullptr},
         lanes, places);
  Row<uint64_t> old_values{};
  bool changed = false;
  for (const uint32_t lane : LanesOf(lanes)) {
    T& word = *reinterpret_cast<T*>(places[lane]);
    old_values[lane] = word;
    word = static_cast<T>(update_at(context, instruction, places[lane])(
        word, context.source<uint64_t>(instruction, 1)[lane],
        context.source<uint64_t>(instruction, 2)[lane]));
    changed = changed || word != old_values[lane];
  }
  context.changed = context.changed || changed;
  if (!returns) return;
  if (!changed) context.poll(instruction);
  context.set_result(instruction, 0, old_values, lanes);
  const AccessMarks& loaded = context.marks.loaded;
  for (const uint32_t lane : LanesOf(loaded.lanes())) {
    for (uint32_t byte = 0; byte < sizeof(T); ++byte) {
      mark_result(context, instruction, 0, lane, LaneMark::of_byte(loaded.at(lane, byte), byte));
    }
  }
}

AtomicOperation operation_of(const Opcode& opcode) {
  if (opcode.has("cas")) return AtomicOperation::kCompareAndSwap;
  if (opcode.has("exch")) return AtomicOperation::kExchange;
  return opcode.has("min") || opcode.has("max") ? AtomicOperation::kExtremum
                                                : AtomicOperation::kOther;
}

}  // namespace

size_t take_reduction(Opcode& opcode) {
  opcode.take("noftz");
  for (size_t index = 0; index < kReductions.size(); ++index) {
    if (opcode.take(kReductions[index])) return index;
  }
  throw Unsupported{};
}

Update reduction_of(size_t operation, std::string_view type) {
  const std::string_view name = kReductions.at(operation);
  const bool is_bitwise = name == "and" || name == "or" || name == "xor";
  const std::string text =
      is_bitwise && !type.starts_with('f')
          ? fmt::format("red.{}.b{}", name, type.substr(1))
          : fmt::format("red.{}.{}{}", name, type, type.ends_with("f16") ? ".noftz" : "");
  Opcode opcode(text);
  const Atomic* kind = take_atomic(opcode);
  return kind == nullptr ? nullptr : kind->update;
}

void decode_atomic(Builder& builder) {
  const bool returns = builder.opcode.name() == "atom";
  MemoryModifiers modifiers = take_memory_modifiers(builder.opcode);
  if (!modifiers.traits.is_strong()) modifiers.traits.ordering = Ordering::kRelaxed;
  modifiers.traits.operation = operation_of(builder.opcode);
  const std::optional<size_t> vector = builder.opcode.take_one_of({"v2", "v4", "v8"});
  const size_t count = vector ? size_t{2} << *vector : 1;
  const std::optional<Type> type = builder.opcode.last_type();
  const Atomic* kind = take_atomic(builder.opcode);
  if (kind == nullptr) throw Unsupported{};

  if (vector && !type->is_float()) throw Unsupported{};

  // Each element of a vector is an atomic of its own.
  const size_t address = returns ? 1 : 0;
  const uint32_t element_bytes = type->bits / 8;
  std::vector<Value> results;
  for (size_t element = 0; element < count; ++element) {
    const auto read = [&](size_t index) {
      return builder.resize(builder.read(builder.parts(index, count)[element], type->width()),
                            Width::k64);
    };
    const Value b = read(address + 1);
    const Value c =
        modifiers.traits.operation == AtomicOperation::kCompareAndSwap ? read(address + 2) : b;
    const Handler narrow = type->bits == 16 ? atomic<uint16_t> : atomic<uint32_t>;
    Instruction& step = emit_access(builder, type->bits == 64 ? atomic<uint64_t> : narrow,
                                    modifiers, address, std::array{b, c});
    step.offset += static_cast<int64_t>(element * element_bytes);
    step.variant = static_cast<uint8_t>(kind - kAtomics);
    step.mark_rule = follow_atomic;
    if (returns) results.push_back(builder.result(Width::k64));
  }
  for (size_t element = 0; element < results.size(); ++element) {
    builder.write(builder.parts(0, count)[element], results[element]);
  }
}

}  // namespace lockstep::sim::exec
