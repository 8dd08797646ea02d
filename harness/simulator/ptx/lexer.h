#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace lockstep::sim::ptx {

enum class TokenKind : uint8_t {
  kEnd,
  kWord,       // a name, or an opcode with its modifiers: `%tid.x`, `ld.shared::cta.u32`
  kDirective,  // one dotted word: `.reg.b32` is two
  kInteger,
  kFloat32,  // 0f3F800000
  kFloat64,  // 0d3FF0000000000000, or decimal
  kString,   // without its quotes
  kPunctuation,
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  std::string_view text;
  uint64_t bits = 0;  // a number's value
  uint32_t line = 0;
};

// Tokens with one of lookahead. Everything that finds a fault throws Error, with the line.
class Lexer {
 public:
  explicit Lexer(std::string_view text, uint32_t first_line = 1);

  [[nodiscard]] const Token& peek() const { return next_; }
  [[nodiscard]] bool at(TokenKind kind) const { return next_.kind == kind; }
  [[nodiscard]] bool at(std::string_view text) const {
    return next_.text == text && next_.kind != TokenKind::kString;
  }

  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  Token expect(TokenKind kind, std::string_view what);
  uint64_t expect_integer() { return expect(TokenKind::kInteger, "an integer").bits; }

  // At `{`: skips to its partner without making tokens, and returns the text with both braces.
  std::string_view skip_braces();

  // In a list of decimal bytes: takes those that two commas follow, until `bytes` has `limit`.
  void take_bytes(std::vector<std::byte>& bytes, size_t limit);

  [[noreturn]] void fail(std::string_view problem) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  [[nodiscard]] char ahead(size_t distance = 0) const {
    return position_ + distance < text_.size() ? text_[position_ + distance] : '\0';
  }
  void scan();
  void skip_plain_text();
  bool skip_comment();
  void skip_string();
  void skip_word(bool with_dots);
  void scan_number();

  std::string_view text_;
  size_t position_ = 0;
  uint32_t line_;
  Token next_;
};

}  // namespace lockstep::sim::ptx
