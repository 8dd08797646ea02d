// The first third of a step: validation and normalisation, on the host alone.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "device/runtime/runtime_config.h"
#include "device/runtime/step.h"
#include "device/runtime/table.h"

namespace lockstep::device {

// One sampler row, as the device gets it. The defaults are the neutral row.
struct RowSampling {
  float inverse_temperature = 1;
  int32_t top_k = 1;
  float top_p = 0;
  float min_p = 0;
  float repetition_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int32_t logprobs = model::kNoLogprobs;

  bool operator==(const RowSampling&) const = default;
};

constexpr bool has_penalties(const RowSampling& row) {
  return row.repetition_penalty != 1 || row.frequency_penalty != 0 || row.presence_penalty != 0;
}

inline constexpr int32_t kNoDraft = -1;

// The histories that penalty counts are rebuilt from.
struct PaddedHistories {
  int32_t width = 0;
  std::vector<int32_t> tokens;          // [lanes, width], padded with -1
  std::vector<int32_t> prompt_lengths;  // [lanes]; -1 where there is nothing to rebuild
};

// It refers to nothing of the caller's, and may be submitted at any later time.
struct PreparedStep {
  StepSignature signature;
  std::vector<RequestId> requests;
  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  NormalisedTable table;
  std::vector<RowSampling> sampling;   // [sampler_rows]; empty on the logits path
  std::vector<int64_t> seeds;          // [lanes]; empty on the logits path
  std::optional<int64_t> single_seed;  // Set when all lanes shared one set of parameters.
  bool reset = false;
  std::vector<int32_t> remap;  // [lanes]
  PaddedHistories histories;
  std::vector<int32_t> draft_counts;  // [lanes]
  std::vector<int32_t> drafts;        // [signature.drafts, signature.lanes], padded with kNoDraft

  // Of each lane's last draft, or else of its token.
  [[nodiscard]] std::vector<int32_t> last_positions() const;
};

// Both throw std::invalid_argument, and then have changed nothing.
PreparedStep prepare_step(const RuntimeConfig& config, const StepInput& input,
                          TableNormaliser& tables);
// Gives the rows' normalised table.
PageTable prepare_prompt(const RuntimeConfig& config, const PromptInput& input);

// A step of this signature in which every lane is idle.
PreparedStep idle_step(const RuntimeConfig& config, const StepSignature& signature);

}  // namespace lockstep::device
