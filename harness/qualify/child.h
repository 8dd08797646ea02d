// Other programs, as a probe runs them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "harness/qualify/probe.h"

namespace lockstep::qualify {

using Command = std::vector<std::string>;  // The first word is a path.

struct Ended {
  std::optional<int> code;  // Null if it ran out of time. 128 + the signal, if one killed it.
  std::string output;       // With standard error. It is private: show it, but do not record it.
};

// The limit is for a card; the simulator has until the deadline. Then its process group is killed.
Ended run_child(const Command& command, Seconds limit, const Context& context);
// The lines that a program prints for `--list`. None if it is not there.
std::vector<std::string> listed_by(const std::filesystem::path& program);

// In the folder of this executable, whether or not it exists.
std::filesystem::path own_program(const std::string& name);
// One of NVIDIA's, on the path or in the usual place. Throws Unobserved if it is in neither.
std::filesystem::path find_tool(const std::string& name);

// Whether this process knows itself to be on the simulator, where NVIDIA's tools cannot run.
bool is_on_simulator();
// "sim" or "gpu", as a child lockstep must be told.
std::string backend_name();

// Stands for the probes that need a program of the tests, where that has not been built.
Probe unbuilt(const std::string& program);

// Shows the end of the output, and throws Unobserved.
[[noreturn]] void give_up_on(const std::string& program, const Ended& ended);

}  // namespace lockstep::qualify
