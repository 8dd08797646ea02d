#pragma once

#include <string>

#include "harness/report/report.h"

namespace lockstep::report {

// An HTML figure for each piece of evidence that the finding carries.
std::string draw_pictures(const Finding& finding);

}  // namespace lockstep::report
