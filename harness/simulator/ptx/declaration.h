#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "harness/simulator/ptx/lexer.h"
#include "harness/simulator/ptx/syntax.h"

// The grammar that modules, parameter lists and bodies have in common.
namespace lockstep::sim::ptx {

std::optional<StateSpace> state_space(std::string_view directive);

// 32 for `.b32` or `.f16x2`, 1 for `.pred`, and 0 for what is not a type.
uint32_t type_bits(std::string_view directive);

// A number, or a constant expression of integers.
Token parse_constant(Lexer& lexer);

// At a state space: reads `.shared .align 4 .b8 a[16], b`. A parameter list gives each name its own
// type, so there a comma ends the declaration.
enum class Names : uint8_t { kOne, kMany };
std::vector<Variable> parse_variables(Lexer& lexer, Names names);

}  // namespace lockstep::sim::ptx
