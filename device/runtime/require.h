#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace lockstep::device {

// Refuses bad input with std::invalid_argument.
template <typename... Arguments>
void require(bool holds, fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
  if (!holds)
    throw std::invalid_argument(fmt::format(cause, std::forward<Arguments>(arguments)...));
}

}  // namespace lockstep::device
