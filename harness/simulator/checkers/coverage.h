// Which source lines of kernels have run.
#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>

#include "harness/simulator/events/kernel_info.h"

namespace lockstep::sim {

// File, with symbolic links resolved -> line -> how often a warp has reached it.
using LineCoverage = std::map<std::string, std::map<uint32_t, uint64_t>>;

// Adds every line of the kernel, through its inlining chains. One that never ran adds zeros.
void add_coverage(LineCoverage& coverage, const KernelInfo& kernel);

// Adds what another process counted.
void merge_coverage(LineCoverage& coverage, const LineCoverage& other);

void write_lcov(std::ostream& out, const LineCoverage& coverage);

}  // namespace lockstep::sim
