// A probe asks a device one question. Recording asks a card, and comparing asks the simulator
// again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/campaign/worker.h"
#include "harness/qualify/card.h"

namespace lockstep::qualify {

using campaign::Clock;
using campaign::Seconds;

// By name. A value is a number, a word, or numbers in hex. None is text from outside lockstep,
// which could name a host, a user or a path.
using Facts = std::map<std::string, std::string>;

struct Observation {
  // A digest of what the probe generated. If that changes, an old recording answers another
  // question.
  uint64_t inputs = 0;
  Facts facts;
  Facts kept;  // What the simulator does not claim to repeat. Only a rehearsal's must match.
  std::string failure;  // What is wrong with the device's answer, whatever the simulator says.
};

// Why a probe has no answer, in words that are fit for a recording.
class Unobserved : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Comparison {
  std::vector<std::string> differences;
  std::vector<std::string> unchecked;
  std::map<std::string, uint64_t> remarks;  // What was let off, and how often.
};

// What a probe may use beside the device.
struct Context {
  Card card;
  std::filesystem::path scratch;  // An empty folder of its own.
  std::filesystem::path folder;   // Of the recording.
  Clock::time_point deadline;
  campaign::WorkerCommand simulator;  // Starts a worker that is on the simulator.
  std::function<void()> show_progress;
};

struct Probe {
  std::string name;  // Recordings hold it, so it must not change.
  std::function<Observation(const Context&)> observe;
  // Runs on the simulator. Without one, the probe observes again and every fact must be equal.
  std::function<void(const Observation& recorded, const Context&, Comparison&)> compare = {};
  // What it loads. A recording holds its digest, and tests put it to the assembler.
  std::function<std::string()> ptx = {};
  // Smaller probes to try if this one is lost, so that one bad instruction loses no other.
  std::function<std::vector<Probe>()> parts = {};
  // Otherwise a finding means that the probe itself is wrong, and a card need not repeat its
  // answer.
  bool provokes_findings = false;
  // Otherwise it leaves the device to a child process, which may need the whole of it.
  bool calls_cuda = true;
};

// Empty if there is no such fact.
const std::string& fact(const Facts& facts, const std::string& name);

// If they differ, says so in the comparison.
bool have_same_inputs(const Observation& recorded, const Observation& simulated,
                      Comparison& result);
void compare_facts(const Facts& recorded, const Facts& simulated, Comparison& result);
// What a probe with no `compare` gets.
void compare_observations(const Observation& recorded, const Observation& simulated,
                          const Card& card, Comparison& result);

// "WHAT is 3 in the recording, and 4 on the simulator"
std::string difference(std::string_view what, std::string_view recorded,
                       std::string_view simulated);

}  // namespace lockstep::qualify
