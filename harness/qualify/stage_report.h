// What became of one stage's probes.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "harness/qualify/probe.h"
#include "harness/report/report.h"

namespace lockstep::qualify {

class StageReport {
 public:
  explicit StageReport(std::string_view stage) : subject_{.name = std::string(stage)} {}

  // Gives the text of the findings that it made.
  std::string add(const std::string& probe, const Comparison& comparison, Seconds elapsed = {});
  // Probes that are undecided for one reason share a sentence.
  [[nodiscard]] report::Report finish() const;

 private:
  report::Subject subject_;
  std::vector<Finding> findings_;
  std::map<std::string, std::vector<std::string>> probes_by_gap_;
  std::map<std::string, uint64_t> remarks_;
};

}  // namespace lockstep::qualify
