#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "harness/simulator/exec/decode/lanewise.h"
#include "harness/simulator/exec/decode/opcode.h"
#include "harness/simulator/exec/decode/symbols.h"
#include "harness/simulator/exec/machine/program.h"
#include "harness/simulator/ptx/syntax.h"

namespace lockstep::sim::exec {

// A register, a temporary or a constant.
struct Value {
  Slot slot = 0;
  Width width = Width::k32;
};

struct Address {
  Value base;
  int64_t offset = 0;
  AddressSpace space = AddressSpace::kGeneric;
};

// The immediates of a program, each spread over a row.
class ConstantPool {
 public:
  Value get(uint64_t bits, Width width);
  // The immediate in a row, if it holds one.
  [[nodiscard]] std::optional<uint64_t> wide_value_of(Slot slot) const;
  // A row that the prologue fills.
  Slot reserve(Width width) { return lowest_ -= static_cast<Slot>(row_bytes(width)); }
  [[nodiscard]] std::vector<CacheLine> lay_out() const;

 private:
  std::unordered_map<uint64_t, Slot> narrow_;
  std::unordered_map<uint64_t, Slot> wide_;
  std::unordered_map<Slot, uint64_t> wide_values_;
  Slot lowest_ = 0;
};

// One function on its way to being decoded.
struct Draft {
  // Registers are numbered: these five, then the body's, then temporaries.
  static constexpr Slot kAlways = 0;
  static constexpr Slot kFrame = 1;
  static constexpr Slot kSharedWindow = 2;
  static constexpr Slot kLocalWindow = 3;
  static constexpr Slot kCarry = 4;
  static constexpr Slot kFirstDeclared = 5;

  const ptx::Function& function;
  const ptx::Body& body;
  const SymbolTable& module_symbols;
  ConstantPool& constants;
  Program& program;
  SymbolTable parameters = {};
  std::vector<Symbol> variables = {};  // as in the body
  uint32_t frame_bytes = 0;
  std::vector<Width> registers = {};
  std::vector<Instruction> code = {};  // of the basic block being decoded

  [[nodiscard]] std::optional<Symbol> symbol(const ptx::Operand& operand) const;
};

// Decodes one statement into steps. Whatever does not fit throws Unsupported.
class Builder {
 public:
  Builder(Draft& draft, const ptx::Statement& statement, SiteId site);

  Opcode opcode;

  [[nodiscard]] Draft& draft() { return draft_; }
  [[nodiscard]] const ptx::Statement& statement() const { return statement_; }
  [[nodiscard]] size_t operand_count() const { return statement_.operands.size(); }
  void expect_operands(size_t count) const;
  [[nodiscard]] const ptx::Operand& operand(size_t index) const;
  // The parts of {a, b}, (a, b) or a|b; anything else is its own single part.
  [[nodiscard]] std::span<const ptx::Operand> parts(size_t index) const;
  [[nodiscard]] std::span<const ptx::Operand> parts(size_t index, size_t expected_count) const;
  [[nodiscard]] uint64_t integer(size_t index) const;
  [[nodiscard]] bool is_predicate(const ptx::Operand& operand) const;
  [[nodiscard]] std::optional<Symbol> symbol(const ptx::Operand& operand) const {
    return draft_.symbol(operand);
  }

  Value constant(uint64_t bits, Width width = Width::k32);
  Value temporary(Width width);
  Value read(const ptx::Operand& operand, Width width);
  Value read(size_t index, Width width) { return read(operand(index), width); }
  Address address(size_t index, AddressSpace space);

  // Computes a temporary.
  Value apply(const LaneFunction& function, std::span<const Value> sources,
              Rounding rounding = Rounding::kNearest);
  Value apply(const LaneFunction& function, std::initializer_list<Value> sources,
              Rounding rounding = Rounding::kNearest) {
    return apply(function, std::span(sources.begin(), sources.size()), rounding);
  }
  Value resize(Value value, Width width, bool is_signed = false);

  // Gives a destination its value, extended if the register is wider. Compute everything before the
  // first write, and do not use `value` afterwards.
  void write(const ptx::Operand& destination, Value value, bool is_signed = false);
  void write(size_t index, Value value, bool is_signed = false) {
    write(operand(index), value, is_signed);
  }
  void assign(Value destination, Value value);

  // A step under the statement's guard. The reference lasts until the next step is made.
  Instruction& emit(Handler handler, std::span<const Value> sources);
  Instruction& emit(Handler handler, std::initializer_list<Value> sources = {}) {
    return emit(handler, std::span(sources.begin(), sources.size()));
  }
  Instruction& emit(Step step, std::initializer_list<Value> sources = {});
  // A temporary that the last step writes, after any that it writes already.
  Value result(Width width);
  // The last step writes these destinations.
  void write_results(std::span<const ptx::Operand> destinations, Width width,
                     bool is_signed = false);

  // Takes the opcode's modifiers if some definition has them all.
  const LaneFunction* find(std::span<const Definition> definitions);
  // Decodes the whole statement by a definition, if there is one.
  bool try_decode_by(std::span<const Definition> definitions);
  // The same, but there must be one.
  void decode_by(std::span<const Definition> definitions) {
    if (!try_decode_by(definitions)) throw Unsupported{};
  }

 private:
  [[nodiscard]] Value register_of(const ptx::Operand& operand) const;
  Value read_literal(const ptx::Operand& operand, Width width);
  Value read_name(const ptx::Operand& operand, Width width);

  Draft& draft_;
  const ptx::Statement& statement_;
  SiteId site_;
  Slot first_temporary_;
  Slot guard_ = Draft::kAlways;
  LaneMask guard_flip_ = 0;
};

}  // namespace lockstep::sim::exec
