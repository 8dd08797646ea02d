#include "device/runtime/step_counter.h"

#include <algorithm>

namespace lockstep::device {

void StepCounter::count(const PreparedStep& step, Launch launch, bool ahead, bool departure) {
  const auto tally = [](uint64_t& counter, bool happened) { counter += happened ? 1 : 0; };
  const StepSignature& signature = step.signature;
  const bool replayed = launch == Launch::kGraph;
  const bool partial = signature.lanes < std::ssize(step.positions);
  bool moved = false;
  for (int32_t lane = 0; lane < signature.lanes; ++lane) moved = moved || step.remap[lane] != lane;

  tally(statistics.logits_steps, signature.path == SamplingPath::kLogits);
  tally(statistics.argmax_steps, signature.path == SamplingPath::kArgmax);
  tally(statistics.top_k_steps, signature.path == SamplingPath::kTopK);
  tally(statistics.penalty_steps, signature.penalties);
  tally(statistics.logprob_steps, signature.logprobs);
  tally(statistics.path_switches, last_path_ && last_path_ != signature.path);
  tally(statistics.graph_replays, replayed);
  tally(statistics.graph_switches, replayed && last_graph_ && last_graph_ != signature);
  tally(statistics.partial_buckets, partial);
  tally(statistics.drafts_in_partial_buckets, partial && signature.drafts > 0);
  tally(statistics.resets, step.reset);
  tally(statistics.remaps, moved);
  tally(statistics.remaps_under_graph, moved && replayed);
  tally(statistics.departures_without_reset, departure && !step.reset);
  tally(statistics.steps_ahead, ahead);
  tally(statistics.drafts_under_graph, signature.drafts > 0 && replayed);
  tally(statistics.drafts_with_penalties, signature.drafts > 0 && signature.penalties);
  statistics.fed_tokens += std::ranges::count(step.tokens, kFedToken);

  last_path_ = signature.path;
  if (replayed) last_graph_ = signature;
}

}  // namespace lockstep::device
