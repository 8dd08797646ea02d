// The small kernels that keep each lane's state on the device.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace lockstep::device {

// Stands, among uploaded tokens, for the one that the device last sampled in `lane`.
constexpr int32_t token_fed_from(int32_t lane) { return -1 - lane; }

struct FeedbackParams {
  int32_t lanes = 0;
  int32_t* tokens = nullptr;     // [lanes]
  int32_t* positions = nullptr;  // [lanes]
  // [lanes]. A second copy of the sampled tokens, which uploads and idle steps leave alone.
  int32_t* fed_tokens = nullptr;
};

// Gives each live lane its sampled token, and its next position.
void launch_feedback(const FeedbackParams& params, const int32_t* sampled, cudaStream_t stream);

// Replaces each token_fed_from() by its token.
void launch_resolve_tokens(const FeedbackParams& params, cudaStream_t stream);

struct CountParams {
  const int32_t* histories = nullptr;       // [lanes, width], padded with -1
  const int32_t* prompt_lengths = nullptr;  // [lanes]
  int32_t lanes = 0;
  int32_t width = 0;
  int32_t vocabulary = 0;
  uint32_t* counts = nullptr;  // [lanes, vocabulary], as the sampler reads them
};

// Adds the histories to the counts.
void launch_count_histories(const CountParams& params, cudaStream_t stream);

}  // namespace lockstep::device
