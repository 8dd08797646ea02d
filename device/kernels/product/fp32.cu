// The product as chains of fp32 fused multiply-adds. The number of live rows decides which of two
// kernels does the work, and the other's blocks leave at once.
#include <algorithm>

#include "device/kernels/cuda_error.h"
#include "device/kernels/math.cuh"
#include "device/kernels/packed_matrix.cuh"
#include "device/kernels/product/plan.h"
#include "device/kernels/product/rows.cuh"

namespace lockstep::device::product {
namespace {

constexpr int kChunk = 64;
constexpr int kChunkRuns = kChunk / kRun;

__device__ void store_total(const ProductParams& p, int64_t row, int column, float total) {
  float* output = p.output + row * p.output_stride + column;
  *output = p.accumulate ? *output + total : total;
}

// ---- Few rows: bound by reading the weights. A lane has a column, and a warp has a chunk. ----

constexpr int kFewRows = 8;
constexpr int kFewRowWarps = 8;
using RowSums = float[kFewRows][kWarpSize];

// Keeps one chunk of a column's weights in registers, and chains it with each row in turn.
template <ElementType kElement, typename Input>
__device__ void chain_chunk(const ProductParams& p, const Input* input, int first_row, int rows,
                            int column, int chunk, RowSums& sums) {
  const int runs = p.weights.inputs / kRun - chunk * kChunkRuns;
  const uint16_t* source = matrix_run(p.weights, p.first_column + column, chunk * kChunkRuns);
  Vector<uint32_t, kRun / 2> packed[kChunkRuns] = {};
#pragma unroll
  for (int run = 0; run < kChunkRuns; ++run, source += int64_t{p.weights.outputs} * kRun) {
    if (run < runs) packed[run] = load_pairs<kRun>(source);
  }
  Floats<kRun> weights[kChunkRuns];
#pragma unroll
  for (int run = 0; run < kChunkRuns; ++run) weights[run] = widen(kElement, packed[run]);

  input += chunk * kChunk;
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    const Input* terms = input + live_row(p, first_row + row) * p.weights.inputs;
    float sum = 0.0F;
#pragma unroll
    for (int run = 0; run < kChunkRuns; ++run) {
      if (run >= runs) break;
      sum = chain_run(load_wide<kRun>(kElement, terms + run * kRun), weights[run], sum);
    }
    sums[row][lane_index()] = sum;
  }
}

template <ElementType kElement, typename Input>
__global__ void __launch_bounds__(kFewRowWarps* kWarpSize, 2)
    few_row_product(const ProductParams p, const Input* __restrict__ input) {
  __shared__ RowSums chunk_sums[kFewRowWarps];
  __shared__ RowSums totals;
  const int lane = lane_index();
  const int column = blockIdx.x * kWarpSize + lane;
  const int first_row = blockIdx.y * kFewRows;
  const int live = live_count(p);
  if (live > kMostFewRows || first_row >= live) return;
  const int rows = column < p.columns ? min(kFewRows, live - first_row) : 0;
  const int chunks = (p.weights.inputs + kChunk - 1) / kChunk;

  for (int first_chunk = 0; first_chunk < chunks; first_chunk += warp_count()) {
    const int busy_warps = min(warp_count(), chunks - first_chunk);
    if (warp_index() < busy_warps && rows > 0) {
      chain_chunk<kElement>(p, input, first_row, rows, column, first_chunk + warp_index(),
                            chunk_sums[warp_index()]);
    }
    __syncthreads();
#pragma unroll 1
    for (int row = warp_index(); row < rows; row += warp_count()) {
      float total = first_chunk == 0 ? 0.0F : totals[row][lane];
#pragma unroll 1
      for (int warp = 0; warp < busy_warps; ++warp) total += chunk_sums[warp][row][lane];
      totals[row][lane] = total;
      if (first_chunk + busy_warps == chunks) {
        store_total(p, live_row(p, first_row + row), column, total);
      }
    }
    __syncthreads();
  }
}

// ---- Many rows: bound by arithmetic. A block has a square tile, and a thread a patch of it. ----

constexpr int kTile = 64;
constexpr int kPatch = 4;
constexpr int kPatchesAcross = kTile / kPatch;
constexpr int kTileThreads = kPatchesAcross * kPatchesAcross;

struct alignas(16) StagedChunk {
  float inputs[kTile][kChunk + 4];  // The padding puts a warp's two patches in different banks.
  float weights[kChunk][kTile];
};

constexpr int kStagePasses = kTile * kChunkRuns / kTileThreads;

// The rows that this thread stages. Rows and columns past the edge repeat the last one, and their
// results are never stored.
__device__ Vector<int32_t, kStagePasses> staged_rows(const ProductParams& p, int live) {
  Vector<int32_t, kStagePasses> rows;
#pragma unroll
  for (int pass = 0; pass < kStagePasses; ++pass) {
    const int index = blockIdx.x * kTile + (pass * kTileThreads + threadIdx.x) / kChunkRuns;
    rows.at[pass] = live_row(p, min(index, live - 1));
  }
  return rows;
}

template <ElementType kElement, typename Input>
__device__ void stage_chunk(const ProductParams& p, const Input* input,
                            const Vector<int32_t, kStagePasses>& rows, int first_run, int runs,
                            StagedChunk& staged) {
#pragma unroll
  for (int pass = 0; pass < kStagePasses; ++pass) {
    const unsigned piece = pass * kTileThreads + threadIdx.x;
    if (const int run = piece % kChunkRuns; run < runs) {
      const Input* source =
          input + int64_t{rows.at[pass]} * p.weights.inputs + (first_run + run) * kRun;
      store_vector(&staged.inputs[piece / kChunkRuns][run * kRun],
                   load_wide<kRun>(kElement, source));
    }
    if (const int run = piece / kTile; run < runs) {
      const int column = min(blockIdx.y * kTile + piece % kTile, p.columns - 1U);
      const Floats<kRun> weights = load_wide<kRun>(
          kElement, matrix_run(p.weights, p.first_column + column, first_run + run));
#pragma unroll
      for (int i = 0; i < kRun; ++i) staged.weights[run * kRun + i][piece % kTile] = weights.at[i];
    }
  }
}

__device__ void add_chunk(const StagedChunk& staged, int runs, int patch_row, int patch_column,
                          float (&totals)[kPatch][kPatch]) {
  float sums[kPatch][kPatch] = {};
#pragma unroll 1
  for (int first = 0; first < runs * kRun; first += kRun) {
    Floats<kRun> inputs[kPatch];
#pragma unroll
    for (int r = 0; r < kPatch; ++r)
      inputs[r] = load_vector<kRun>(&staged.inputs[patch_row + r][first]);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      const auto weights = load_vector<kPatch>(&staged.weights[first + k][patch_column]);
#pragma unroll
      for (int r = 0; r < kPatch; ++r) {
#pragma unroll
        for (int c = 0; c < kPatch; ++c)
          sums[r][c] = fmaf(inputs[r].at[k], weights.at[c], sums[r][c]);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < kPatch; ++r) {
#pragma unroll
    for (int c = 0; c < kPatch; ++c) totals[r][c] += sums[r][c];
  }
}

template <ElementType kElement, typename Input>
__global__ void __launch_bounds__(kTileThreads)
    tiled_product(const ProductParams p, const Input* __restrict__ input) {
  __shared__ StagedChunk staged;
  const int live = live_count(p);
  if (live <= kMostFewRows || static_cast<int>(blockIdx.x) * kTile >= live) return;
  const auto rows = staged_rows(p, live);
  const int patch_row = threadIdx.x / kPatchesAcross * kPatch;
  const int patch_column = threadIdx.x % kPatchesAcross * kPatch;
  const int row = blockIdx.x * kTile + patch_row;
  const int column = blockIdx.y * kTile + patch_column;
  const int all_runs = p.weights.inputs / kRun;

  float totals[kPatch][kPatch] = {};
  for (int first_run = 0; first_run < all_runs; first_run += kChunkRuns) {
    const int runs = min(kChunkRuns, all_runs - first_run);
    stage_chunk<kElement>(p, input, rows, first_run, runs, staged);
    __syncthreads();
    if (row < live && column < p.columns) add_chunk(staged, runs, patch_row, patch_column, totals);
    __syncthreads();
  }
#pragma unroll
  for (int r = 0; r < kPatch; ++r) {
    if (row + r >= live) break;
    const int64_t output_row = live_row(p, row + r);
#pragma unroll
    for (int c = 0; c < kPatch; ++c) {
      if (column + c < p.columns) store_total(p, output_row, column + c, totals[r][c]);
    }
  }
}

template <ElementType kElement, typename Input>
void launch_typed(const ProductParams& p, const Input* input, cudaStream_t stream) {
  if (p.rows <= kMostFewRows || p.live_list != nullptr) {
    const dim3 grid(divide_up(p.columns, kWarpSize),
                    divide_up(std::min(p.rows, kMostFewRows), kFewRows));
    const int warps = std::min(kFewRowWarps, divide_up(p.weights.inputs, kChunk));
    few_row_product<kElement><<<grid, warps * kWarpSize, 0, stream>>>(p, input);
    check(cudaGetLastError(), "launching the matrix product");
  }
  if (p.rows > kMostFewRows) {
    const dim3 grid(divide_up(p.rows, kTile), divide_up(p.columns, kTile));
    tiled_product<kElement><<<grid, kTileThreads, 0, stream>>>(p, input);
    check(cudaGetLastError(), "launching the matrix product");
  }
}

template <typename Input>
void launch_for_input(const ProductParams& p, const Input* input, cudaStream_t stream) {
  if (p.weights.element == ElementType::kFp16) {
    launch_typed<ElementType::kFp16>(p, input, stream);
  } else {
    launch_typed<ElementType::kBf16>(p, input, stream);
  }
}

}  // namespace

void launch_fp32(const ProductParams& params, cudaStream_t stream) {
  if (params.input != nullptr) {
    launch_for_input(params, params.input, stream);
  } else {
    launch_for_input(params, params.element_input, stream);
  }
}

}  // namespace lockstep::device::product
