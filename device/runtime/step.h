// What a caller hands to the decode runtime, and what it gets back.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "model/sampling.h"

namespace lockstep::device {

using RequestId = uint64_t;

inline constexpr int32_t kIdlePosition = -1;

// In place of a token, with feedback: whatever the device sampled for this request in the previous
// step. The host need not have read it.
inline constexpr int32_t kFedToken = -1;

// Entry i of a row is the page of positions i * page_size onwards. Unused entries may hold junk.
struct PageTable {
  int32_t width = 0;
  std::vector<int32_t> entries;  // [rows, width]

  bool operator==(const PageTable&) const = default;
};

// A request's tokens, up to and including that of its lane's position. Empty means not given.
struct History {
  std::span<const int32_t> tokens;
  int32_t prompt_length = 0;
};

// All of an idle lane is ignored.
struct StepInput {
  std::vector<RequestId> requests;  // [lanes]
  std::vector<int32_t> tokens;      // [lanes]
  std::vector<int32_t> positions;   // [lanes]
  PageTable table;                  // One row for each lane.
  // One for each lane, or one for all. With none, the logits go back to the host.
  std::vector<model::SamplingParams> sampling;
  // Needed to admit a request, to change a seed, to turn penalties on, and after a failed step.
  bool reset = false;
  // For each lane, its lane in the previous step. Empty means that nothing moved.
  std::vector<int32_t> remap;
  // [lanes] or empty. A reset rebuilds a penalised lane's counts from its history. A request that
  // had penalties in the previous step, and is one position further, may do without.
  std::vector<History> histories;
  // [lanes] or empty: guesses at the tokens that follow each lane's. The table must hold their
  // positions. They change how many tokens the step gives, and never which.
  std::vector<std::vector<int32_t>> drafts;
};

// Prompt tokens whose keys and values go into the cache. Rows of one request may see each other.
struct PromptInput {
  std::vector<int32_t> tokens;      // [rows]
  std::vector<int32_t> positions;   // [rows]
  std::vector<int32_t> table_rows;  // [rows]
  PageTable table;                  // At most one row for each lane.
};

enum class Launch : uint8_t { kEager, kGraph };

enum class SamplingPath : uint8_t { kLogits, kArgmax, kTopK };

// Steps with equal signatures run the same launches, and so share a graph.
struct StepSignature {
  int32_t lanes = 0;  // The model runs only the first so many: a bucket that holds every live one.
  int32_t table_width = 0;
  SamplingPath path = SamplingPath::kLogits;
  bool feedback = false;
  bool penalties = false;
  bool logprobs = false;
  int32_t drafts = 0;  // Room for this many in each lane.

  [[nodiscard]] int32_t rows() const { return lanes * (1 + drafts); }
  auto operator<=>(const StepSignature&) const = default;
};

// Row `level * lanes + lane` is that of a lane's token at level 0, and of its drafts after that.
// That counts all lanes, whatever the bucket. The rows of idle lanes and of rejected drafts mean
// nothing.
struct StepResult {
  std::vector<model::Sample> samples;  // [rows]; empty on the logits path and for a prefill.
  // [lanes], if the device sampled in a step with drafts: how many equalled what it had sampled.
  std::vector<int32_t> accepted;
  std::vector<float> logits;  // [rows, vocabulary]; on the logits path, or if observed.
  // If observed: [layers, rows, query_width], as bits of the element type. Prompt rows skip
  // attention in the last layer, so a prefill has one layer fewer.
  std::vector<uint16_t> attention;
};

}  // namespace lockstep::device
