#include "harness/simulator/ptx/scopes.h"

#include <charconv>

namespace lockstep::sim::ptx {

void Scopes::open() {
  scopes_.push_back({.parent = current_});
  current_ = static_cast<Id>(scopes_.size() - 1);
}

void Scopes::declare(std::string_view name, OperandKind kind, uint64_t index) {
  scopes_[current_].names[name] = {.kind = kind, .index = index};
}

void Scopes::declare_register(std::string_view name, uint8_t bits) {
  scopes_[current_].names[name] = {
      .kind = OperandKind::kRegister, .index = kUnused, .register_bits = bits};
}

void Scopes::declare_registers(std::string_view prefix, uint64_t count, uint8_t bits) {
  scopes_[current_].ranges[prefix] = {.count = count, .bits = bits};
}

Scopes::Meaning* Scopes::Scope::find(std::string_view name) {
  if (const auto known = names.find(name); known != names.end()) return &known->second;

  const size_t prefix_length = name.find_last_not_of("0123456789") + 1;
  const auto range = ranges.find(name.substr(0, prefix_length));
  uint64_t number = UINT64_MAX;
  std::from_chars(name.data() + prefix_length, name.data() + name.size(), number);
  if (range == ranges.end() || number >= range->second.count) return nullptr;
  return &(names[name] = {.kind = OperandKind::kRegister,
                          .index = kUnused,
                          .register_bits = range->second.bits});
}

void Scopes::resolve(Operand& operand, Id scope, std::vector<uint8_t>& register_bits) {
  for (Operand& element : operand.elements) resolve(element, scope, register_bits);
  if (operand.kind != OperandKind::kSymbol) return;
  for (; scope != kNone; scope = scopes_[scope].parent) {
    Meaning* meaning = scopes_[scope].find(operand.name);
    if (meaning == nullptr) continue;
    if (meaning->index == kUnused) {
      meaning->index = register_bits.size();
      register_bits.push_back(meaning->register_bits);
    }
    operand.kind = meaning->kind;
    operand.value = meaning->index;
    return;
  }
}

}  // namespace lockstep::sim::ptx
