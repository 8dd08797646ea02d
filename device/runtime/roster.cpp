#include "device/runtime/roster.h"

#include <algorithm>

#include "device/runtime/require.h"

namespace lockstep::device {
namespace {

bool is_penalised(const PreparedStep& step, size_t lane) {
  return step.signature.penalties && has_penalties(step.sampling[lane]);
}

// What the device carries from one step to the next is good for the very next position only.
void require_device_state(const PreparedStep& step, size_t lane, const LaneState& state) {
  const bool next_position = !state.awaits_verdict && step.positions[lane] == state.position + 1;
  require(step.tokens[lane] != kFedToken || (state.fed && next_position),
          "the device holds no token for request {} at position {}", step.requests[lane],
          step.positions[lane]);
  const bool rebuilt = step.histories.prompt_lengths[lane] >= 0;
  require(!is_penalised(step, lane) || rebuilt || (state.counted && next_position),
          "the penalties of request {} need a batch reset with its history", step.requests[lane]);
}

}  // namespace

uint64_t StreamKeys::key(RequestId request, int64_t seed) {
  if (seed != model::kNoSeed) return static_cast<uint64_t>(seed);
  const auto known = entropy_.find(request);
  if (known != entropy_.end()) return known->second;
  return entropy_.emplace(request, source_.draw(request)).first->second;
}

Roster Roster::after(const PreparedStep& step, StreamKeys& keys) const {
  Roster next(static_cast<int32_t>(lanes_.size()));
  next.single_seed_ = single_seed_after(step);
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (step.positions[lane] == kIdlePosition) continue;
    LaneState& state = next.lanes_[lane];
    state = move_in(step, lane);
    require_device_state(step, lane, state);
    state.position = step.positions[lane];
    state.awaits_verdict = step.draft_counts[lane] > 0;
    state.fed = step.signature.feedback;
    state.counted = is_penalised(step, lane);
    if (step.signature.path == SamplingPath::kLogits) continue;

    const RequestId request = step.requests[lane];
    const bool owns_seed = next.single_seed_ && next.single_seed_->owner == request;
    const int64_t seed = owns_seed ? next.single_seed_->seed : step.seeds[lane];
    if (state.seed == seed) continue;
    require(step.reset || !state.seed, "changing the seed of request {} needs a batch reset",
            request);
    state.seed = seed;
    state.stream_key = keys.key(request, seed);
  }
  return next;
}

LaneState Roster::move_in(const PreparedStep& step, size_t lane) const {
  const LaneState& source = lanes_[step.remap[lane]];
  if (source.request == step.requests[lane]) return source;
  require(step.reset, "admitting request {} to lane {} needs a batch reset", step.requests[lane],
          lane);
  return {.request = step.requests[lane]};
}

// The seed goes to the first live request, and then stays with it wherever it moves. If that
// request leaves, only a reset hands the seed on.
std::optional<Roster::SingleSeed> Roster::single_seed_after(const PreparedStep& step) const {
  if (step.signature.path == SamplingPath::kLogits) return single_seed_;
  if (!step.single_seed) return std::nullopt;

  const bool same_seed = single_seed_ && single_seed_->seed == *step.single_seed;
  if (same_seed && !step.reset) return single_seed_;
  std::optional<SingleSeed> first_live;
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (step.positions[lane] == kIdlePosition) continue;
    if (same_seed && single_seed_->owner == step.requests[lane]) return single_seed_;
    if (!first_live) first_live = {.seed = *step.single_seed, .owner = step.requests[lane]};
  }
  return first_live;
}

void Roster::accept(std::span<const int32_t> accepted) {
  for (size_t lane = 0; lane < accepted.size(); ++lane) {
    lanes_[lane].position += accepted[lane];
    lanes_[lane].awaits_verdict = false;
  }
}

void Roster::forget(RequestId request) {
  for (LaneState& state : lanes_) {
    if (state.request == request) state.request.reset();
  }
}

void Roster::lose_device_state() {
  for (LaneState& state : lanes_) {
    state.fed = false;
    state.counted = false;
  }
}

int32_t Roster::live_count() const {
  return static_cast<int32_t>(std::ranges::count_if(
      lanes_, [](const LaneState& state) { return state.position != kIdlePosition; }));
}

}  // namespace lockstep::device
