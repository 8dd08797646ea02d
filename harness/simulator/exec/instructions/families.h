// A family decodes its own instructions. For any other it returns false, and takes no modifier.
#pragma once

#include <array>
#include <string_view>

#include "harness/simulator/exec/decode/builder.h"

namespace lockstep::sim::exec {

bool decode_move(Builder& builder);
bool decode_integer(Builder& builder);
bool decode_bits(Builder& builder);
bool decode_float(Builder& builder);
bool decode_load_store(Builder& builder);
bool decode_compare(Builder& builder);
bool decode_convert(Builder& builder);
bool decode_control(Builder& builder);
bool decode_collective(Builder& builder);
bool decode_atomic(Builder& builder);
bool decode_mbarrier(Builder& builder);
bool decode_matrix(Builder& builder);

inline constexpr std::array kFamilies = {decode_move,    decode_load_store, decode_float,
                                         decode_integer, decode_bits,       decode_compare,
                                         decode_convert, decode_control,    decode_collective,
                                         decode_atomic,  decode_mbarrier,   decode_matrix};

// %tid.x and its relatives. Throws Unsupported for any other name.
Value read_special_register(Builder& builder, std::string_view name);

// printf and assert. False for any other function.
bool decode_builtin_call(Builder& builder, std::string_view name, uint32_t call_site);

// The state space, ordering, scope and cache hints that memory instructions have in common.
struct MemoryModifiers {
  AddressSpace space = AddressSpace::kGeneric;
  Ordering ordering = Ordering::kPlain;
  Scope scope = Scope::kDevice;
};
MemoryModifiers take_memory_modifiers(Opcode& opcode);

// A step whose first source is the address in operand `index`.
Instruction& emit_access(Builder& builder, Handler handler, const MemoryModifiers& modifiers,
                         size_t index, std::span<const Value> other_sources = {});

}  // namespace lockstep::sim::exec
