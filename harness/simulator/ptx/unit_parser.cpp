#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <utility>

#include "harness/simulator/ptx/declaration.h"
#include "harness/simulator/ptx/lexer.h"
#include "harness/simulator/ptx/limits.h"
#include "harness/simulator/ptx/parser.h"

namespace lockstep::sim::ptx {
namespace {

// Compilers write a name as C would, with each byte outside ASCII in octal.
std::string unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  std::string bytes;
  for (size_t slash = 0; (slash = text.find('\\')) < text.size();) {
    bytes += text.substr(0, slash);
    text.remove_prefix(slash + 1);  // The lexer has seen that something follows.
    const std::string_view digits = text.substr(0, 3);
    unsigned value = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), value, 8).ptr;
    if (end != digits.begin()) {
      bytes += static_cast<char>(value);
      text.remove_prefix(end - digits.begin());
    } else {
      const size_t letter = kLetters.find(text.front());
      bytes += letter < kLetters.size() ? kControls[letter] : text.front();
      text.remove_prefix(1);
    }
  }
  return bytes += text;
}

class UnitParser {
 public:
  explicit UnitParser(std::string_view text) : lexer_(text) {}

  Unit parse() {
    lexer_.expect(".version");
    lexer_.expect(TokenKind::kFloat64, "a version");
    while (!lexer_.at(TokenKind::kEnd)) parse_directive();
    return std::move(unit_);
  }

 private:
  void parse_directive() {
    if (lexer_.accept(".target")) {
      parse_target();
    } else if (lexer_.accept(".address_size")) {
      if (lexer_.expect_integer() != 64) lexer_.fail("only 64-bit addresses are supported");
    } else if (lexer_.accept(".file")) {
      parse_file();
    } else if (lexer_.accept(".section")) {
      lexer_.expect(TokenKind::kDirective, "a section's name");
      lexer_.skip_braces();
    } else if (lexer_.accept(".pragma")) {
      skip_pragma();
    } else {
      parse_declaration();
    }
  }

  void parse_target() {
    do {
      const std::string_view word = lexer_.expect(TokenKind::kWord, "a target").text;
      unit_.is_debug |= word == "debug";
      if (word.starts_with("sm_")) {
        std::from_chars(word.data() + 3, word.data() + word.size(), unit_.architecture);
      }
    } while (lexer_.accept(","));
  }

  void parse_file() {
    const auto index = static_cast<uint32_t>(lexer_.expect_integer());
    unit_.files[index] = unescaped(lexer_.expect(TokenKind::kString, "a file name").text);
    while (lexer_.accept(",")) lexer_.expect_integer();  // its time and size
  }

  void skip_pragma() {
    do {
      lexer_.expect(TokenKind::kString, "a string");
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parse_declaration() {
    const bool is_extern = lexer_.accept(".extern");
    if (lexer_.at(".visible") || lexer_.at(".weak") || lexer_.at(".common")) lexer_.take();
    if (lexer_.at(".entry") || lexer_.at(".func")) {
      unit_.functions.push_back(parse_function());
      return;
    }
    if (!state_space(lexer_.peek().text)) lexer_.fail_expecting("a declaration");
    for (Variable& variable : parse_variables(lexer_, Names::kMany)) {
      variable.is_extern = is_extern;
      initialised_bytes_ += variable.initial_bytes.size();
      if (initialised_bytes_ > kMaxInitialisedBytes) {
        lexer_.fail(fmt::format("the initialisers are longer than {} bytes", kMaxInitialisedBytes));
      }
      unit_.variables.push_back(std::move(variable));
    }
    lexer_.expect(";");
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do {
      if (!lexer_.at(".param") && !lexer_.at(".reg")) lexer_.fail_expecting("a parameter");
      parameters.push_back(std::move(parse_variables(lexer_, Names::kOne).front()));
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  Function parse_function() {
    Function function{.is_kernel = lexer_.take().text == ".entry"};
    if (!function.is_kernel) function.results = parse_parameters();
    function.name = lexer_.expect(TokenKind::kWord, "a function's name").text;
    function.parameters = parse_parameters();
    while (lexer_.at(TokenKind::kDirective)) parse_tuning_directive(function);
    if (!lexer_.accept(";")) {
      function.body_line = lexer_.peek().line;
      function.body = lexer_.skip_braces();
    }
    return function;
  }

  // Such as `.maxntid 128, 1, 1`.
  void parse_tuning_directive(Function& function) {
    const std::string_view name = lexer_.take().text;
    if (name == ".pragma") {
      skip_pragma();
      return;
    }
    uint64_t product = 1;
    std::array<uint32_t, 3> sizes = {1, 1, 1};
    for (uint32_t& size : sizes) {
      if (!lexer_.at(TokenKind::kInteger)) break;
      size = static_cast<uint32_t>(lexer_.take().bits);
      product = std::min<uint64_t>(product * size, UINT32_MAX);
      lexer_.accept(",");
    }
    if (name == ".maxntid" || name == ".reqntid") {
      function.max_threads = static_cast<uint32_t>(product);
    }
    if (name == ".reqntid") function.required_block = sizes;
    if (name == ".maxnreg") function.max_registers = sizes[0];
    if (name == ".blocksareclusters") function.blocks_are_clusters = true;
    if (name == ".reqnctapercluster") function.required_cluster = sizes;
    if (name == ".maxclusterrank") function.max_cluster_blocks = sizes[0];
    if (name == ".explicitcluster") function.needs_cluster = true;
  }

  Lexer lexer_;
  Unit unit_;
  uint64_t initialised_bytes_ = 0;
};

}  // namespace

Unit parse_unit(std::string_view text) {
  if (text.size() > kMaxTextBytes) {
    throw Error(
        fmt::format("the PTX is {} bytes long; the limit is {}", text.size(), kMaxTextBytes));
  }
  Unit unit = UnitParser(text).parse();
  // Our stand-in for Triton's assembler signs what it hands through.
  unit.is_triton = text.ends_with("// Compiled by Triton\n");
  return unit;
}

}  // namespace lockstep::sim::ptx
