#include "harness/simulator/runtime/scheduler.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "harness/simulator/memory/junk.h"

namespace lockstep::sim::runtime {
namespace {

using control::StreamPolicy;

// A real device's queues are finite too: past them, the host waits for room.
constexpr size_t kMostPending = 4096;

}  // namespace

Scheduler::Scheduler(const control::Settings& settings, std::function<void(Operation&)> perform)
    : policy_(settings.stream_policy),
      stalled_stream_(settings.stalled_stream),
      random_(scramble(settings.schedule_seed)),
      perform_(std::move(perform)) {}

TrackId Scheduler::acquire_track(const VectorClock& after) {
  for (TrackId track = 0; track < tracks_.size(); ++track) {
    const Epoch last = {track, queued_[track]};
    if (!tracks_[track].in_use && (after.covers(last) || known_.covers(last))) {
      tracks_[track].in_use = true;
      return track;
    }
  }
  tracks_.emplace_back();
  return tracks_.size() - 1;
}

Operation& Scheduler::enqueue(TrackId track, VectorClock& position, Operation operation) {
  position.join(known_);
  assert(position[track] == queued_[track]);
  operation.after = position;
  operation.epoch = {track, queued_[track] + 1};
  position.join(operation.epoch);
  queued_.join(operation.epoch);
  ++pending_count_;
  return tracks_[track].pending.emplace_back(std::move(operation));
}

uint64_t Scheduler::draw(uint64_t bound) { return scramble(random_++) % bound; }

bool Scheduler::is_ready(TrackId track) const {
  const auto& pending = tracks_[track].pending;
  return !pending.empty() && done_.covers(pending.front().after);
}

bool Scheduler::is_stalled(TrackId track) const {
  return tracks_[track].pending.front().origin.stream == stalled_stream_;
}

bool Scheduler::may_run_early(TrackId track) const {
  if (policy_ == StreamPolicy::kLazy || is_stalled(track)) return false;
  // A host function runs on the caller's thread, and may wait for what the caller does next.
  return !std::holds_alternative<HostWork>(tracks_[track].pending.front().work);
}

template <typename Predicate>
bool Scheduler::run_one_of(Predicate eligible) {
  candidates_.clear();
  for (TrackId track = 0; track < tracks_.size(); ++track) {
    if (is_ready(track) && eligible(track)) candidates_.push_back(track);
  }
  if (candidates_.empty()) return false;
  auto& pending = tracks_[candidates_[draw(candidates_.size())]].pending;
  Operation operation = std::move(pending.front());
  pending.pop_front();
  --pending_count_;
  done_.join(operation.epoch);
  perform_(operation);
  return true;
}

void Scheduler::step_towards(const VectorClock& target) {
  const auto needed = [&](TrackId track) { return done_[track] < target[track]; };
  const auto early = [&](TrackId track) { return may_run_early(track); };
  if (draw(4) == 0 && run_one_of(early)) return;
  if (run_one_of([&](TrackId track) { return needed(track) && !is_stalled(track); })) return;
  if (run_one_of(early)) return;
  [[maybe_unused]] const bool ran = run_one_of(needed);
  assert(ran);  // An operation waits only for earlier ones, and a clock holds those too.
}

void Scheduler::run_ahead() {
  uint64_t budget = pending_count_;
  if (policy_ != StreamPolicy::kEager) budget = draw(8) == 0 ? 1 + draw(8) : 0;
  while (budget > 0 && run_one_of([&](TrackId track) { return may_run_early(track); })) --budget;
  while (pending_count_ > kMostPending) step_towards(queued_);
}

void Scheduler::run_until(const VectorClock& target) {
  while (!done_.covers(target)) step_towards(target);
}

void Scheduler::wait(const VectorClock& target) {
  // Learning first lets the race checker skip what can no longer race with anything.
  known_.join(target);
  run_until(target);
}

bool Scheduler::poll(const VectorClock& target) {
  const bool finish = policy_ == StreamPolicy::kSeeded && !stalled_stream_ && draw(8) == 0;
  if (finish || done_.covers(target)) {
    wait(target);
    return true;
  }
  step_towards(target);
  return false;
}

bool Scheduler::precedes_the_rest(Epoch epoch) const {
  return known_.covers(epoch) && std::ranges::all_of(tracks_, [&](const Track& track) {
           return track.pending.empty() || track.pending.front().after.covers(epoch);
         });
}

}  // namespace lockstep::sim::runtime
