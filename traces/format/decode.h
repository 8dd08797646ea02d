// From one line's JSON to what it says. Both throw std::invalid_argument, naming the field.
#pragma once

#include "traces/files/json.h"
#include "traces/trace.h"

namespace lockstep::traces {

Header decode_header(const Json& line);

// The files that it names are left as they are written.
Operation decode_operation(const Json& line);

}  // namespace lockstep::traces
