// The model's small layers.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "device/kernels/product.h"
#include "model/config.h"

namespace lockstep::device {

struct EmbeddingParams {
  PackedMatrix embedding;              // [vocabulary, width], packed, so a tied head can share it.
  PackedMatrix position_embedding;     // [learned_positions, width], or no data.
  const int32_t* tokens = nullptr;     // [rows]; not read for an idle row.
  const int32_t* positions = nullptr;  // [rows]; -1 is an idle row, whose output is zeros.
  int32_t rows = 0;
  float* output = nullptr;  // [rows, width]
};

void launch_embedding(const EmbeddingParams& params, cudaStream_t stream);

// The layers below neither read nor write a row whose position is -1. With null positions, all rows
// are live. For the products of mma16, a norm or a gate rounds its results to the element type, and
// takes `element_output` instead of `output`.

// A norm's block holds this many elements of its row at a time.
inline constexpr int32_t kNormSlab = 8192;

struct NormParams {
  const float* input = nullptr;        // [rows, width]
  const int32_t* positions = nullptr;  // [rows]
  const uint16_t* weight = nullptr;    // [width]
  model::ElementType element = model::ElementType::kFp16;
  float epsilon = 0;
  int32_t rows = 0;
  int32_t width = 0;
  float* output = nullptr;  // [rows, width]; not the input.
  uint16_t* element_output = nullptr;
};

void launch_norm(const NormParams& params, cudaStream_t stream);

struct HeadNormParams {
  model::AttentionConfig config;
  const uint16_t* weights = nullptr;  // [2, head_size]: the queries', then the keys'.
  float epsilon = 0;
  int32_t rows = 0;
  bool with_queries = true;    // Without, their columns are not touched.
  float* projected = nullptr;  // [rows, qkv_width]; each query and key head is normalised in place.
  const int32_t* positions = nullptr;  // [rows]
};

void launch_head_norm(const HeadNormParams& params, cudaStream_t stream);

struct GateParams {
  const float* gate_up = nullptr;  // [rows, 2 * width]: the gate, then the up projection.
  int32_t rows = 0;
  int32_t width = 0;
  float* output = nullptr;  // [rows, width]: silu(gate) * up.
  uint16_t* element_output = nullptr;
  model::ElementType element = model::ElementType::kFp16;
  const int32_t* positions = nullptr;  // [rows]
};

void launch_gate(const GateParams& params, cudaStream_t stream);

}  // namespace lockstep::device
