#include "harness/simulator/exec/decode/value_use.h"

#include <span>
#include <utility>

namespace lockstep::sim::exec {
namespace {

using Operands = std::span<const ptx::Operand>;

template <typename Visit>
void for_each_register(Operands operands, const Visit& visit) {
  for (const ptx::Operand& operand : operands) {
    if (operand.kind == ptx::OperandKind::kRegister) visit(operand.value);
    for_each_register(operand.elements, visit);
  }
}

// Values are not followed through calls or a thread's own memory, so those may decide anything.
bool may_steer(const ptx::Statement& statement) {
  const std::string_view opcode = statement.opcode;
  return opcode.starts_with("brx") || opcode.starts_with("call") ||
         opcode.starts_with("st.param") || opcode.starts_with("st.local");
}

size_t result_count(const ptx::Statement& statement) {
  const bool has_result = !statement.operands.empty() && !may_steer(statement) &&
                          statement.operands.front().kind != ptx::OperandKind::kAddress;
  return has_result ? 1 : 0;
}

Operands sources_of(const ptx::Statement& statement) {
  return Operands(statement.operands).subspan(result_count(statement));
}

}  // namespace

std::vector<ValueUse> value_uses(const ptx::Body& body) {
  std::vector<std::vector<size_t>> writers(body.register_bits.size());
  std::vector<bool> is_read(writers.size());
  std::vector<uint64_t> steering;
  const auto steer = [&](uint64_t index) { steering.push_back(index); };
  for (size_t number = 0; number < body.statements.size(); ++number) {
    const ptx::Statement& statement = body.statements[number];
    for_each_register(Operands(statement.operands).first(result_count(statement)),
                      [&](uint64_t index) { writers[index].push_back(number); });
    for_each_register(sources_of(statement), [&](uint64_t index) { is_read[index] = true; });
    for_each_register(statement.guard, steer);
    if (may_steer(statement)) for_each_register(statement.operands, steer);
  }

  std::vector<ValueUse> uses(body.statements.size(), ValueUse::kNone);
  for (size_t index = 0; index < writers.size(); ++index) {
    if (!is_read[index]) continue;
    for (const size_t writer : writers[index]) uses[writer] = ValueUse::kData;
  }
  while (!steering.empty()) {
    const std::vector<size_t> found = std::exchange(writers[steering.back()], {});
    steering.pop_back();
    for (const size_t writer : found) {
      if (uses[writer] == ValueUse::kControl) continue;
      uses[writer] = ValueUse::kControl;
      for_each_register(sources_of(body.statements[writer]), steer);
    }
  }
  return uses;
}

}  // namespace lockstep::sim::exec
