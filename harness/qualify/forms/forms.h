// Every form of an instruction that gives each thread a result of its own.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/qualify/forms/operands.h"
#include "harness/qualify/ptx/kernel_text.h"

namespace lockstep::qualify {

// For which operands PTX defines no result.
enum class Undefined : uint8_t {
  kNever,
  kZeroDivisor,
  kNan,           // It is some NaN.
  kTwoPayloads,   // In f64 a NaN passes through, but which of two is left open.
  kFieldPast255,  // A position or a length.
  kBasePast31,
  kAlways,
};

// Forms that differ only in their modifiers and types.
struct FormRow {
  // As a shell expands it: "add{,.sat}.{s32,u32}". What follows a space tells two uses apart.
  std::string opcodes;
  // The result's type, and then those of the sources. F and T are the opcode's first and last
  // types, and W is twice as wide as T.
  std::string_view types;
  Target target = Target::kSm80;
  // For `lanes_body`, if the opcode and its operands are not all. $ is the opcode, # its last
  // type and <bits> the width of that; %D, %A, %B, %C and %E are the result and the sources, at
  // their own widths.
  std::string code = {};
  Undefined undefined = Undefined::kNever;
};

struct Family {
  std::string_view name;
  std::vector<FormRow> rows;
  bool is_arithmetic = true;  // Otherwise its forms move data, and need far fewer cases.
  unsigned cluster_blocks = 0;
};

std::vector<Family> arithmetic_families();
std::vector<Family> movement_families();
Family matrix_family();  // One of those.
// What the codes of the movement families use.
std::string_view movement_declarations();

struct Form {
  std::string name;  // It starts with the opcode.
  std::string code;
  const OperandType* result = nullptr;
  std::vector<const OperandType*> sources;
  Target target = Target::kSm80;
  Undefined undefined = Undefined::kNever;

  [[nodiscard]] bool is_approximate() const;
  [[nodiscard]] bool is_defined_for(const Operands& operands) const;
};

std::vector<std::string> expand(std::string_view pattern);
std::vector<Form> forms_of(const FormRow& row);

// "add.s32 of 0x1, 0x2"
std::string describe(const Form& form, const Operands& operands);

}  // namespace lockstep::qualify
