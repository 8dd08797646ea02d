// What a request asks of the sampler, and what it gets back.
#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::model {

inline constexpr int64_t kNoSeed = -1;
inline constexpr int32_t kNoLogprobs = -1;
inline constexpr int32_t kMaxTopLogprobs = 20;

struct SamplingParams {
  float temperature = 1;  // 0 is greedy.
  int32_t top_k = 0;      // 0 keeps every token.
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int64_t seed = kNoSeed;
  int32_t logprobs = kNoLogprobs;  // n >= 0 asks for the sampled token's and the top n.

  bool operator==(const SamplingParams&) const = default;
};

constexpr bool has_penalties(const SamplingParams& params) {
  return params.repetition_penalty != 1 || params.frequency_penalty != 0 ||
         params.presence_penalty != 0;
}

// Throws std::invalid_argument, naming the field that is wrong.
void validate(const SamplingParams& params);

enum class RowStatus : uint8_t {
  kOk,
  kInfinite,  // Some logit is plus infinity; those tokens share the draw.
  kInvalid,   // A NaN, or nothing above minus infinity; the token is 0.
};

struct TokenLogprob {
  int64_t token = 0;
  float logprob = 0;
};

struct Sample {
  int64_t token = 0;
  RowStatus status = RowStatus::kOk;
  float logprob = 0;              // 0 unless logprobs were asked for.
  std::vector<TokenLogprob> top;  // min(logprobs, vocabulary) entries, best first.
};

}  // namespace lockstep::model
