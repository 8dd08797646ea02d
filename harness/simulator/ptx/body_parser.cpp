#include <fmt/core.h>

#include <array>
#include <map>
#include <utility>

#include "harness/simulator/ptx/declaration.h"
#include "harness/simulator/ptx/lexer.h"
#include "harness/simulator/ptx/limits.h"
#include "harness/simulator/ptx/parser.h"
#include "harness/simulator/ptx/scopes.h"

namespace lockstep::sim::ptx {
namespace {

class BodyParser {
 public:
  explicit BodyParser(const Function& function) : lexer_(function.body, function.body_line) {}

  Body parse() {
    parse_scope(0);
    for (size_t i = 0; i < body_.statements.size(); ++i) {
      resolve(body_.statements[i].guard, statement_scopes_[i]);
      resolve(body_.statements[i].operands, statement_scopes_[i]);
    }
    for (size_t i = 0; i < body_.labels.size(); ++i) {
      resolve(body_.labels[i].targets, label_scopes_[i]);
    }
    return std::move(body_);
  }

 private:
  using Position = std::array<uint32_t, 3>;  // file, line, column

  void resolve(std::vector<Operand>& operands, Scopes::Id scope) {
    for (Operand& operand : operands) scopes_.resolve(operand, scope, body_.register_bits);
  }

  void check_depth(int depth) const {
    if (depth > kMaxNesting) lexer_.fail(fmt::format("nested more than {} deep", kMaxNesting));
  }

  void parse_scope(int depth) {
    check_depth(depth);
    lexer_.expect("{");
    scopes_.open();
    while (!lexer_.accept("}")) {
      if (lexer_.at("{")) {
        parse_scope(depth + 1);
      } else if (lexer_.at(TokenKind::kDirective)) {
        parse_directive();
      } else if (!lexer_.accept(";")) {
        parse_statement();
      }
    }
    scopes_.close();
  }

  void parse_directive() {
    if (lexer_.accept(".loc")) {
      parse_location();
      return;
    }
    if (lexer_.accept(".reg")) {
      parse_registers();
    } else if (lexer_.accept(".pragma")) {
      parse_pragmas();
    } else {
      for (Variable& variable : parse_variables(lexer_, Names::kMany)) {
        if (!variable.initial_bytes.empty()) lexer_.fail("a function's variable is initialised");
        scopes_.declare(variable.name, OperandKind::kVariable, body_.variables.size());
        body_.variables.push_back(std::move(variable));
      }
    }
    lexer_.expect(";");
  }

  void parse_registers() {
    const auto bits = static_cast<uint8_t>(type_bits(lexer_.peek().text));
    if (bits == 0) lexer_.fail_expecting("a scalar type");
    lexer_.take();
    do {
      const std::string_view name = lexer_.expect(TokenKind::kWord, "a register's name").text;
      if (lexer_.accept("<")) {
        scopes_.declare_registers(name, lexer_.expect_integer(), bits);
        lexer_.expect(">");
      } else {
        scopes_.declare_register(name, bits);
      }
    } while (lexer_.accept(","));
  }

  void parse_pragmas() {
    do {
      const Token pragma = lexer_.expect(TokenKind::kString, "a string");
      if (pragma.text.starts_with("used_bytes_mask ")) {
        Lexer words(pragma.text, pragma.line);
        words.take();
        used_bytes_mask_ = static_cast<uint32_t>(words.expect_integer());
      }
    } while (lexer_.accept(","));
  }

  Position parse_position() {
    Position position;
    for (uint32_t& part : position) part = static_cast<uint32_t>(lexer_.expect_integer());
    return position;
  }

  // `inlined_at` names a position, and means the latest .loc that had it.
  void parse_location() {
    const Position position = parse_position();
    Location location{.file = position[0], .line = position[1], .column = position[2]};
    if (lexer_.accept(",")) {
      lexer_.expect("function_name");
      lexer_.take();
      if (lexer_.accept("+")) lexer_.expect_integer();
      lexer_.expect(",");
      lexer_.expect("inlined_at");
      const Position caller = parse_position();
      if (!latest_location_.contains(caller)) {
        add_location(caller, {.file = caller[0], .line = caller[1], .column = caller[2]});
      }
      location.inlined_at = latest_location_[caller];
    }
    add_location(position, location);
  }

  void add_location(const Position& position, const Location& location) {
    location_ = static_cast<uint32_t>(body_.locations.size());
    latest_location_[position] = location_;
    body_.locations.push_back(location);
  }

  void parse_statement() {
    Statement statement{.line = lexer_.peek().line, .location = location_};
    if (lexer_.accept("@")) statement.guard.push_back(parse_name());
    statement.opcode = lexer_.expect(TokenKind::kWord, "an instruction").text;
    if (statement.guard.empty() && lexer_.accept(":")) {
      parse_label(statement.opcode);
      return;
    }
    statement.operands = parse_operands(";", 0);
    statement.used_bytes_mask = std::exchange(used_bytes_mask_, UINT32_MAX);
    body_.statements.push_back(std::move(statement));
    statement_scopes_.push_back(scopes_.current());
  }

  void parse_label(std::string_view name) {
    Label label{.statement = static_cast<uint32_t>(body_.statements.size())};
    if (lexer_.accept(".branchtargets")) {
      label.targets = parse_operands(";", 0);
    } else if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
      // An indirect call is checked against the function that it reaches.
      while (!lexer_.at(TokenKind::kEnd) && !lexer_.accept(";")) lexer_.take();
    }
    scopes_.declare(name, OperandKind::kLabel, body_.labels.size());
    body_.labels.push_back(std::move(label));
    label_scopes_.push_back(scopes_.current());
  }

  std::vector<Operand> parse_operands(std::string_view closer, int depth) {
    check_depth(depth);
    std::vector<Operand> operands;
    if (lexer_.accept(closer)) return operands;
    operands.reserve(4);
    do {
      Operand operand = parse_operand(depth);
      if (lexer_.accept("|")) {
        Operand pair{.kind = OperandKind::kPair};
        pair.elements.push_back(std::move(operand));
        pair.elements.push_back(parse_name());
        operand = std::move(pair);
      }
      operands.push_back(std::move(operand));
    } while (lexer_.accept(","));
    lexer_.expect(closer);
    return operands;
  }

  Operand parse_operand(int depth) {
    if (lexer_.accept("[")) {
      return {.kind = OperandKind::kAddress, .elements = parse_operands("]", depth + 1)};
    }
    if (lexer_.accept("{")) {
      return {.kind = OperandKind::kVector, .elements = parse_operands("}", depth + 1)};
    }
    if (lexer_.accept("(")) {
      return {.kind = OperandKind::kList, .elements = parse_operands(")", depth + 1)};
    }
    if (lexer_.at("!") || (lexer_.at(TokenKind::kWord) && !lexer_.at("WARP_SZ"))) {
      return parse_name();
    }
    const Token number = parse_constant(lexer_);
    if (number.kind == TokenKind::kInteger) {
      return {.kind = OperandKind::kInteger, .value = number.bits};
    }
    const bool single = number.kind == TokenKind::kFloat32;
    return {.kind = single ? OperandKind::kFloat32 : OperandKind::kFloat64, .value = number.bits};
  }

  Operand parse_name() {
    Operand operand{.negated = lexer_.accept("!")};
    operand.name = lexer_.expect(TokenKind::kWord, "a name").text;
    if (lexer_.accept("+") || lexer_.at("-")) operand.offset = parse_constant(lexer_).bits;
    return operand;
  }

  Lexer lexer_;
  Body body_;
  Scopes scopes_;
  std::vector<Scopes::Id> statement_scopes_;
  std::vector<Scopes::Id> label_scopes_;
  std::map<Position, uint32_t> latest_location_;
  uint32_t location_ = kNoLocation;
  uint32_t used_bytes_mask_ = UINT32_MAX;
};

}  // namespace

Body parse_body(const Function& function) { return BodyParser(function).parse(); }

}  // namespace lockstep::sim::ptx
