// The operands that instructions are tried on. Recordings hold only the results, so a change here
// leaves every older recording's instructions undecided.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "harness/qualify/ptx/kernel_text.h"

namespace lockstep::qualify {

using Random = std::mt19937_64;

// As IEEE 754 lays it out. In e4m3, what this calls infinities and NaNs are mostly numbers.
struct FloatFormat {
  int exponent_bits = 0;  // 0 for an integer.
  int fraction_bits = 0;

  [[nodiscard]] constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] constexpr int top_exponent() const { return (1 << exponent_bits) - 1; }
  [[nodiscard]] constexpr uint64_t fraction_mask() const {
    return (uint64_t{1} << fraction_bits) - 1;
  }
  [[nodiscard]] constexpr uint64_t sign_bit() const {
    return uint64_t{1} << (exponent_bits + fraction_bits);
  }
  // The exponent is biased, and is clamped to those that there are.
  [[nodiscard]] uint64_t code(int exponent, uint64_t fraction) const;
  // Rounds toward zero, but gives an infinity past the largest exponent.
  [[nodiscard]] uint64_t encode(double value) const;
  [[nodiscard]] double decode(uint64_t code) const;
};

struct OperandType {
  std::string_view name;  // PTX's, or "count" for a shift or a position.
  int element_bits = 0;   // 1 for a predicate.
  FloatFormat format = {};
  int elements = 1;

  [[nodiscard]] bool is_float() const { return format.exponent_bits != 0; }
  [[nodiscard]] int bits() const { return element_bits * elements; }
};

// Null if there is none.
const OperandType* find_type(std::string_view name);

using Sources = std::span<const OperandType* const>;

// Every combination of each source's edge values; the more sources, the fewer values of each.
std::vector<Operands> edge_cases(Sources sources);
// A first source of 16 bits climbs through its range, so 65,536 cases hold every value of it.
std::vector<Operands> seeded_cases(Sources sources, size_t count);

}  // namespace lockstep::qualify
