// The situations that the runner itself counts. The engine counts its own.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lockstep::runner {

enum class Situation : uint8_t {
  kScenario,
  kLongScenario,
  kObserverOff,
  kAllLanesBusy,
  kShardedVocabulary,
  kScenarioPastSplit,
  kScenarioPastWrap,
  kInjectedFault,
  kSplitHistory,
  kLongestContext,
  kMicroBatches,
  kHeadGroupBlocks,
  kSingleHeadBlocks,
  kPagePastSignBit,
  kPagePastWrap,
  kLinearCache,
  kBeams,
  kIdleRow,
  kWindowWithSinks,
  kPositionShift,
  kAmpereTensorCores,
  kHopperTensorCores,
  kFullVocabulary,
  kOneTokenVocabulary,
  kTieAtTopK,
  kTieAtTopP,
  kMinPCut,
  kTopKPastVocabulary,
  kPenaltyChangedBest,
  kLeastDraw,
  kGreatestDraw,
  kInfiniteLogit,
  kInvalidRow,
  kPitchedTransfer,
  kPageableTransfer,
  kCount,
};

inline constexpr std::array<std::string_view, static_cast<size_t>(Situation::kCount)>
    kSituationNames = {
        "scenario",
        "scenario_of_20_operations",
        "observer_off",
        "32_busy_lanes",
        "sharded_vocabulary",
        "scenario_past_512_positions",
        "scenario_page_past_2^32",
        "injected_fault",
        "split_history",
        "context_of_131072",
        "micro_batches",
        "head_group_blocks",
        "single_head_blocks",
        "page_past_2^31",
        "page_past_2^32",
        "linear_cache",
        "beams",
        "idle_row",
        "sinks_outside_window",
        "position_shift",
        "ampere_tensor_cores",
        "hopper_tensor_cores",
        "vocabulary_of_262144",
        "vocabulary_of_1",
        "tie_at_top_k",
        "tie_at_top_p",
        "min_p_cut",
        "top_k_past_vocabulary",
        "penalty_changed_best",
        "least_draw",
        "greatest_draw",
        "infinite_logit",
        "invalid_row",
        "pitched_transfer",
        "pageable_transfer",
};
static_assert(!kSituationNames.back().empty());

}  // namespace lockstep::runner
