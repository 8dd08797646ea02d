// The value in a cell of a table. A spelling that could mean two things is refused.
// Each function throws std::invalid_argument, naming the column.
#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::traces {

struct Cell {
  std::string_view column;
  std::string_view text;
};

int64_t to_count(Cell cell);

double to_number(Cell cell);

// Seconds since 1970. A time with no zone is taken as UTC.
double to_time(Cell cell);

}  // namespace lockstep::traces
