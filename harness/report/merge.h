#pragma once

#include <vector>

#include "harness/report/report.h"

namespace lockstep::report {

// Joins the shards of one campaign. A missing shard leaves the result undecided. Throws
// std::invalid_argument if they come from different campaigns, or if one is there twice.
Report merge(std::vector<Report> shards);

}  // namespace lockstep::report
