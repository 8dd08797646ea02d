// ld, st and cache hints.
#include "harness/simulator/exec/instructions/load_store.h"

#include <immintrin.h>

#include <bit>
#include <cstring>
#include <type_traits>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

template <typename T>
using Widened = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T, size_t kCount>
using ResultRows = std::array<Row<Widened<T>>*, kCount>;

// `place_of` gives a lane's bytes.
template <typename T, size_t kCount, typename PlaceOf>
void gather(PlaceOf place_of, const ResultRows<T, kCount>& rows) {
  for (size_t i = 0; i < kCount; ++i) {
    Row<Widened<T>>& row = *rows[i];
#pragma GCC ivdep
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): a signed byte is meant to be extended.
      row[lane] = static_cast<Widened<T>>(reinterpret_cast<const T*>(place_of(lane))[i]);
    }
  }
}

// The commonest load of all: eight lanes' vectors at a time are transposed into four rows.
template <typename PlaceOf>
void gather_quads(PlaceOf place_of, ResultRows<uint32_t, 4> rows) {
  for (uint32_t lane = 0; lane < kWarpSize; lane += 8) {
    const auto two_lanes = [&](uint32_t i) {
      return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(place_of(lane + i + 4)),
                                 reinterpret_cast<const __m128i*>(place_of(lane + i)));
    };
    const __m256i lanes[] = {two_lanes(0), two_lanes(1), two_lanes(2), two_lanes(3)};
    const __m256i xy01 = _mm256_unpacklo_epi32(lanes[0], lanes[1]);
    const __m256i zw01 = _mm256_unpackhi_epi32(lanes[0], lanes[1]);
    const __m256i xy23 = _mm256_unpacklo_epi32(lanes[2], lanes[3]);
    const __m256i zw23 = _mm256_unpackhi_epi32(lanes[2], lanes[3]);
    const auto part = [&](size_t i) { return reinterpret_cast<__m256i*>(&(*rows[i])[lane]); };
    *part(0) = _mm256_unpacklo_epi64(xy01, xy23);
    *part(1) = _mm256_unpackhi_epi64(xy01, xy23);
    *part(2) = _mm256_unpacklo_epi64(zw01, zw23);
    *part(3) = _mm256_unpackhi_epi64(zw01, zw23);
  }
}

template <typename T, size_t kCount>
void read_places(const Places& places, const ResultRows<T, kCount>& rows) {
  const std::byte* const first = places[0];
  if (places.layout == LaneLayout::kSame) {
    for (size_t i = 0; i < kCount; ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): as above.
      rows[i]->fill(static_cast<Widened<T>>(reinterpret_cast<const T*>(first)[i]));
    }
    return;
  }
  const auto anywhere = [origin = places.origin, distances = places.distances](size_t lane) {
    return std::bit_cast<const std::byte*>(origin + distances[lane]);
  };
  if constexpr (std::is_same_v<T, uint32_t> && kCount == 4) {
    gather_quads(anywhere, rows);
  } else if (places.layout == LaneLayout::kAdjacent) {
    gather<T, kCount>([first](size_t lane) { return first + lane * kCount * sizeof(T); }, rows);
  } else {
    gather<T, kCount>(anywhere, rows);
  }
}

[[gnu::noinline]] void mark_loaded(Context& context, const Instruction& instruction,
                                   uint32_t element_bytes, bool is_signed) {
  const AccessMarks& loaded = context.marks.loaded;
  for (const uint32_t lane : LanesOf(loaded.lanes())) {
    for (uint32_t i = 0; i < instruction.result_count; ++i) {
      LaneMark mark{};
      for (uint32_t byte = 0; byte < element_bytes; ++byte) {
        mark.add(LaneMark::of_byte(loaded.at(lane, i * element_bytes + byte), byte));
      }
      if (is_signed) mark.bits |= 0 - (mark.bits & uint64_t{0x80} << 8 * (element_bytes - 1));
      mark_result(context, instruction, i, lane, mark);
    }
  }
}

template <uint32_t kElementBytes>
void follow_store(Context& context, const Instruction& instruction, LaneMask lanes,
                  ResultMarks& /*results*/) {
  report_use(context, instruction, 0, lanes, ValueUseKind::kAddress);
  for (uint32_t i = 1; i < instruction.source_count; ++i) {
    for (const uint32_t lane : LanesOf(lanes & marked_lanes(context, instruction, i))) {
      const LaneMark mark = mark_of(context, instruction, i, lane);
      for (uint32_t byte = 0; byte < kElementBytes; ++byte) {
        context.marks.stored.add(lane, (i - 1) * kElementBytes + byte, mark.byte(byte));
      }
    }
  }
}

// `variant` is the size.
template <typename T, size_t kCount>
void load(Context& context, const Instruction& instruction, LaneMask lanes) {
  Places places;
  locate(context, instruction,
         {.space = instruction.space,
          .size_bytes = sizeof(T) * kCount,
          .used_bytes = instruction.used_bytes},
         lanes, places);
  if (instruction.traits.is_strong()) context.poll(instruction);
  if (context.marks.loaded.lanes() != 0) {
    mark_loaded(context, instruction, sizeof(T), std::is_signed_v<T>);
  }

  const bool whole_rows = lanes == context.warp->alive;
  std::array<Row<Widened<T>>, kCount> staged;
  ResultRows<T, kCount> rows;
  for (size_t i = 0; i < kCount; ++i) {
    std::byte* result = context.registers + instruction.results[i];
    rows[i] = whole_rows ? reinterpret_cast<Row<Widened<T>>*>(result) : &staged[i];
  }
  read_places<T, kCount>(places, rows);
  for (size_t i = 0; i < kCount && !whole_rows; ++i) {
    context.set_result(instruction, i, staged[i], lanes);
  }
}

// A kernel parameter at a known offset, which the decoder has checked.
template <typename T>
void load_parameter(Context& context, const Instruction& instruction, LaneMask lanes) {
  const std::byte* parameter = context.launch.parameters.data() + instruction.offset;
  for (size_t i = 0; i < instruction.result_count; ++i) {
    T value;
    std::memcpy(&value, parameter + i * sizeof value, sizeof value);
    Row<Widened<T>> row;
    row.fill(static_cast<Widened<T>>(value));
    context.set_result(instruction, i, row, lanes);
  }
}

template <typename T, size_t kCount>
void store(Context& context, const Instruction& instruction, LaneMask lanes) {
  std::array<const Widened<T>*, kCount> rows;
  for (size_t i = 0; i < kCount; ++i)
    rows[i] = context.source<Widened<T>>(instruction, i + 1).data();
  alignas(32) std::array<T, kWarpSize * kCount> values;
#pragma GCC ivdep
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    for (size_t i = 0; i < kCount; ++i) values[lane * kCount + i] = static_cast<T>(rows[i][lane]);
  }
  const MemoryRequest request{.space = instruction.space,
                              .kind = AccessKind::kStore,
                              .size_bytes = sizeof(T) * kCount,
                              .values = reinterpret_cast<const std::byte*>(values.data())};
  Places places;
  locate(context, instruction, request, lanes, places);
  write_places(context, places, request.values, request.size_bytes, lanes);
}

struct Handlers {
  std::array<Handler, 3> loads;  // of one, two and four elements
  std::array<Handler, 3> stores;
  Handler parameter;
};

template <typename T, typename Bits = std::make_unsigned_t<T>>
constexpr Handlers kHandlers = {{load<T, 1>, load<T, 2>, load<T, 4>},
                                {store<Bits, 1>, store<Bits, 2>, store<Bits, 4>},
                                load_parameter<T>};

const Handlers& handlers_of(uint32_t bits, bool is_signed) {
  if (bits == 8) return is_signed ? kHandlers<int8_t> : kHandlers<uint8_t>;
  if (bits == 16) return is_signed ? kHandlers<int16_t> : kHandlers<uint16_t>;
  if (bits == 1) throw Unsupported{};
  return bits == 32 ? kHandlers<uint32_t> : kHandlers<uint64_t>;
}

// The offset of a load from within a kernel's named parameter.
std::optional<int64_t> parameter_offset(Builder& builder, uint64_t size_bytes) {
  const ptx::Operand& brackets = builder.operand(1);
  if (brackets.elements.size() != 1) return std::nullopt;
  const std::optional<Symbol> symbol = builder.symbol(brackets.elements[0]);
  const uint64_t offset = brackets.elements[0].offset;
  const bool inside = symbol && symbol->space == AddressSpace::kParam &&
                      offset < symbol->size_bytes && size_bytes <= symbol->size_bytes - offset;
  return inside ? std::optional<int64_t>(symbol->address + offset) : std::nullopt;
}

uint64_t add_offset(uint64_t address, uint64_t offset) { return address + offset; }

}  // namespace

MemoryModifiers take_memory_modifiers(Opcode& opcode) {
  using enum AddressSpace;
  MemoryModifiers modifiers;
  AccessTraits& traits = modifiers.traits;
  if (const auto space = opcode.take_one_of({"global", "const", "shared", "shared::cta", "local",
                                             "param", "param::entry", "param::func"})) {
    modifiers.space =
        std::array{kGlobal, kGlobal, kShared, kShared, kLocal, kParam, kParam, kParam}[*space];
  }
  if (opcode.take("shared::cluster")) {
    modifiers.space = kShared;
    traits.in_cluster = true;
  }
  if (const auto ordering =
          opcode.take_one_of({"weak", "relaxed", "acquire", "release", "acq_rel"})) {
    traits.ordering = static_cast<Ordering>(*ordering);
  }
  if (const auto scope = opcode.take_one_of({"cta", "cluster", "gpu", "gl", "sys"})) {
    using enum Scope;
    traits.scope = std::array{kBlock, kCluster, kDevice, kDevice, kSystem}[*scope];
  }
  if (opcode.take("volatile")) {
    traits.ordering = Ordering::kRelaxed;
    traits.scope = Scope::kSystem;
    traits.is_volatile = true;
  }
  traits.non_coherent = opcode.take("nc");
  traits.uncached = opcode.take_one_of({"cg", "cv"}).has_value();
  // There are no caches here, so other hints to them change nothing.
  opcode.take_one_of({"ca", "cs", "lu", "wb", "wt"});
  opcode.take_prefixed("L1");
  opcode.take_prefixed("L2");
  return modifiers;
}

Instruction& emit_access(Builder& builder, Handler handler, const MemoryModifiers& modifiers,
                         size_t index, std::span<const Value> other_sources) {
  const Address address = builder.address(index, modifiers.space);
  // In a device function, a register could point at its own parameters or at the kernel's.
  if (address.space == AddressSpace::kParam && !builder.draft().function.is_kernel) {
    throw Unsupported{"through a register, in a device function"};
  }
  std::vector<Value> sources = {address.base};
  sources.insert(sources.end(), other_sources.begin(), other_sources.end());
  Instruction& step = builder.emit(handler, sources);
  step.offset = address.offset;
  step.space = address.space;
  step.traits = modifiers.traits;
  return step;
}

Value read_address(Builder& builder, size_t index, AddressSpace space) {
  const Address address = builder.address(index, space);
  if (address.space != space) throw Unsupported{"with a variable of another space"};
  if (space != AddressSpace::kShared && address.base.width != Width::k64)
    throw Unsupported{"with a 32-bit address"};
  const Value base = builder.resize(address.base, Width::k64);
  if (address.offset == 0) return base;
  return builder.apply(lanewise<add_offset>, {base, builder.constant(address.offset, Width::k64)});
}

Handler load_handler(uint32_t element_bytes, uint32_t count) {
  return handlers_of(8 * element_bytes, false).loads.at(std::countr_zero(count));
}

Handler store_handler(uint32_t element_bytes, uint32_t count) {
  return handlers_of(8 * element_bytes, false).stores.at(std::countr_zero(count));
}

MarkRule store_rule(uint32_t element_bytes) {
  static constexpr std::array kRules = {follow_store<1>, follow_store<2>, follow_store<4>,
                                        follow_store<8>};
  return kRules.at(std::countr_zero(element_bytes));
}

void decode_load_or_store(Builder& builder) {
  const bool is_load = builder.opcode.name() != "st";
  const MemoryModifiers modifiers = take_memory_modifiers(builder.opcode);
  const std::optional<size_t> vector = builder.opcode.take_one_of({"v2", "v4"});
  const size_t log_count = vector ? *vector + 1 : 0;
  const Type type = builder.opcode.take_type();
  const Handlers& handlers = handlers_of(type.bits, type.is_signed());
  const std::span<const ptx::Operand> data = builder.parts(is_load ? 0 : 1, size_t{1} << log_count);
  if (!is_load) {
    std::vector<Value> values;
    for (const ptx::Operand& part : data) values.push_back(builder.read(part, type.width()));
    emit_access(builder, handlers.stores[log_count], modifiers, 0, values).mark_rule =
        store_rule(type.bits / 8);
    return;
  }
  if (const std::optional<int64_t> offset =
          parameter_offset(builder, type.bits / 8 * data.size())) {
    Instruction& step = builder.emit(handlers.parameter);
    step.offset = *offset;
    step.reads_launch = true;
  } else {
    const uint32_t used_bytes = builder.statement().used_bytes_mask;
    Instruction& step = emit_access(builder, handlers.loads[log_count], modifiers, 1);
    step.used_bytes = used_bytes != 0 ? used_bytes : kAllBytes;
    step.variant = static_cast<uint8_t>(type.bits / 8 * data.size());
    step.reads_launch = step.space == AddressSpace::kParam;
  }
  builder.write_results(data, type.width(), type.is_signed());
}

void decode_prefetch(Builder& builder) {
  builder.opcode.take("tensormap");
  take_memory_modifiers(builder.opcode);
}

void decode_createpolicy(Builder& builder) {
  builder.opcode.take_prefixed("");
  builder.write(0, builder.constant(0, Width::k64));
}

}  // namespace lockstep::sim::exec
