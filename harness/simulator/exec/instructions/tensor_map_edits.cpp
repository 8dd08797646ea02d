// A kernel's changes to a tensor map. They are plain loads and stores, which the checkers see.
#include <cstddef>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/instructions/load_store.h"
#include "harness/simulator/exec/instructions/matrix_tiles.h"
#include "harness/simulator/exec/instructions/special_registers.h"
#include "harness/simulator/exec/tensor_map.h"

namespace lockstep::sim::exec {
namespace {

struct Field {
  std::string_view name;
  size_t offset;
  uint32_t size_bytes;
  uint32_t count = 1;
};

constexpr uint32_t kDimensions = TensorMap::kMostDimensions;
constexpr Field kFields[] = {
    {"global_address", offsetof(TensorMap, address), 8},
    {"global_stride", offsetof(TensorMap, strides), 8, kDimensions - 1},
    {"global_dim", offsetof(TensorMap, sizes), 4, kDimensions},
    {"box_dim", offsetof(TensorMap, box), 4, kDimensions},
    {"element_stride", offsetof(TensorMap, steps), 4, kDimensions},
    {"rank", offsetof(TensorMap, last_dimension), 1},
    {"elemtype", offsetof(TensorMap, element), 1},
    {"interleave_layout", offsetof(TensorMap, interleave), 1},
    {"swizzle_mode", offsetof(TensorMap, swizzle), 1},
    {"fill_mode", offsetof(TensorMap, fills_with_nan), 1},
};

uint64_t word_of_lane(uint64_t map, uint32_t lane) { return map + lane * sizeof(uint32_t); }

// The copy is one operation of the whole warp, so each lane comes after all of it.
void join_words(Context& context, const Instruction& /*instruction*/, LaneMask lanes) {
  if (context.observer != nullptr) context.observer->on_warp_sync(context.warp->id, lanes);
}

}  // namespace

void decode_tensormap_replace(Builder& builder) {
  Opcode& opcode = builder.opcode;
  const MemoryModifiers modifiers = take_memory_modifiers(opcode);
  for (const Field& field : kFields) {
    if (!opcode.take(field.name)) continue;
    const uint64_t index = field.count > 1 ? builder.integer(1) : 0;
    if (!opcode.take_all("replace.tile.b1024.b32|b64") || index >= kDimensions) break;
    if (index >= field.count) return;  // CUTLASS sets a stride past the last.
    const Value value =
        builder.read(field.count > 1 ? 2 : 1, field.size_bytes == 8 ? Width::k64 : Width::k32);
    Instruction& step =
        emit_access(builder, store_handler(field.size_bytes, 1), modifiers, 0, std::array{value});
    step.offset += static_cast<int64_t>(field.offset + index * field.size_bytes);
    step.mark_rule = store_rule(field.size_bytes);
    return;
  }
  throw Unsupported{};
}

// Each lane moves one word.
void decode_tensormap_copy(Builder& builder) {
  if (!builder.opcode.take_all("cp_fenceproxy.global.shared::cta.tensormap::generic.release."
                               "cta|cluster|gpu|sys.sync.aligned") ||
      builder.integer(2) != sizeof(TensorMap)) {
    throw Unsupported{};
  }
  emit_convergence(builder);
  const Value lane = read_special_register(builder, "%laneid");
  const auto own_word = [&](size_t index, AddressSpace space) {
    return builder.apply(lanewise<word_of_lane>, {read_address(builder, index, space), lane});
  };
  const Value to = own_word(0, AddressSpace::kGlobal);
  const Value from = own_word(1, AddressSpace::kShared);
  builder.emit(load_handler(4, 1), {from}).space = AddressSpace::kShared;
  const Value word = builder.result(Width::k32);
  Instruction& store = builder.emit(store_handler(4, 1), {to, word});
  store.space = AddressSpace::kGlobal;
  store.mark_rule = store_rule(4);
  emit_for_warp(builder, join_words, {});
  emit_proxy_fence(builder, ProxyFence::kMapRelease);
}

}  // namespace lockstep::sim::exec
