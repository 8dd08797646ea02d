// What the simulator inside a process tells `run_program`: JSON Lines, one record to a line.
//
// A process is checked only once its "end" record has arrived, and that is sent after all of its
// others. So whatever goes missing leaves the run undecided.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "harness/simulator/control/control.h"
#include "harness/simulator/control/descendants.h"

namespace lockstep::sim::control {

// Names the run that this process belongs to; null if there is none. It is read when the library is
// loaded, since a program may clear its environment before it calls CUDA.
const char* current_run();

Settings read_settings(const std::string& run);

// One process's journal. Each record leaves the process at once, and so survives a crash.
class JournalWriter {
 public:
  // Ends the process if the run cannot even be told that it exists.
  JournalWriter(std::string run, const std::string& program);

  // A later record with the same index replaces the earlier one.
  void finding(size_t index, const Finding& finding);
  void unchecked(const std::string& what);
  // The device stopped in this operation, and skips all later work.
  void fault(const std::string& operation);
  // The program has failed for a reason of its own, whatever went unchecked besides.
  void own_failure();
  // While it is set, the process loses nothing if it is killed, as idle workers are.
  void set_idle(bool is_idle);
  void profile(const Profile& profile);
  // The counters so far, which stand if the process is killed.
  void settle(Counters counters);
  void finish(Counters counters, const std::vector<std::string>& kernels, const Coverage& coverage);

 private:
  bool send(const std::string& record);

  std::string run_;
  std::string process_;
  std::string undelivered_;  // It goes out again with the next record.
};

// The journals of all processes, added up.
class Journals {
 public:
  // Takes whole lines. One that is torn or damaged goes into `gaps`.
  void read(std::string_view lines);

  [[nodiscard]] std::vector<Finding> findings() const;
  [[nodiscard]] std::vector<std::string> unfinished_programs() const;
  // Whether the process has called CUDA, and has not ended.
  [[nodiscard]] bool is_open(pid_t pid) const;
  // Adds a gap if the process uses CUDA behind the simulator's back.
  void check_is_seen(const Descendant& process);

  // Before a server is told to stop: what is idle now has been checked, however it ends.
  void accept_idle_processes();
  // Once, after the last record.
  void count_settled_processes();

  std::optional<uint64_t> current_case;  // What new findings are put down to.
  std::set<std::string> unchecked;       // What the simulator refused.
  std::set<std::string> gaps;            // What it never saw.
  std::vector<std::string> faults;
  bool has_own_failure = false;
  std::set<std::string> kernels;
  Counters counters;
  Coverage coverage;
  Profile profile;

 private:
  struct Process {
    std::string program;
    pid_t pid = 0;
    std::map<uint64_t, Finding> findings;
    bool ended = false;
    bool is_idle = false;
    bool is_accepted = false;
    std::string settled;  // Its last record of that type.
  };

  void read_record(std::string_view line);

  std::map<std::string, Process> processes_;  // In the order in which they first called CUDA.
};

// The sentence for a program that ran without the simulator.
std::string escaped_program(std::string_view program, std::string_view how);

}  // namespace lockstep::sim::control
