#include <algorithm>

#include "device/kernels/cuda_error.h"
#include "device/kernels/layers.h"
#include "device/kernels/math.cuh"
#include "device/kernels/packed_matrix.cuh"

namespace lockstep::device {
namespace {

constexpr int kQuad = 4;

__global__ void gather_embeddings(const EmbeddingParams p) {
  const int run = blockIdx.y * blockDim.x + threadIdx.x;
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const int width = p.embedding.inputs;
  if (row >= p.rows || run * kRun >= width) return;

  Floats<kRun> x = {};
  if (const int position = p.positions[row]; position >= 0) {
    x = load_wide<kRun>(p.embedding.element, matrix_run(p.embedding, p.tokens[row], run));
    if (p.position_embedding.data != nullptr) {
      const Floats<kRun> learned =
          load_wide<kRun>(p.embedding.element, matrix_run(p.position_embedding, position, run));
#pragma unroll
      for (int i = 0; i < kRun; ++i) x.at[i] += learned.at[i];
    }
  }
  store_vector(p.output + int64_t{row} * width + run * kRun, x);
}

// A warp has a row, and each lane one of the contract's 32 partial sums.
__global__ void normalise_rows(const NormParams p) {
  const int row = blockIdx.x * warp_count() + warp_index();
  if (row >= p.rows) return;
  const int first = lane_index() * kQuad;
  constexpr int kStep = kWarpSize * kQuad;
  float* output = p.output + int64_t{row} * p.width;
  const int source_row = p.source_rows == nullptr ? row : p.source_rows[row];
  if (source_row < 0) {
    for (int i = first; i < p.width; i += kStep) store_vector(output + i, Floats<kQuad>{});
    return;
  }

  const float* input = p.input + int64_t{source_row} * p.width;
  float sum = 0.0F;
  for (int i = first; i < p.width; i += kStep) {
    for (const float x : load_vector<kQuad>(input + i).at) sum = fmaf(x, x, sum);
  }
  const float mean = warp_pairwise_sum(sum) / static_cast<float>(p.width);
  const float scale = 1.0F / sqrtf(mean + p.epsilon);
#pragma unroll 1
  for (int i = first; i < p.width; i += kStep) {
    Floats<kQuad> x = load_vector<kQuad>(input + i);
    const Floats<kQuad> weight = load_wide<kQuad>(p.element, p.weight + i);
#pragma unroll
    for (int j = 0; j < kQuad; ++j) x.at[j] = (x.at[j] * scale) * weight.at[j];
    store_vector(output + i, x);
  }
}

__global__ void apply_gate(const GateParams p) {
  const int column = (blockIdx.y * blockDim.x + threadIdx.x) * kQuad;
  const int64_t row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= p.rows || column >= p.width) return;

  const float* input = p.gate_up + row * 2 * p.width + column;
  const Floats<kQuad> gate = load_vector<kQuad>(input);
  Floats<kQuad> up = load_vector<kQuad>(input + p.width);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const float x = gate.at[i];
    up.at[i] *= x / (1.0F + contract_exp2(-x * kLog2E));
  }
  store_vector(p.output + row * p.width + column, up);
}

void require_width(int32_t width) {
  require(width > 0 && width % kRun == 0, "a layer's width must be a multiple of 8");
}

}  // namespace

void launch_embedding(const EmbeddingParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require_width(params.embedding.inputs);
  const RowGrid shape = row_grid(params.rows, params.embedding.inputs / kRun);
  gather_embeddings<<<shape.grid, shape.block, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the embedding");
}

void launch_norm(const NormParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require_width(params.width);
  const int warps = std::min(params.rows, 4);
  normalise_rows<<<divide_up(params.rows, warps), warps * kWarpSize, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the norm");
}

void launch_gate(const GateParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require_width(params.width);
  const RowGrid shape = row_grid(params.rows, params.width / kQuad);
  apply_gate<<<shape.grid, shape.block, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the gate");
}

}  // namespace lockstep::device
