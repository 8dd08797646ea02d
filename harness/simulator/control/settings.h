// How a simulated machine is built, and how it behaves.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "harness/simulator/devices/devices.h"

namespace lockstep::sim::control {

// When queued work runs. Every policy obeys the rules of streams and events.
enum class StreamPolicy : uint8_t {
  kSeeded,  // mostly late, sometimes early, by the schedule seed
  kLazy,    // only when the host waits for it, or polls for it repeatedly
  kEager,   // inside the call that queues it, unless it is or follows a host function
};

struct Settings {
  uint64_t schedule_seed = 0;  // the order of warps, blocks and streams
  uint64_t junk_seed = 0;      // what unwritten memory holds
  DeviceId model = kDefaultDevice;
  int multiprocessor_count = 0;  // 0 is the model's own
  uint64_t memory_bytes = 0;     // of each device; 0 is the model's own
  int device_count = 1;
  bool strict = false;  // every warning is an error
  StreamPolicy stream_policy = StreamPolicy::kSeeded;
  // This stream runs as late as the rules allow, and the others follow the policy. 0 is the default
  // stream, and n is the n-th created since the last reset.
  std::optional<int> stalled_stream;
  // A launch times out after this many warp instructions in which no block finishes; 0 is the
  // simulator's own limit.
  uint64_t launch_instruction_limit = 0;
  bool collect_coverage = false;  // for run_program
  bool collect_profile = false;   // likewise
  bool count_traffic = false;
  // The program's answers are judged, and it will be stopped from outside. A process that has
  // queued nothing for a moment then runs its work and reports, so that it can be killed with
  // nothing lost.
  bool is_server = false;
  // PyTorch manages the device in this process; host/framework/framework.h says what that changes.
  // It is no JSON setting.
  bool for_framework = false;
};

// Throws std::invalid_argument for a setting out of range.
void validate(const Settings& settings);

// One JSON object, on one line.
std::string to_json(const Settings& settings);
// Changes the settings that the object names; "seed" stands for both seeds. Throws
// std::invalid_argument that names an unknown key or a bad value.
Settings with_changes(Settings settings, std::string_view text);

}  // namespace lockstep::sim::control
