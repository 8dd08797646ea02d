#include "harness/simulator/checkers/coverage.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace lockstep::sim {
namespace {

// For each location, the count of the busiest instruction at it or inlined into it; -1 for none.
std::vector<int64_t> count_locations(const KernelInfo& kernel) {
  std::vector<int64_t> counts(kernel.locations.size(), -1);
  for (size_t site = 0; site < kernel.sites.size(); ++site) {
    const auto runs =
        static_cast<int64_t>(site < kernel.executions.size() ? kernel.executions[site] : 0);
    for (uint32_t location = kernel.sites[site].location;
         location < counts.size() && counts[location] < runs;
         location = kernel.locations[location].inlined_at) {
      counts[location] = runs;
    }
  }
  return counts;
}

}  // namespace

void add_coverage(LineCoverage& coverage, const KernelInfo& kernel) {
  const std::vector<int64_t> counts = count_locations(kernel);
  std::map<uint32_t, std::map<uint32_t, uint64_t>> lines_of_file;
  for (size_t index = 0; index < counts.size(); ++index) {
    const SourceLocation& location = kernel.locations[index];
    if (counts[index] < 0 || location.line == 0 || location.file >= kernel.files.size()) continue;
    uint64_t& count = lines_of_file[location.file][location.line];
    count = std::max<uint64_t>(count, counts[index]);
  }
  for (auto& [file, lines] : lines_of_file) {
    merge_coverage(coverage, {{resolve_path(kernel.files[file]), std::move(lines)}});
  }
}

void merge_coverage(LineCoverage& coverage, const LineCoverage& other) {
  for (const auto& [file, lines] : other) {
    auto& counts = coverage[file];
    for (const auto& [line, count] : lines) counts[line] += count;
  }
}

void write_lcov(std::ostream& out, const LineCoverage& coverage) {
  for (const auto& [file, lines] : coverage) {
    out << "TN:\nSF:" << file << '\n';
    size_t hit = 0;
    for (const auto& [line, count] : lines) {
      out << "DA:" << line << ',' << count << '\n';
      if (count > 0) ++hit;
    }
    out << "LF:" << lines.size() << "\nLH:" << hit << "\nend_of_record\n";
  }
}

}  // namespace lockstep::sim
