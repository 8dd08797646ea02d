#include "harness/simulator/exec/decode/builder.h"

#include <xmmintrin.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "harness/simulator/exec/instructions/special_registers.h"
#include "harness/simulator/exec/machine/interpreter.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

using ptx::OperandKind;

template <typename To, typename From>
To cast(From value) {
  return static_cast<To>(value);
}
Predicates negate(Predicates p) { return Predicates{~static_cast<LaneMask>(p)}; }
uint64_t add_offset(uint64_t address, uint64_t offset) { return address + offset; }

constexpr LaneFunction kCopyByWidth[] = {bitwise<cast<Predicates, Predicates>>,
                                         bitwise<cast<uint32_t, uint32_t>>,
                                         bitwise<cast<uint64_t, uint64_t>>};

// The row function is reached through a pointer, so no arithmetic can move across the mode changes.
void compute_rounded(Context& context, const Instruction& instruction, LaneMask lanes) {
  constexpr unsigned kRoundingShift = 13;
  _mm_setcsr(_MM_MASK_MASK | unsigned{instruction.variant} << kRoundingShift);
  compute(context, instruction, lanes);
  _mm_setcsr(_MM_MASK_MASK);
}

void compute_quotient(Context& context, const Instruction& instruction, LaneMask lanes) {
  LaneMask by_zero = 0;
  if (instruction.source_widths[1] == Width::k64) {
    by_zero = lanes_equal_to<uint64_t>(context.source<uint64_t>(instruction, 1), 0);
  } else {
    Row<uint32_t> divisors = context.source<uint32_t>(instruction, 1);
    for (uint32_t& divisor : divisors) divisor <<= instruction.short_results != 0 ? 16 : 0;
    by_zero = lanes_equal_to(divisors, 0U);
  }
  compute(context, instruction, lanes);
  by_zero &= lanes;
  if (by_zero != 0) mark_undefined(context, instruction, by_zero, Undefined::kDivisionByZero);
}

[[noreturn]] void reject_operands() { throw Unsupported{"with these operands"}; }

}  // namespace

Value ConstantPool::get(uint64_t bits, Width width) {
  const bool wide = width == Width::k64;
  const auto [entry, is_new] =
      wide ? wide_.try_emplace(bits) : narrow_.try_emplace(static_cast<uint32_t>(bits));
  if (is_new) entry->second = reserve(wide ? width : Width::k32);
  if (is_new && wide) wide_values_[entry->second] = bits;
  return {entry->second, width};
}

std::optional<uint64_t> ConstantPool::wide_value_of(Slot slot) const {
  const auto found = wide_values_.find(slot);
  return found != wide_values_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<CacheLine> ConstantPool::lay_out() const {
  std::vector<CacheLine> lines(static_cast<size_t>(-lowest_) / sizeof(CacheLine));
  std::byte* end = reinterpret_cast<std::byte*>(lines.data() + lines.size());
  for (const auto& [bits, slot] : narrow_) reinterpret_cast<Row<uint32_t>*>(end + slot)->fill(bits);
  for (const auto& [bits, slot] : wide_) reinterpret_cast<Row<uint64_t>*>(end + slot)->fill(bits);
  return lines;
}

Builder::Builder(Draft& draft, const ptx::Statement& statement, SiteId site)
    : opcode(statement.opcode),
      draft_(draft),
      statement_(statement),
      site_(site),
      first_temporary_(static_cast<Slot>(draft.registers.size())) {
  for (const ptx::Operand& guard : statement.guard) {
    if (!is_predicate(guard)) reject_operands();
    guard_ = register_of(guard).slot;
    guard_flip_ = guard.negated ? kAllLanes : 0;
  }
}

void Builder::expect_operands(size_t count) const {
  if (operand_count() != count) reject_operands();
}

const ptx::Operand& Builder::operand(size_t index) const {
  if (index >= operand_count()) reject_operands();
  return statement_.operands[index];
}

std::span<const ptx::Operand> Builder::parts(size_t index) const {
  const ptx::Operand& whole = operand(index);
  return whole.kind >= OperandKind::kVector ? std::span(whole.elements) : std::span(&whole, 1);
}

std::span<const ptx::Operand> Builder::parts(size_t index, size_t expected_count) const {
  if (parts(index).size() != expected_count) reject_operands();
  return parts(index);
}

uint64_t Builder::integer(size_t index) const {
  if (operand(index).kind != OperandKind::kInteger) reject_operands();
  return operand(index).value;
}

bool Builder::is_predicate(const ptx::Operand& operand) const {
  return operand.kind == OperandKind::kRegister && draft_.body.register_bits[operand.value] == 1;
}

std::optional<Symbol> Draft::symbol(const ptx::Operand& operand) const {
  if (operand.kind == OperandKind::kVariable) return variables[operand.value];
  if (operand.kind != OperandKind::kSymbol) return std::nullopt;
  for (const SymbolTable* table : {&parameters, &module_symbols}) {
    if (const auto found = table->find(operand.name); found != table->end()) return found->second;
  }
  return std::nullopt;
}

Value Builder::constant(uint64_t bits, Width width) { return draft_.constants.get(bits, width); }

Value Builder::temporary(Width width) {
  draft_.registers.push_back(width);
  return {static_cast<Slot>(draft_.registers.size() - 1), width};
}

Value Builder::register_of(const ptx::Operand& operand) const {
  if (operand.kind != OperandKind::kRegister) reject_operands();
  if (draft_.body.register_bits[operand.value] > 64) throw Unsupported{"with a 128-bit register"};
  const Slot slot = Draft::kFirstDeclared + static_cast<Slot>(operand.value);
  return {slot, draft_.registers[slot]};
}

Value Builder::read_literal(const ptx::Operand& operand, Width width) {
  uint64_t bits = operand.value;
  if (width == Width::kPredicate) {
    bits = bits != 0 ? kAllLanes : 0;
  } else if (operand.kind == OperandKind::kFloat64 && width == Width::k32) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  } else if (operand.kind == OperandKind::kFloat32 && width == Width::k64) {
    bits = std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(bits))});
  }
  return constant(bits, width);
}

Value Builder::read_name(const ptx::Operand& operand, Width width) {
  const std::optional<Symbol> named = symbol(operand);
  if (!named) return resize(read_special_register(*this, operand.name), width);
  const uint64_t address = named->address + operand.offset;
  if (named->space != AddressSpace::kLocal) return constant(address, width);
  const Value frame = {Draft::kFrame, Width::k64};
  return resize(apply(lanewise<add_offset, MarkFlow::kSum>, {frame, constant(address, Width::k64)}),
                width);
}

Value Builder::read(const ptx::Operand& operand, Width width) {
  switch (operand.kind) {
    case OperandKind::kInteger:
    case OperandKind::kFloat32:
    case OperandKind::kFloat64:
      return read_literal(operand, width);
    case OperandKind::kSymbol:
    case OperandKind::kVariable:
      return read_name(operand, width);
    default:
      if (operand.offset != 0) reject_operands();
      const Value value = resize(register_of(operand), width);
      return operand.negated ? apply(bitwise<negate>, {value}) : value;
  }
}

Address Builder::address(size_t index, AddressSpace space) {
  const ptx::Operand& brackets = operand(index);
  if (brackets.kind != OperandKind::kAddress || brackets.elements.size() != 1) reject_operands();
  const ptx::Operand& base = brackets.elements.front();
  const auto offset = static_cast<int64_t>(base.offset);
  if (base.kind == OperandKind::kRegister && !is_predicate(base)) {
    return {register_of(base), offset, space};
  }
  if (base.kind == OperandKind::kInteger) return {constant(base.value, Width::k64), 0, space};

  const std::optional<Symbol> named = symbol(base);
  if (!named) throw Unsupported{"of " + std::string(base.name)};
  const Value origin = named->space == AddressSpace::kLocal ? Value{Draft::kFrame, Width::k64}
                                                            : constant(0, Width::k64);
  return {origin, static_cast<int64_t>(named->address + base.offset), named->space};
}

Value Builder::apply(const LaneFunction& function, std::span<const Value> sources,
                     Rounding rounding) {
  const auto widths = std::span(function.sources).first(function.source_count);
  if (!std::ranges::equal(sources, widths, {}, &Value::width)) reject_operands();
  if (rounding == Rounding::kNearestAway) throw Unsupported{};
  Handler handler = rounding == Rounding::kNearest ? compute : compute_rounded;
  if (function.mark_flow == MarkFlow::kQuotient) handler = compute_quotient;
  Instruction& step = emit(handler, sources);
  if (handler == compute) step.step = Step::kRow;
  step.row = function.row;
  step.mark_flow = function.mark_flow;
  step.variant = static_cast<uint8_t>(rounding);
  step.guard = Draft::kAlways;  // nobody sees a temporary
  step.guard_flip = 0;
  return result(function.result);
}

Value Builder::resize(Value value, Width width, bool is_signed) {
  if (value.width == width) return value;
  if (width == Width::k32) return apply(bitwise<cast<uint32_t, uint64_t>>, {value});
  if (width == Width::kPredicate) reject_operands();
  return apply(is_signed ? bitwise<cast<int64_t, int32_t>> : bitwise<cast<uint64_t, uint32_t>>,
               {value});
}

void Builder::write(const ptx::Operand& destination, Value value, bool is_signed) {
  if (destination.kind == OperandKind::kSymbol && destination.name == "_") return;
  const Value target = register_of(destination);
  assign(target, resize(value, target.width, is_signed));
  if (target.width == Width::k32 && draft_.body.register_bits[destination.value] <= 16) {
    Instruction& last = draft_.code.back();
    last.short_results |=
        1 << (std::ranges::find(last.results, target.slot) - last.results.begin());
  }
}

// A temporary that the last step made is renamed; anything else is copied.
void Builder::assign(Value destination, Value value) {
  const auto made_last = [&] { return std::ranges::find(draft_.code.back().results, value.slot); };
  if (value.slot < first_temporary_ || made_last() == draft_.code.back().results.end()) {
    value = apply(kCopyByWidth[static_cast<size_t>(value.width)], {value});
    draft_.code.back().is_copy = true;
  }
  *made_last() = destination.slot;
  draft_.code.back().guard = guard_;
  draft_.code.back().guard_flip = guard_flip_;
}

Instruction& Builder::emit(Handler handler, std::span<const Value> sources) {
  Instruction& step = draft_.code.emplace_back();
  step.handler = handler;
  step.guard = guard_;
  step.guard_flip = guard_flip_;
  step.site = site_;
  for (const Value& source : sources) {
    step.sources.at(step.source_count) = source.slot;
    step.source_widths[step.source_count++] = source.width;
  }
  return step;
}

Instruction& Builder::emit(Step step, std::initializer_list<Value> sources) {
  Instruction& instruction = emit(Handler{}, sources);
  instruction.step = step;
  return instruction;
}

Value Builder::result(Width width) {
  const Value value = temporary(width);
  Instruction& step = draft_.code.back();
  step.results.at(step.result_count) = value.slot;
  step.result_widths[step.result_count++] = width;
  return value;
}

void Builder::write_results(std::span<const ptx::Operand> destinations, Width width,
                            bool is_signed) {
  std::array<Value, Instruction::kMaxResults> values;
  if (destinations.size() > values.size()) reject_operands();
  for (size_t i = 0; i < destinations.size(); ++i) values[i] = result(width);
  for (size_t i = 0; i < destinations.size(); ++i) write(destinations[i], values[i], is_signed);
}

const LaneFunction* Builder::find(std::span<const Definition> definitions) {
  for (const Definition& definition : definitions) {
    if (definition.name == opcode.name() && opcode.take_all(definition.modifiers)) {
      return &definition.function;
    }
  }
  return nullptr;
}

bool Builder::try_decode_by(std::span<const Definition> definitions) {
  const LaneFunction* function = find(definitions);
  if (function == nullptr) return false;
  expect_operands(function->source_count + 1);
  std::vector<Value> sources;
  for (const Width width : std::span(function->sources).first(function->source_count)) {
    sources.push_back(read(sources.size() + 1, width));
  }
  write(0, apply(*function, sources));
  return true;
}

}  // namespace lockstep::sim::exec
