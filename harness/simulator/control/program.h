// Runs any program on the simulator, and judges it with all its descendants.
#pragma once

#include <string>
#include <vector>

#include "harness/simulator/control/control.h"
#include "harness/simulator/control/supervisor.h"
#include "harness/simulator/control/suppressions.h"

namespace lockstep::sim::control {

struct ProgramResult {
  int exit_code = 0;  // 128 + the signal, if one killed it; 0 if we had to stop it
  int signal = 0;
  // Of the program and all its children, folded. Death by a signal is a `crash` among them, and
  // running out of time a `timeout`.
  std::vector<Finding> findings;
  std::vector<Finding> suppressed;
  // Why this is no pass even without findings: an unsupported instruction or call, a static
  // runtime, a kernel without PTX, a process that was stopped, no CUDA call seen. Each is a
  // sentence for the user.
  std::vector<std::string> unchecked;
  // Whether one of those is something that the simulator refused, which would fail the program.
  bool stopped_by_simulator = false;
  Counters counters;  // summed over the processes
  Coverage coverage;  // with `collect_coverage`
  Profile profile;    // with `collect_profile`
  std::vector<std::string> kernels_never_run;
};

ProgramResult judge_run(const std::string& program, const Supervised& run,
                        const std::vector<Suppression>& suppressions,
                        const Supervision& supervision);

// Runs `command`, found through PATH, with our standard streams, and waits for it and for every
// process that it starts. Throws std::runtime_error if it cannot be started.
ProgramResult run_program(const std::vector<std::string>& command, const Settings& settings,
                          const std::vector<Suppression>& suppressions = {},
                          const Supervision& supervision = {});

}  // namespace lockstep::sim::control
