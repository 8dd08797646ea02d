#include "harness/qualify/forms/forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <cmath>

#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

std::string register_of(char letter, const OperandType& type) {
  if (type.bits() == 1) return fmt::format("%{}p", letter);
  return fmt::format("%{}{}", letter, std::max(type.bits(), 16));
}

const OperandType* resolve(std::string_view word, const std::vector<const OperandType*>& named) {
  if (word == "F") return named.at(0);
  if (word == "T") return named.at(named.size() - 1);
  if (word != "W") return find_type(word);
  return find_type(fmt::format("{}{}", named.at(0)->name[0], 2 * named.at(0)->bits()));
}

Form form_of(const FormRow& row, const std::string& name) {
  const std::string opcode = name.substr(0, name.find(' '));
  std::vector<const OperandType*> named;
  for (const std::string_view modifier : split(opcode, '.')) {
    if (const OperandType* type = find_type(modifier)) named.push_back(type);
  }
  Form form{.name = name, .code = row.code, .target = row.target, .undefined = row.undefined};
  std::vector<std::string> registers;
  for (const std::string_view word : split(row.types)) {
    const OperandType* type = resolve(word, named);
    assert(type != nullptr);
    const size_t index = registers.size();
    (index == 0 ? form.result : form.sources.emplace_back()) = type;
    registers.push_back(register_of("dabce"[index], *type));
    form.code = replaced(form.code, fmt::format("%{}", "DABCE"[index]), registers.back());
  }
  if (row.code.empty()) form.code = fmt::format("$ {}", fmt::join(registers, ", "));
  form.code = replaced(form.code, "$", opcode);
  if (named.empty()) return form;
  form.code = replaced(form.code, "#", named.back()->name);
  form.code = replaced(form.code, "<bits>", std::to_string(named.back()->bits()));
  return form;
}

bool has_nan(const OperandType& type, uint64_t operand) {
  return std::isnan(type.format.decode(operand)) ||
         (type.elements == 2 && std::isnan(type.format.decode(operand >> type.element_bits)));
}

}  // namespace

bool Form::is_approximate() const { return contains(name, ".approx") || contains(name, ".full"); }

bool Form::is_defined_for(const Operands& operands) const {
  switch (undefined) {
    case Undefined::kNever:
      return true;
    case Undefined::kZeroDivisor:
      return operands[1] != 0;
    case Undefined::kNan:
      return !has_nan(*sources[0], operands[0]);
    case Undefined::kTwoPayloads:
      return result->bits() != 64 ||
             std::ranges::count_if(std::span(operands).first(sources.size()),
                                   [&](uint64_t operand) { return has_nan(*result, operand); }) < 2;
    case Undefined::kFieldPast255:
      return std::max(operands.at(sources.size() - 2), operands.at(sources.size() - 1)) <= 255;
    case Undefined::kBasePast31:
      return operands[1] <= 31;
    case Undefined::kAlways:
      break;
  }
  return false;
}

std::vector<std::string> expand(std::string_view pattern) {
  const size_t open = pattern.find('{');
  if (open == std::string_view::npos) return {std::string(pattern)};
  std::vector<std::string_view> choices;
  size_t end = open + 1;
  for (size_t start = end, depth = 1; depth > 0; ++end) {
    if (pattern.at(end) == '{') ++depth;
    if (pattern[end] == '}') --depth;
    if (depth == 0 || (depth == 1 && pattern[end] == ',')) {
      choices.push_back(pattern.substr(start, end - start));
      start = end + 1;
    }
  }
  std::vector<std::string> all;
  for (const std::string_view choice : choices) {
    for (std::string& each :
         expand(fmt::format("{}{}{}", pattern.substr(0, open), choice, pattern.substr(end)))) {
      all.push_back(std::move(each));
    }
  }
  return all;
}

std::vector<Form> forms_of(const FormRow& row) {
  std::vector<Form> forms;
  for (const std::string& name : expand(row.opcodes)) forms.push_back(form_of(row, name));
  return forms;
}

std::string describe(const Form& form, const Operands& operands) {
  if (form.sources.empty()) return form.name;
  return fmt::format("{} of {:#x}", form.name,
                     fmt::join(std::span(operands).first(form.sources.size()), ", "));
}

}  // namespace lockstep::qualify
