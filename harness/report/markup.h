// The one way in which text gets into the HTML page.
#pragma once

#include <string>
#include <string_view>

namespace lockstep::report {

// Safe between tags and in a quoted attribute.
std::string escaped(std::string_view text);

}  // namespace lockstep::report
