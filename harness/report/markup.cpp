#include "harness/report/markup.h"

#include <fmt/core.h>

#include "harness/report/wording.h"

namespace lockstep::report {

std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "<>&\"'";
  std::string html;
  for (const char character : printable(text)) {
    if (kSpecial.find(character) == std::string_view::npos) {
      html += character;
    } else {
      html += fmt::format("&#{};", static_cast<int>(character));
    }
  }
  return html;
}

}  // namespace lockstep::report
