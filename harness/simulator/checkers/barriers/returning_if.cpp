#include "harness/simulator/checkers/barriers/returning_if.h"

#include <algorithm>
#include <cctype>
#include <sstream>
#include <string>
#include <string_view>

namespace lockstep::sim {
namespace {

bool is_in_word(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

// Words and single signs, without comments, literals and directives.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  // Empty at the end.
  std::string_view take() {
    while (!rest_.empty()) {
      if (rest_.starts_with("//") || rest_[0] == '#') {
        skip_past("\n");
      } else if (rest_.starts_with("/*")) {
        skip_past("*/");
      } else if (rest_[0] == '"' || rest_[0] == '\'') {
        skip_literal();
      } else if (std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
        cut(1);
      } else {
        const auto continues = [&](char letter) {
          return is_in_word(letter) || (letter == '\'' && rest_[0] >= '0' && rest_[0] <= '9');
        };
        return cut(std::max<size_t>(1, std::ranges::find_if_not(rest_, continues) - rest_.begin()));
      }
    }
    return {};
  }

 private:
  std::string_view cut(size_t length) {
    const std::string_view front = rest_.substr(0, length);
    rest_.remove_prefix(front.size());
    return front;
  }

  void skip_past(std::string_view end) {
    cut(rest_.find(end));
    cut(end.size());
  }

  void skip_literal() {
    const std::string_view quote = cut(1);
    while (!rest_.empty() && !rest_.starts_with(quote)) cut(rest_[0] == '\\' ? 2 : 1);
    cut(1);
  }

  std::string_view rest_;
};

int depth_change(std::string_view token) {
  if (token == "(" || token == "{") return 1;
  return token == ")" || token == "}" ? -1 : 0;
}

void skip_condition(Tokens& tokens) {
  int depth = 0;
  for (std::string_view token; !(token = tokens.take()).empty();) {
    depth += depth_change(token);
    if (token == ")" && depth == 0) return;
  }
}

// Takes one statement.
bool arm_returns(Tokens& tokens) {
  int depth = 0;
  bool starts_statement = true;
  for (std::string_view token; !(token = tokens.take()).empty();) {
    if (token == "return" && starts_statement && depth <= 1) return true;
    depth += depth_change(token);
    const bool ends_statement = token == ";" || token == "}";
    if (ends_statement && depth <= 0) break;
    starts_statement = ends_statement || token == "{";
  }
  return false;
}

}  // namespace

bool is_returning_if(std::istream& source, uint32_t line, uint32_t column) {
  std::string skipped;
  while (line > 1 && std::getline(source, skipped)) --line;
  std::ostringstream all;
  all << source.rdbuf();
  const std::string text = all.str();

  const size_t end = std::min(text.find('\n'), size_t{column} + 1);
  Tokens statement("");
  Tokens tokens(text);
  for (std::string_view token;
       !(token = tokens.take()).empty() && text.size() - tokens.rest().size() <= end;) {
    if (token == "if") statement = tokens;
  }
  skip_condition(statement);
  return arm_returns(statement) || (statement.take() == "else" && arm_returns(statement));
}

}  // namespace lockstep::sim
