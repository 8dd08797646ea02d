// Sets a recording beside the device and the reference, and says which of the three stands apart.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "harness/runner/judge.h"
#include "traces/trace.h"

namespace lockstep::runner {

inline constexpr const char* kUndeclaredDigests = "the digests, since the header lacks recorded_on";

// Says how much of a recording was compared. If nothing was, it is left unchecked.
void account_for_recording(uint64_t digests, uint64_t results, const std::string& recorded_on,
                           Judge& judge);

// Empty if all three agree. The recording is that of `recorded_on`.
std::string who_stands_apart(bool device_is_reference, bool recording_is_device,
                             bool recording_is_reference, const std::string& recorded_on);

// A recorded sample may come before or after the replay's own.
class RecordingCheck {
 public:
  struct Replayed {
    int64_t step = 0;
    traces::Recorded device;
    traces::Recorded reference;
  };

  RecordingCheck(std::string recorded_on, Judge& judge)
      : recorded_on_(std::move(recorded_on)), judge_(judge) {}

  void on_recorded(const traces::Recorded& recorded);
  void on_replayed(const Replayed& replayed);
  [[nodiscard]] bool has_spoken() const { return spoken_; }
  // Recorded samples that the replay never reached are left unchecked.
  void finish();

 private:
  using Key = std::pair<traces::RequestId, int32_t>;
  void compare(const traces::Recorded& recorded, const Replayed& replayed);

  std::string recorded_on_;
  Judge& judge_;
  std::multimap<Key, traces::Recorded> recorded_;
  std::map<Key, Replayed> replayed_;
  uint64_t compared_ = 0;
  bool spoken_ = false;
};

}  // namespace lockstep::runner
