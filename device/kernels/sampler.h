// Turns rows of logits into tokens.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "model/sampling.h"

namespace lockstep::device {

struct DrawParams {
  const uint64_t* seeds = nullptr;     // [rows]; not read for an idle row.
  const int32_t* positions = nullptr;  // [rows]; -1 is an idle row, whose draw is 0.
  int32_t rows = 0;
  uint64_t* draws = nullptr;  // [rows]
};

void launch_draws(const DrawParams& params, cudaStream_t stream);

// Each is [rows]. A greedy row has top_k 1 and an inverse temperature of 1.
struct SamplerFilters {
  const float* inverse_temperature = nullptr;
  const int32_t* top_k = nullptr;  // 0 keeps every token.
  const float* top_p = nullptr;
  const float* min_p = nullptr;
  const uint64_t* draws = nullptr;
};

// A token's count holds this bit if it is in the prompt, plus the times it is in the output.
inline constexpr uint32_t kInPrompt = 1U << 31;

struct SamplerPenalties {
  uint32_t* counts = nullptr;         // [rows, vocabulary]; null turns penalties off.
  const float* repetition = nullptr;  // [rows], like the next two.
  const float* frequency = nullptr;
  const float* presence = nullptr;
  bool count_sampled = false;  // Adds each live row's token to its counts.
};

// Every entry is written. What a row did not ask for, or the vocabulary cannot fill, is zero.
struct SamplerLogprobs {
  const int32_t* wanted = nullptr;  // [rows], as SamplingParams::logprobs; null turns logprobs off.
  float* sampled = nullptr;         // [rows]
  int32_t* top_tokens = nullptr;    // [rows, kMaxTopLogprobs]
  float* top_logprobs = nullptr;    // [rows, kMaxTopLogprobs]
};

struct SamplerParams {
  const float* logits = nullptr;  // [rows, vocabulary]
  // [rows], or null if all are live. Nothing else of a row at -1 is read, and its results are
  // zeros.
  const int32_t* positions = nullptr;
  int32_t rows = 0;
  int32_t vocabulary = 0;
  SamplerFilters filters;  // Left null, every row is greedy: the argmax path.
  SamplerPenalties penalties;
  SamplerLogprobs logprobs;
  int32_t* tokens = nullptr;             // [rows]
  model::RowStatus* statuses = nullptr;  // [rows]
  void* workspace = nullptr;             // sampler_workspace_bytes(); it may hold anything.
};

// What one block summarises. The top-p of a longer row is spread over its blocks.
inline constexpr int32_t kSliceTokens = 4096;

size_t sampler_workspace_bytes(int32_t rows, int32_t vocabulary);

void launch_sampler(const SamplerParams& params, cudaStream_t stream);

}  // namespace lockstep::device
