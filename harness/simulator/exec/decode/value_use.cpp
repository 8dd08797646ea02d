#include "harness/simulator/exec/decode/value_use.h"

#include <span>
#include <utility>

namespace lockstep::sim::exec {
namespace {

using Operands = std::span<const ptx::Operand>;

void collect_registers(Operands operands, std::vector<uint64_t>& registers) {
  for (const ptx::Operand& operand : operands) {
    if (operand.kind == ptx::OperandKind::kRegister) registers.push_back(operand.value);
    collect_registers(operand.elements, registers);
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

// Sets `flag` for each statement whose result flows into one of the `pending` registers.
void mark_sources(const ptx::Body& body, std::vector<uint64_t> pending, bool ValueUse::*flag,
                  std::vector<ValueUse>& uses) {
  std::vector<std::vector<size_t>> writers(body.register_bits.size());
  std::vector<uint64_t> results;
  for (size_t number = 0; number < body.statements.size(); ++number) {
    const ptx::Statement& statement = body.statements[number];
    results.clear();
    collect_registers(Operands(statement.operands).first(result_count(statement)), results);
    for (const uint64_t result : results) writers[result].push_back(number);
  }
  while (!pending.empty()) {
    const std::vector<size_t> found = std::exchange(writers[pending.back()], {});
    pending.pop_back();
    for (const size_t writer : found) {
      if (std::exchange(uses[writer].*flag, true)) continue;
      collect_registers(sources_of(body.statements[writer]), pending);
    }
  }
}

}  // namespace

std::vector<ValueUse> value_uses(const ptx::Body& body) {
  std::vector<uint64_t> steering;
  std::vector<uint64_t> compared;
  for (const ptx::Statement& statement : body.statements) {
    collect_registers(statement.guard, steering);
    if (may_steer(statement)) collect_registers(statement.operands, steering);
    if (statement.opcode.starts_with("setp.eq.") || statement.opcode.starts_with("setp.ne.")) {
      collect_registers(sources_of(statement), compared);
    }
  }
  std::vector<ValueUse> uses(body.statements.size());
  mark_sources(body, std::move(steering), &ValueUse::steers, uses);
  mark_sources(body, std::move(compared), &ValueUse::tested_for_equality, uses);
  return uses;
}

}  // namespace lockstep::sim::exec
