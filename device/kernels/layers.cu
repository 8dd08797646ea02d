#include "device/kernels/activations.cuh"
#include "device/kernels/cuda_error.h"
#include "device/kernels/layers.h"
#include "device/kernels/math.cuh"
#include "device/kernels/packed_matrix.cuh"

namespace lockstep::device {
namespace {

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

__global__ void apply_gate(const GateParams p) {
  const int column = (blockIdx.y * blockDim.x + threadIdx.x) * kQuad;
  const int64_t row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= p.rows || column >= p.width || is_idle(p, row)) return;

  const float* input = p.gate_up + row * 2 * p.width + column;
  const Floats<kQuad> gate = load_vector<kQuad>(input);
  Floats<kQuad> up = load_vector<kQuad>(input + p.width);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const float x = gate.at[i];
    up.at[i] *= x / (1.0F + contract_exp2(-x * kLog2E));
  }
  store_activations(p, row * p.width + column, up);
}

}  // namespace

void launch_embedding(const EmbeddingParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require_width(params.embedding.inputs);
  const RowGrid shape = row_grid(params.rows, params.embedding.inputs / kRun);
  gather_embeddings<<<shape.grid, shape.block, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the embedding");
}

void launch_gate(const GateParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require_width(params.width);
  require_one_output(params);
  const RowGrid shape = row_grid(params.rows, params.width / kQuad);
  apply_gate<<<shape.grid, shape.block, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the gate");
}

}  // namespace lockstep::device
