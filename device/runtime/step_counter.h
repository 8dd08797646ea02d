#pragma once

#include <optional>

#include "device/runtime/prepared_step.h"
#include "device/runtime/statistics.h"

namespace lockstep::device {

// Keeps the statistics that follow from the sequence of steps.
class StepCounter {
 public:
  // `ahead`: an earlier step is unread. `departure`: fewer lanes are live than in the last step.
  void count(const PreparedStep& step, Launch launch, bool ahead, bool departure);

  RuntimeStatistics statistics;

 private:
  std::optional<SamplingPath> last_path_;
  std::optional<StepSignature> last_graph_;
};

}  // namespace lockstep::device
