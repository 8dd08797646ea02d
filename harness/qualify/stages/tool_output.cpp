#include "harness/qualify/stages/tool_output.h"

#include <charconv>

#include "harness/qualify/words.h"
#include "traces/files/csv.h"

namespace lockstep::qualify {
namespace {

std::optional<uint64_t> leading_number(std::string_view text) {
  uint64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace

std::optional<uint64_t> sanitizer_reports(std::string_view output) {
  // It counts these among the program's errors.
  for (const char* trouble : {"Device not supported", "Internal Sanitizer", "Failed to initialize",
                              "terminated before first instrumented"}) {
    if (contains(output, trouble)) return std::nullopt;
  }
  std::optional<uint64_t> total;
  for (const std::string_view line : split(output, '\n')) {
    for (const std::string_view start :
         {"========= ERROR SUMMARY: ", "========= RACECHECK SUMMARY: "}) {
      if (!line.starts_with(start)) continue;
      const std::optional<uint64_t> count = leading_number(line.substr(start.size()));
      if (!count) return std::nullopt;
      total = total.value_or(0) + *count;
    }
  }
  return total;
}

std::vector<std::map<std::string, uint64_t>> profiled_kernels(std::string_view output) {
  std::vector<std::map<std::string, uint64_t>> kernels;
  traces::Cells names;
  for (const std::string_view line : split(output, '\n')) {
    if (!line.starts_with('"')) continue;
    const traces::Cells cells = traces::split_cells(line, ',').value_or(traces::Cells());
    if (line.starts_with(R"("ID",)")) names = cells;
    // The row of units has no ID.
    if (cells.empty() || cells.size() != names.size() || !leading_number(cells[0])) continue;
    auto& counts = kernels.emplace_back();
    for (size_t column = 0; column < cells.size(); ++column) {
      if (const auto count = leading_number(replaced(cells[column], ",", "")))
        counts[names[column]] = *count;
    }
  }
  return kernels;
}

}  // namespace lockstep::qualify
