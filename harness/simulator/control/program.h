#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "harness/simulator/control/control.h"
#include "harness/simulator/control/suppressions.h"

namespace lockstep::sim::control {

// The stand-in libcudart that belongs to this executable: ../lib/simulator/ from its folder.
std::filesystem::path simulator_library();

// The variables that put a child process on the simulator and hide real GPUs from it.
std::map<std::string, std::string> simulator_environment();

struct ProgramResult {
  int exit_code = 0;  // 128 + the signal, if one killed it
  int signal = 0;
  // Of the program and all its children, folded. Death by a signal is a `crash` among them.
  std::vector<Finding> findings;
  std::vector<Finding> suppressed;
  // Why this is no pass even without findings: an unsupported instruction or call, a static
  // runtime, a kernel without PTX, no CUDA call seen. Each is a sentence for the user.
  std::vector<std::string> unchecked;
  // Whether one of those is something that the simulator refused, which would fail the program.
  bool stopped_by_simulator = false;
  Counters counters;  // summed over the processes
  Coverage coverage;  // with `collect_coverage`
  std::vector<std::string> kernels_never_run;
};

// Runs `command`, found through PATH, on the simulator, with our standard streams, and waits for
// it. Throws std::runtime_error if it cannot be started.
ProgramResult run_program(const std::vector<std::string>& command, const Settings& settings,
                          const std::vector<Suppression>& suppressions = {});

}  // namespace lockstep::sim::control
