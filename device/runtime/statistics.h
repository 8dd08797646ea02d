#pragma once

#include <cstdint>

namespace lockstep::device {

// What a runtime has done so far. A warm-up counts only as a warm-up, and for its capture.
struct RuntimeStatistics {
  uint64_t logits_steps = 0;
  uint64_t argmax_steps = 0;
  uint64_t top_k_steps = 0;
  uint64_t penalty_steps = 0;
  uint64_t logprob_steps = 0;
  uint64_t path_switches = 0;
  uint64_t graph_captures = 0;
  uint64_t graph_replays = 0;
  uint64_t graph_switches = 0;
  uint64_t partial_buckets = 0;  // Steps that ran fewer than all lanes.
  uint64_t drafts_in_partial_buckets = 0;
  uint64_t resets = 0;
  uint64_t remaps = 0;
  uint64_t remaps_under_graph = 0;
  uint64_t departures_without_reset = 0;
  uint64_t fed_tokens = 0;
  uint64_t row_uploads = 0;  // Of tokens and positions.
  uint64_t table_uploads = 0;
  uint64_t sampling_uploads = 0;
  uint64_t penalty_rebuilds = 0;    // Lanes.
  uint64_t penalty_moves = 0;       // Lanes.
  uint64_t steps_ahead = 0;         // Submitted while an earlier one was unread.
  uint64_t drafts_under_graph = 0;  // Steps, like the next.
  uint64_t drafts_with_penalties = 0;
  uint64_t warm_ups = 0;
  uint64_t prefills = 0;
  uint64_t prompt_rows = 0;
};

}  // namespace lockstep::device
