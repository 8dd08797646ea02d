#include "harness/simulator/ptx/declaration.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "harness/simulator/ptx/limits.h"

namespace lockstep::sim::ptx {
namespace {

void check_depth(const Lexer& lexer, int depth) {
  if (depth > kMaxNesting) lexer.fail(fmt::format("nested more than {} deep", kMaxNesting));
}

Token parse_sum(Lexer& lexer, int depth);

Token parse_factor(Lexer& lexer, int depth) {
  check_depth(lexer, depth);
  if (lexer.accept("(")) {
    const Token inner = parse_sum(lexer, depth + 1);
    lexer.expect(")");
    return inner;
  }
  if (lexer.at("-") || lexer.at("~")) {
    const bool minus = lexer.take().text == "-";
    Token number = parse_factor(lexer, depth + 1);
    if (number.kind == TokenKind::kInteger) {
      number.bits = ~number.bits + (minus ? 1 : 0);
    } else {
      number.bits ^= uint64_t{1} << (number.kind == TokenKind::kFloat32 ? 31 : 63);
    }
    return number;
  }
  if (lexer.accept("WARP_SZ")) return {.kind = TokenKind::kInteger, .bits = 32};
  if (lexer.at(TokenKind::kFloat32) || lexer.at(TokenKind::kFloat64)) return lexer.take();
  return lexer.expect(TokenKind::kInteger, "a number");
}

Token parse_product(Lexer& lexer, int depth) {
  Token product = parse_factor(lexer, depth);
  while (product.kind == TokenKind::kInteger && lexer.accept("*")) {
    product.bits *= parse_factor(lexer, depth).bits;
  }
  return product;
}

Token parse_sum(Lexer& lexer, int depth) {
  Token sum = parse_product(lexer, depth);
  // A minus sign is left for the next term to read as its own.
  while (sum.kind == TokenKind::kInteger && (lexer.accept("+") || lexer.at("-"))) {
    sum.bits += parse_product(lexer, depth).bits;
  }
  return sum;
}

struct ElementType {
  uint32_t size_bytes = 0;
  bool is_float = false;
};

// `table`, `generic(table)+4`, or one byte of either: `0xFF00(generic(table))`.
Relocation parse_symbol_address(Lexer& lexer) {
  const bool generic = lexer.accept("generic");
  if (generic) lexer.expect("(");
  Relocation relocation{.symbol = lexer.expect(TokenKind::kWord, "a name").text};
  if (generic) lexer.expect(")");
  if (lexer.accept("+")) relocation.addend = parse_constant(lexer).bits;
  return relocation;
}

uint64_t element_bits(const Token& number, ElementType type) {
  if (number.kind == TokenKind::kFloat64 && type.size_bytes == 4) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(number.bits)));
  }
  if (number.kind == TokenKind::kFloat32 && type.size_bytes == 8 && type.is_float) {
    return std::bit_cast<uint64_t>(
        double{std::bit_cast<float>(static_cast<uint32_t>(number.bits))});
  }
  return number.bits;
}

void parse_element(Lexer& lexer, ElementType type, Variable& variable) {
  const size_t offset = variable.initial_bytes.size();
  if (offset + type.size_bytes > kMaxInitialisedBytes) {
    lexer.fail(fmt::format("an initialiser is longer than {} bytes", kMaxInitialisedBytes));
  }
  variable.initial_bytes.resize(offset + type.size_bytes);
  const uint32_t size = std::min<uint32_t>(type.size_bytes, sizeof(uint64_t));

  uint64_t byte_mask = 0;
  if (!lexer.at(TokenKind::kWord)) {
    const uint64_t bits = element_bits(parse_constant(lexer), type);
    if (bits == 0 || !lexer.accept("(")) {
      std::memcpy(&variable.initial_bytes[offset], &bits, size);
      return;
    }
    byte_mask = bits;
  }
  Relocation relocation = parse_symbol_address(lexer);
  relocation.offset_bytes = offset;
  relocation.size_bytes = size;
  if (byte_mask != 0) {
    relocation.shift_bits = std::countr_zero(byte_mask);
    lexer.expect(")");
  }
  variable.relocations.push_back(relocation);
}

// A brace holds one row of the dimension at its depth; `row_bytes` are those rows' sizes.
void parse_initialiser(Lexer& lexer, ElementType type, const std::vector<uint64_t>& row_bytes,
                       Variable& variable, int depth) {
  check_depth(lexer, depth);
  if (!lexer.accept("{")) {
    parse_element(lexer, type, variable);
    return;
  }
  const size_t first = variable.initial_bytes.size();
  do {
    if (type.size_bytes == 1) lexer.take_bytes(variable.initial_bytes, kMaxInitialisedBytes);
    parse_initialiser(lexer, type, row_bytes, variable, depth + 1);
  } while (lexer.accept(","));
  if (depth > 0 && static_cast<size_t>(depth) < row_bytes.size()) {
    const uint64_t end = first + row_bytes[depth];
    if (end < variable.initial_bytes.size() || end > kMaxInitialisedBytes) {
      lexer.fail("a row of the initialiser is too long");
    }
    variable.initial_bytes.resize(end);
  }
  lexer.expect("}");
}

// The size of the whole array, then of one of its rows, and so on; `[]` gives 0.
std::vector<uint64_t> parse_dimensions(Lexer& lexer, uint64_t element_bytes) {
  std::vector<uint64_t> sizes;
  while (lexer.accept("[")) {
    sizes.push_back(lexer.at("]") ? 0 : parse_constant(lexer).bits);
    check_depth(lexer, static_cast<int>(sizes.size()));
    lexer.expect("]");
  }
  sizes.push_back(element_bytes);
  for (size_t i = sizes.size() - 1; i-- > 0;) {
    if (sizes[i + 1] != 0 && sizes[i] > kMaxVariableBytes / sizes[i + 1]) {
      lexer.fail(fmt::format("a variable is larger than {} bytes", kMaxVariableBytes));
    }
    sizes[i] *= sizes[i + 1];
  }
  return sizes;
}

uint32_t parse_alignment(Lexer& lexer) {
  const uint64_t alignment = lexer.expect_integer();
  if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) {
    lexer.fail(fmt::format("an alignment must be a power of two up to {}", kMaxAlignment));
  }
  return static_cast<uint32_t>(alignment);
}

// Everything between the state space and the first name. Leaves one element's size in `common`.
ElementType parse_type(Lexer& lexer, Variable& common) {
  ElementType type;
  uint32_t vector_length = 1;
  uint32_t alignment = 0;
  bool describes_pointee = false;
  while (lexer.at(TokenKind::kDirective)) {
    const std::string_view word = lexer.take().text;
    if (word == ".align") {
      const uint32_t value = parse_alignment(lexer);
      if (!describes_pointee) alignment = value;
    } else if (word == ".attribute") {
      lexer.expect("(");
      lexer.expect(".managed");
      common.is_managed = true;
      lexer.expect(")");
    } else if (word == ".v2" || word == ".v4") {
      vector_length = word == ".v2" ? 2 : 4;
    } else if (word == ".ptr") {
      describes_pointee = true;
    } else if (type_bits(word) >= 8) {
      type = {.size_bytes = type_bits(word) / 8, .is_float = word.starts_with(".f")};
    } else if (!describes_pointee || !state_space(word)) {
      lexer.fail(fmt::format("`{}` is not supported in a declaration", word.substr(0, 40)));
    }
  }
  if (type.size_bytes == 0) lexer.fail_expecting("a type");
  common.size_bytes = uint64_t{type.size_bytes} * vector_length;
  common.alignment = alignment != 0 ? alignment : type.size_bytes * vector_length;
  return type;
}

}  // namespace

std::optional<StateSpace> state_space(std::string_view directive) {
  static constexpr std::pair<std::string_view, StateSpace> kSpaces[] = {
      {".global", StateSpace::kGlobal}, {".const", StateSpace::kConst},
      {".shared", StateSpace::kShared}, {".local", StateSpace::kLocal},
      {".param", StateSpace::kParam},   {".reg", StateSpace::kReg}};
  for (const auto& [name, space] : kSpaces) {
    if (name == directive) return space;
  }
  return std::nullopt;
}

uint32_t type_bits(std::string_view directive) {
  static constexpr std::pair<std::string_view, uint32_t> kTypes[] = {
      {".b8", 8},       {".u8", 8},          {".s8", 8},     {".b16", 16},    {".u16", 16},
      {".s16", 16},     {".f16", 16},        {".bf16", 16},  {".b32", 32},    {".u32", 32},
      {".s32", 32},     {".f32", 32},        {".f16x2", 32}, {".bf16x2", 32}, {".b64", 64},
      {".u64", 64},     {".s64", 64},        {".f64", 64},   {".b128", 128},  {".texref", 64},
      {".surfref", 64}, {".samplerref", 64}, {".pred", 1}};
  for (const auto& [name, bits] : kTypes) {
    if (name == directive) return bits;
  }
  return 0;
}

Token parse_constant(Lexer& lexer) { return parse_sum(lexer, 0); }

std::vector<Variable> parse_variables(Lexer& lexer, Names names) {
  const std::optional<StateSpace> space = state_space(lexer.peek().text);
  if (!space) lexer.fail_expecting("a state space");
  lexer.take();
  Variable common{.space = *space};
  const ElementType type = parse_type(lexer, common);

  std::vector<Variable> variables;
  do {
    Variable& variable = variables.emplace_back(common);
    variable.name = lexer.expect(TokenKind::kWord, "a name").text;
    const std::vector<uint64_t> row_bytes = parse_dimensions(lexer, common.size_bytes);
    variable.size_bytes = row_bytes.front();
    if (lexer.accept("=")) {
      if (*space != StateSpace::kGlobal && *space != StateSpace::kConst) {
        lexer.fail("only .global and .const variables can be initialised");
      }
      parse_initialiser(lexer, type, row_bytes, variable, 0);
      if (variable.size_bytes == 0) variable.size_bytes = variable.initial_bytes.size();
      if (variable.initial_bytes.size() > variable.size_bytes) {
        lexer.fail("the initialiser is longer than its variable");
      }
      break;
    }
  } while (names == Names::kMany && lexer.accept(","));
  return variables;
}

}  // namespace lockstep::sim::ptx
