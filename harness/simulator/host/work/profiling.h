// A profile of launches: what the Profiler counts, and what the card and ptxas would make of each.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "harness/simulator/checkers/profile/profiler.h"
#include "harness/simulator/host/device/card.h"
#include "harness/simulator/host/work/operation.h"

namespace lockstep::sim::host {

class Profiling {
 public:
  // It leaves out the kernels of the file that holds this address, if one does.
  explicit Profiling(const void* except_beside);

  [[nodiscard]] bool covers(const KernelWork& work) const;
  Profiler& profiler() { return profiler_; }
  // For a launch that it covers, and whose events the profiler has had.
  void add_launch(const Card& card, const KernelWork& work, const LaunchCounts& counts);

 private:
  const Quantities& resources_of(const Card& card, Function& function);

  std::optional<std::string> skipped_file_;
  Profiler profiler_;
  std::map<std::pair<const Function*, int>, Quantities> resources_;  // and by architecture
};

}  // namespace lockstep::sim::host
