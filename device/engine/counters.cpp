#include "device/engine/counters.h"

namespace lockstep::device {

std::map<std::string, uint64_t> name_counters(const EngineCounters& engine,
                                              const CacheCounters& cache,
                                              const RuntimeStatistics& runtime) {
  const std::pair<const char*, uint64_t> counts[] = {
      {"prefix_hit", engine.prefix_hits},
      {"prefix_hit_token", engine.prefix_hit_tokens},
      {"fork", engine.forks},
      {"chunked_prompt", engine.chunked_prompts},
      {"wait_for_lane", engine.waits_for_lane},
      {"wait_for_pages", engine.waits_for_pages},
      {"preemption_by_pressure", engine.pressure_preemptions},
      {"recompute", engine.recomputes},
      {"host_pool_full", engine.host_pool_full},
      {"restore_beside_decode", engine.overlapped_restores},
      {"cancel_before_write", engine.cancels_before_write},
      {"compaction", engine.compactions},
      {"parameter_change", engine.updates},
      {"penalties_after_preemption", engine.penalties_after_preemption},
      {"accepted_draft", engine.accepted_drafts},
      {"rejected_draft", engine.rejected_drafts},
      {"ngram_draft", engine.ngram_drafts},
      {"draft_without_a_page", engine.drafts_without_pages},
      {"page_rolled_back", engine.pages_rolled_back},

      {"eviction", cache.evictions},
      {"copy_on_write", cache.copies_on_write},
      {"copy_on_write_under_window", cache.copies_past_window},
      {"page_recycled", cache.recycled_pages},
      {"offload", cache.offloads},
      {"restore", cache.restores},
      {"page_reused_after_offload", cache.waits_for_offload},

      {"logits_path", runtime.logits_steps},
      {"argmax_path", runtime.argmax_steps},
      {"top_k_path", runtime.top_k_steps},
      {"penalties", runtime.penalty_steps},
      {"logprobs", runtime.logprob_steps},
      {"path_switch", runtime.path_switches},
      {"graph_capture", runtime.graph_captures},
      {"graph_replay", runtime.graph_replays},
      {"graph_switch", runtime.graph_switches},
      {"partial_bucket", runtime.partial_buckets},
      {"drafts_in_partial_bucket", runtime.drafts_in_partial_buckets},
      {"batch_reset", runtime.resets},
      {"remap", runtime.remaps},
      {"remap_under_graph", runtime.remaps_under_graph},
      {"departure_without_reset", runtime.departures_without_reset},
      {"token_fed_on_device", runtime.fed_tokens},
      {"penalties_rebuilt", runtime.penalty_rebuilds},
      {"penalties_remapped", runtime.penalty_moves},
      {"step_ahead", runtime.steps_ahead},
      {"drafts_under_graph", runtime.drafts_under_graph},
      {"drafts_with_penalties", runtime.drafts_with_penalties},
      {"warm_up", runtime.warm_ups},
      {"prompt_row", runtime.prompt_rows},
  };
  return {std::begin(counts), std::end(counts)};
}

}  // namespace lockstep::device
