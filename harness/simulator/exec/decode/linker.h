#pragma once

#include <cstddef>
#include <string_view>
#include <unordered_map>

#include "harness/simulator/exec/decode/symbols.h"
#include "harness/simulator/exec/kernel.h"
#include "harness/simulator/ptx/syntax.h"

namespace lockstep::sim::exec {

struct LinkedModule {
  ptx::Unit unit;
  std::unordered_map<std::string_view, size_t> definitions;  // indices into unit.functions
  SymbolTable symbols;  // the functions, and the variables in global memory
};

// Decodes an entry and every function that it may call, and places their variables.
// Throws ptx::Error.
void link_kernel(const LinkedModule& module, size_t entry, Kernel& kernel);

}  // namespace lockstep::sim::exec
