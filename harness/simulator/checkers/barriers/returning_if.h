// Reads just enough C++ to tell whether an `if` can leave its function.
#pragma once

#include <cstdint>
#include <istream>

namespace lockstep::sim {

// Whether the last `if` that starts on this line, up to this column, has an arm with a `return`
// that no further condition guards. Both count from 1.
bool is_returning_if(std::istream& source, uint32_t line, uint32_t column);

}  // namespace lockstep::sim
