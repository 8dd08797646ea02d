// The verdict on each promise of a variant, and what its failing rows have in common.
#pragma once

#include <string>
#include <vector>

#include "harness/report/report.h"

namespace lockstep::report {

struct PromiseVerdict {
  std::string promise;
  std::string verdict;  // "holds", "broken", "undecided", "not checked" or "not promised".
  std::string basis;
};

// Empty unless a variant ran.
std::vector<PromiseVerdict> promise_verdicts(const Report& report);

// Empty if too few rows failed, or nothing sets them apart.
std::string common_traits(const Report& report);

}  // namespace lockstep::report
