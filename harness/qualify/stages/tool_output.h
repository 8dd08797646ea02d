// What NVIDIA's tools print.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::qualify {

// The errors and hazards that compute-sanitizer sums up. Null if the tool itself did not work.
std::optional<uint64_t> sanitizer_reports(std::string_view output);

// From `ncu --csv --page raw`: for each kernel, its whole-number columns by name.
std::vector<std::map<std::string, uint64_t>> profiled_kernels(std::string_view output);

}  // namespace lockstep::qualify
