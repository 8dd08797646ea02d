// What running one trace showed, as plain data.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/simulator/control/control.h"

namespace lockstep::runner {

using Finding = sim::control::Finding;

// Where a tensor differs from the reference's.
struct DifferenceMap {
  std::string tensor;
  int64_t rows = 0;  // Heads, for an attention output.
  int64_t columns = 0;
  std::vector<int64_t> differing;  // Row-major indices, ascending; the first 4,096 at most.
};

// One request in one step.
struct Occupant {
  uint64_t request = 0;
  int32_t slot = -1;           // -1 while only its prompt is being written.
  int32_t position = 0;        // The last one that the step wrote.
  std::vector<int32_t> pages;  // The last 32 entries of its table at most; 0 is a recycled one.
};

// A step of a scenario, or the rows of an attention call.
struct Frame {
  int64_t step = 0;
  std::vector<Occupant> occupants;
};

struct Verdict {
  std::vector<Finding> findings;       // Errors first, and among them causes before effects.
  std::vector<std::string> unchecked;  // With one of these and no error, the case is undecided.
  std::vector<std::string> notes;      // Measurements for the summary.
  uint64_t digest = 0;                 // Of everything that the device gave.
  uint64_t compared_elements = 0;
  uint64_t thread_instructions = 0;
  std::map<std::string, uint64_t> reached;  // How often each named situation occurred.
  std::string device;                       // Such as "simulated H100".
  bool modelled = false;                    // Rests on the simulator's model of tensor cores.
  bool device_lost = false;   // After a sticky error on a GPU, the process can run no more cases.
  std::vector<Frame> frames;  // With an error: the last steps that led to it.
  std::optional<DifferenceMap> difference;
};

// Null if nothing failed.
const Finding* first_error(const Verdict& verdict);

}  // namespace lockstep::runner
