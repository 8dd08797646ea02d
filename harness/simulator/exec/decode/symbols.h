#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "harness/simulator/exec/machine/instruction.h"

namespace lockstep::sim::exec {

// Where a named thing is. A kLocal address is an offset into the function's frame. Functions and
// constants count as global memory.
struct Symbol {
  AddressSpace space = AddressSpace::kGlobal;
  uint64_t address = 0;
  uint64_t size_bytes = 0;
};

using SymbolTable = std::unordered_map<std::string_view, Symbol>;

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace lockstep::sim::exec
