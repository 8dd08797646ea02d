#pragma once

#include <string_view>

#include "harness/simulator/ptx/error.h"
#include "harness/simulator/ptx/syntax.h"

namespace lockstep::sim::ptx {

// Reads a module's declarations and skips its function bodies: most are never launched.
// Throws Error.
Unit parse_unit(std::string_view text);

// Throws Error. An opcode is any word: what it means is for the decoder to say.
Body parse_body(const Function& function);

}  // namespace lockstep::sim::ptx
