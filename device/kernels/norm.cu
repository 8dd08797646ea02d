// The contract fixes 32 chains, so one warp must add a row's squares. A whole block brings the row
// to it in one round of loads, and then scales the row.
#include <algorithm>

#include "device/kernels/activations.cuh"
#include "device/kernels/cuda_error.h"
#include "device/kernels/layers.h"
#include "device/kernels/math.cuh"

namespace lockstep::device {
namespace {

constexpr int kNormStep = kWarpSize * kQuad;

__device__ float add_squares(const Floats<kQuad>& quad, float sum) {
  for (const float x : quad.at) sum = fmaf(x, x, sum);
  return sum;
}

// Each lane of a warp brings one of the contract's 32 partial sums.
__device__ float scale_of(float partial_sum, int width, float epsilon) {
  const float mean = warp_pairwise_sum(partial_sum) / static_cast<float>(width);
  return 1.0F / sqrtf(mean + epsilon);
}

__device__ Floats<kQuad> scaled(Floats<kQuad> x, float scale, const Floats<kQuad>& weight) {
#pragma unroll
  for (int j = 0; j < kQuad; ++j) x.at[j] = (x.at[j] * scale) * weight.at[j];
  return x;
}

// ---- Rows. A block takes its row a slab at a time, and most rows are one slab. ----

constexpr int kMostThreads = 1024;
constexpr int kThreadQuads = kNormSlab / kMostThreads / kQuad;

extern __shared__ Floats<kQuad> staged_quads[];

// What one thread has of a slab.
struct Share {
  Floats<kQuad> x[kThreadQuads];
  Vector<uint32_t, kQuad / 2> weights[kThreadQuads];
};

// Calls `visit(n, quad)` for this thread's quads of the slab that starts at element `first`.
template <typename Visit>
__device__ void for_each_quad(const NormParams& p, int first, const Visit& visit) {
#pragma unroll
  for (int n = 0; n < kThreadQuads; ++n) {
    const int quad = n * blockDim.x + threadIdx.x;
    if (first + quad * kQuad < p.width) visit(n, quad);
  }
}

__device__ Share load_share(const NormParams& p, int first) {
  const float* input = p.input + int64_t{blockIdx.x} * p.width + first;
  Share share = {};
  for_each_quad(p, first, [&](int n, int quad) {
    share.x[n] = load_vector<kQuad>(input + quad * kQuad);
    share.weights[n] = load_pairs<kQuad>(p.weight + first + quad * kQuad);
  });
  return share;
}

// The whole block calls it, and the first warp's partial sums go on through the slab.
__device__ float add_slab(const NormParams& p, int first, const Share& share, float sum) {
  for_each_quad(p, first, [&](int n, int quad) { staged_quads[quad] = share.x[n]; });
  __syncthreads();
  if (warp_index() != 0) return sum;
  const int quads = min(p.width - first, kNormSlab) / kQuad;
#pragma unroll 4
  for (int quad = lane_index(); quad < quads; quad += kWarpSize) {
    sum = add_squares(load_vector<kQuad>(staged_quads[quad].at), sum);
  }
  return sum;
}

__device__ void store_share(const NormParams& p, int first, const Share& share, float scale) {
  const int64_t start = int64_t{blockIdx.x} * p.width + first;
  for_each_quad(p, first, [&](int n, int quad) {
    store_activations(p, start + quad * kQuad,
                      scaled(share.x[n], scale, widen(p.element, share.weights[n])));
  });
}

__global__ void __launch_bounds__(kMostThreads) normalise_rows(const NormParams p) {
  __shared__ float row_scale;
  if (is_idle(p, blockIdx.x)) return;
  const Share kept = load_share(p, 0);
  float sum = add_slab(p, 0, kept, 0.0F);
#pragma unroll 1
  for (int first = kNormSlab; first < p.width; first += kNormSlab) {
    const Share share = load_share(p, first);
    __syncthreads();  // The first warp has finished with the slab before.
    sum = add_slab(p, first, share, sum);
  }
  if (warp_index() == 0) {
    const float scale = scale_of(sum, p.width, p.epsilon);
    if (lane_index() == 0) row_scale = scale;
  }
  __syncthreads();
  const float scale = row_scale;
  store_share(p, 0, kept, scale);
#pragma unroll 1
  for (int first = kNormSlab; first < p.width; first += kNormSlab) {
    store_share(p, first, load_share(p, first), scale);
  }
}

// ---- Heads, which are so short that a warp has one. The key heads follow the query heads. ----

// Each lane writes only what it has read.
__device__ void normalise(float* x, const uint16_t* weights, const HeadNormParams& p) {
  const int size = p.config.head_size;
  float sum = 0.0F;
#pragma unroll 2
  for (int i = lane_index() * kQuad; i < size; i += kNormStep) {
    sum = add_squares(load_vector<kQuad>(x + i), sum);
  }
  const float scale = scale_of(sum, size, p.epsilon);
#pragma unroll 1
  for (int i = lane_index() * kQuad; i < size; i += kNormStep) {
    const Floats<kQuad> weight = load_wide<kQuad>(p.config.element, weights + i);
    store_vector(x + i, scaled(load_vector<kQuad>(x + i), scale, weight));
  }
}

__global__ void normalise_heads(const HeadNormParams p) {
  const int queries = p.config.query_heads;
  const int size = p.config.head_size;
  const int head = (p.with_queries ? 0 : queries) + blockIdx.y * warp_count() + warp_index();
  if (head >= queries + p.config.kv_heads || is_idle(p, blockIdx.x)) return;
  float* x = p.projected + (int64_t{blockIdx.x} * (queries + 2 * p.config.kv_heads) + head) * size;
  const uint16_t* weights = p.weights + (head < queries ? 0 : size);
  normalise(x, weights, p);
}

}  // namespace

void launch_norm(const NormParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require_width(params.width);
  require_one_output(params);
  const int slab = std::min(params.width, kNormSlab);
  const int threads = divide_up(slab, kThreadQuads * kNormStep) * kWarpSize;
  normalise_rows<<<params.rows, threads, slab * sizeof(float), stream>>>(params);
  check(cudaGetLastError(), "launching the norm");
}

void launch_head_norm(const HeadNormParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require_width(params.config.head_size);
  const int heads = (params.with_queries ? params.config.query_heads : 0) + params.config.kv_heads;
  const int warps = std::min(heads, 4);
  const dim3 grid(params.rows, divide_up(heads, warps));
  normalise_heads<<<grid, warps * kWarpSize, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the norm of heads");
}

}  // namespace lockstep::device
