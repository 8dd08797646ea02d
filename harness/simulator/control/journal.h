// How `run_program` and the simulator inside its children talk: through the files of one folder.
// Both ends come from the same build, so the format is private.
#pragma once

#include <cstddef>
#include <fstream>
#include <string>
#include <vector>

#include "harness/simulator/control/control.h"

namespace lockstep::sim::control {

inline constexpr const char* kRunFolderVariable = "LOCKSTEP_SIM_RUN";

void write_settings(const std::string& folder, const Settings& settings);
Settings read_settings(const std::string& folder);

// One process's file. Each record reaches it at once, and so survives a crash.
class JournalWriter {
 public:
  JournalWriter(const std::string& folder, const std::string& program);

  // A later record with the same index replaces the earlier one.
  void finding(size_t index, const Finding& finding);
  void unchecked(const std::string& what);
  // The device stopped in this operation, and skips all later work.
  void fault(const std::string& operation);
  void finish(Counters counters, const std::vector<std::string>& kernels, const Coverage& coverage);

 private:
  std::ofstream file_;
};

// All the journals of a folder, added up.
struct Journals {
  std::vector<Finding> findings;
  std::vector<std::string> unchecked;
  std::vector<std::string> faults;
  std::vector<std::string> unfinished_programs;
  std::vector<std::string> kernels;
  Counters counters;
  Coverage coverage;
};

Journals read_journals(const std::string& folder);

}  // namespace lockstep::sim::control
