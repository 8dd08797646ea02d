// Splits lines into cells.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::traces {

using Cells = std::vector<std::string>;

// Gives nothing if the text ends inside a quoted cell, which then goes on in the next line.
// Throws std::invalid_argument for a row of too many cells.
std::optional<Cells> split_cells(std::string_view text, char separator);

}  // namespace lockstep::traces
