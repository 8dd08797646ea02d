#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "harness/simulator/control/control.h"
#include "harness/simulator/runtime/operation.h"

namespace lockstep::sim::runtime {

// Holds queued operations and chooses when each runs. Whether one has run is invisible to the
// program: only what the host has learned, by waiting or polling, orders later work after it.
class Scheduler {
 public:
  Scheduler(const control::Settings& settings, std::function<void(Operation&)> perform);

  // A track for work that will be ordered after `after`. Released tracks are used again, which
  // keeps clocks short.
  TrackId acquire_track(const VectorClock& after);
  void release_track(TrackId track) { tracks_[track].in_use = false; }

  // Queues `operation` behind `position` and whatever the host knows to be done, then moves
  // `position` past it. Nothing runs.
  Operation& enqueue(TrackId track, VectorClock& position, Operation operation);

  // Runs as much as the policy wants to, now that the host is not waiting.
  void run_ahead();
  // Runs `target`, without the host learning of it.
  void run_until(const VectorClock& target);
  // Runs `target`, and the host learns of it.
  void wait(const VectorClock& target);
  // Makes some progress. If true, the host has learned of `target`.
  bool poll(const VectorClock& target);

  [[nodiscard]] const VectorClock& known() const { return known_; }
  [[nodiscard]] const VectorClock& queued() const { return queued_; }
  // Whether every operation that has yet to run, queued or not, is ordered after this one.
  [[nodiscard]] bool precedes_the_rest(Epoch epoch) const;

 private:
  struct Track {
    std::deque<Operation> pending;
    bool in_use = true;
  };

  uint64_t draw(uint64_t bound);
  [[nodiscard]] bool is_ready(TrackId track) const;
  [[nodiscard]] bool is_stalled(TrackId track) const;
  [[nodiscard]] bool may_run_early(TrackId track) const;
  template <typename Predicate>
  bool run_one_of(Predicate eligible);
  void step_towards(const VectorClock& target);

  control::StreamPolicy policy_;
  std::optional<int> stalled_stream_;
  uint64_t random_;
  std::function<void(Operation&)> perform_;
  std::deque<Track> tracks_;
  std::vector<TrackId> candidates_;
  size_t pending_count_ = 0;
  VectorClock queued_;
  VectorClock done_;
  VectorClock known_;
};

}  // namespace lockstep::sim::runtime
