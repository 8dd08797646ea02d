#include "harness/simulator/ptx/lexer.h"

#include <emmintrin.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "harness/simulator/ptx/error.h"
#include "harness/simulator/ptx/limits.h"

namespace lockstep::sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower(char c) { return static_cast<char>(c | 0x20); }
bool is_letter(char c) { return (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || c == '$'; }

template <typename T, typename... Base>
bool parse_whole(std::string_view digits, T& value, Base... base) {
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
  return error == std::errc() && end == digits.data() + digits.size();
}

bool parse_number(Token& token) {
  std::string_view text = token.text;
  const char prefix = text.size() > 2 && text[0] == '0' ? lower(text[1]) : '\0';
  if (prefix == 'f' || prefix == 'd') {
    token.kind = prefix == 'f' ? TokenKind::kFloat32 : TokenKind::kFloat64;
    return text.size() == (prefix == 'f' ? 10 : 18) && parse_whole(text.substr(2), token.bits, 16);
  }
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    const bool parsed = parse_whole(text, value);
    token.kind = TokenKind::kFloat64;
    token.bits = std::bit_cast<uint64_t>(value);
    return parsed;
  }
  token.kind = TokenKind::kInteger;
  if (text.ends_with('U')) text.remove_suffix(1);
  if (prefix == 'x') return parse_whole(text.substr(2), token.bits, 16);
  if (prefix == 'b') return parse_whole(text.substr(2), token.bits, 2);
  return parse_whole(text, token.bits, text.starts_with('0') ? 8 : 10);
}

}  // namespace

Lexer::Lexer(std::string_view text, uint32_t first_line) : text_(text), line_(first_line) {
  scan();
}

Token Lexer::take() {
  const Token token = next_;
  scan();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  scan();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("`{}`", text));
}

Token Lexer::expect(TokenKind kind, std::string_view what) {
  if (!at(kind)) fail_expecting(what);
  return take();
}

// Most of a library's text is bodies that are never run, so this takes sixteen characters at a
// time.
void Lexer::skip_plain_text() {
  for (; position_ + sizeof(__m128i) <= text_.size(); position_ += sizeof(__m128i)) {
    const __m128i characters = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&text_[position_]));
    const auto places_of = [&](char wanted) {
      return static_cast<uint32_t>(
          _mm_movemask_epi8(_mm_cmpeq_epi8(characters, _mm_set1_epi8(wanted))));
    };
    const uint32_t special = places_of('{') | places_of('}') | places_of('"') | places_of('/');
    for (uint32_t ends = places_of('\n') & (special - 1) & ~special; ends != 0; ends &= ends - 1)
      ++line_;
    if (special != 0) {
      position_ += std::countr_zero(special);
      return;
    }
  }
}

std::string_view Lexer::skip_braces() {
  if (!at("{")) fail_expecting("`{`");
  const size_t first = position_ - 1;
  for (int depth = 1; depth > 0;) {
    skip_plain_text();
    if (position_ >= text_.size()) fail("this `{` is never closed");
    const char c = ahead();
    if (c == '"') {
      skip_string();
    } else if (c != '/' || !skip_comment()) {
      ++position_;
      if (c == '\n') ++line_;
      if (c == '}') --depth;
      if (c == '{' && ++depth > kMaxNesting) {
        fail(fmt::format("braces nest more than {} deep", kMaxNesting));
      }
    }
  }
  const std::string_view skipped = text_.substr(first, position_ - first);
  scan();
  return skipped;
}

// A kernel that draws random numbers brings tables of some 100,000 bytes.
void Lexer::take_bytes(std::vector<std::byte>& bytes, size_t limit) {
  constexpr size_t kMostDigits = 3;
  while (at(TokenKind::kInteger) && bytes.size() < limit && ahead() == ',' && ahead(1) == ' ') {
    uint64_t value = 0;
    size_t digits = 0;
    for (; digits < kMostDigits && is_digit(ahead(2 + digits)); ++digits)
      value = 10 * value + (ahead(2 + digits) - '0');
    const bool is_octal = digits > 1 && ahead(2) == '0';
    if (digits == 0 || is_octal || ahead(2 + digits) != ',') return;
    bytes.push_back(static_cast<std::byte>(next_.bits));
    next_.text = text_.substr(position_ + 2, digits);
    next_.bits = value;
    position_ += 2 + digits;
  }
}

void Lexer::fail(std::string_view problem) const {
  throw Error(fmt::format("PTX line {}: {}", next_.line, problem));
}

void Lexer::fail_expecting(std::string_view what) const {
  if (at(TokenKind::kEnd)) fail(fmt::format("expected {}, but the text ends", what));
  fail(fmt::format("expected {}, but found `{}`", what, next_.text.substr(0, 40)));
}

bool Lexer::skip_comment() {
  if (ahead() != '/') return false;
  if (ahead(1) == '/') {
    position_ = std::min(text_.find('\n', position_), text_.size());
    return true;
  }
  if (ahead(1) != '*') return false;
  const size_t end = text_.find("*/", position_ + 2);
  if (end == std::string_view::npos) fail("a comment is never closed");
  line_ +=
      static_cast<uint32_t>(std::ranges::count(text_.substr(position_, end - position_), '\n'));
  position_ = end + 2;
  return true;
}

void Lexer::skip_string() {
  for (++position_; ahead() != '"'; position_ += ahead() == '\\' ? 2 : 1) {
    if (position_ >= text_.size() || ahead() == '\n') fail("a string is never closed");
  }
  ++position_;
}

void Lexer::skip_word(bool with_dots) {
  for (++position_;; ++position_) {
    if (ahead() == ':' && ahead(1) == ':') {
      ++position_;
    } else if (!is_letter(ahead()) && !is_digit(ahead()) && (!with_dots || ahead() != '.')) {
      return;
    }
  }
}

void Lexer::scan_number() {
  const size_t first = position_;
  const bool decimal = !is_letter(ahead(1)) || lower(ahead(1)) == 'e';
  skip_word(true);
  if (decimal && lower(text_[position_ - 1]) == 'e' && (ahead() == '-' || ahead() == '+')) {
    skip_word(false);
  }
  next_.text = text_.substr(first, position_ - first);
  if (!parse_number(next_)) fail(fmt::format("`{}` is not a number", next_.text.substr(0, 40)));
}

void Lexer::scan() {
  do {
    for (; ahead() == ' ' || (ahead() >= '\t' && ahead() <= '\r'); ++position_) {
      if (ahead() == '\n') ++line_;
    }
    next_ = {.line = line_};
  } while (skip_comment());
  if (position_ >= text_.size()) return;

  const size_t first = position_;
  const char c = ahead();
  if (is_digit(c)) {
    scan_number();
    return;
  }
  if (c == '"') {
    skip_string();
    next_.kind = TokenKind::kString;
    next_.text = text_.substr(first + 1, position_ - first - 2);
    return;
  }
  if (is_letter(c) || c == '%' || c == '.') {
    next_.kind = c == '.' ? TokenKind::kDirective : TokenKind::kWord;
    skip_word(c != '.');
  } else {
    next_.kind = TokenKind::kPunctuation;
    ++position_;
  }
  next_.text = text_.substr(first, position_ - first);
}

}  // namespace lockstep::sim::ptx
