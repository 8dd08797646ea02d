// Which statements of a function can come after one.
#pragma once

#include <span>
#include <vector>

#include "harness/simulator/ptx/syntax.h"

namespace lockstep::sim::exec {

inline bool falls_through(const ptx::Body& body, size_t at) {
  const ptx::Statement& statement = body.statements[at];
  const std::string_view name = statement.opcode.substr(0, statement.opcode.find('.'));
  const bool leaves = name == "bra" || name == "brx" || name == "ret" || name == "exit";
  return at + 1 < body.statements.size() && (!leaves || !statement.guard.empty());
}

inline std::vector<uint32_t> targets_of(const ptx::Body& body, size_t at) {
  const ptx::Statement& statement = body.statements[at];
  std::vector<uint32_t> targets;
  if (!statement.opcode.starts_with("br") || statement.operands.empty()) return targets;
  std::span<const ptx::Operand> labels = std::span(statement.operands).last(1);
  if (statement.opcode.starts_with("brx") && labels[0].kind == ptx::OperandKind::kLabel)
    labels = body.labels[labels[0].value].targets;
  for (const ptx::Operand& label : labels) {
    if (label.kind != ptx::OperandKind::kLabel) continue;
    const uint32_t target = body.labels[label.value].statement;
    if (target < body.statements.size()) targets.push_back(target);
  }
  return targets;
}

}  // namespace lockstep::sim::exec
