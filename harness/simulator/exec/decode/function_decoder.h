#pragma once

#include "harness/simulator/exec/decode/builder.h"

namespace lockstep::sim::exec {

// Appends a function to draft.program. Its statements have the sites from `first_site` on. What
// cannot be decoded is added to the program's `unsupported`.
void decode_function(Draft& draft, SiteId first_site, Function& function);

}  // namespace lockstep::sim::exec
