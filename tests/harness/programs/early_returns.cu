// early_returns KERNEL: pairs of kernels that compile to much the same PTX. One returns early, and
// the other skips a barrier.
#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <map>
#include <string>

namespace {

constexpr int kThreads = 128;

__device__ unsigned own_item() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __noinline__ void put(int* out, int value) { out[own_item()] = value; }

__global__ void returns_with_padding(int* out, const int* in, unsigned count) {
  __shared__ int tile[kThreads];
  if (threadIdx.x >= count) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = 0;
    return;
  }
  tile[threadIdx.x] = in[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = tile[count - 1 - threadIdx.x];
}

__global__ void skips_with_padding(int* out, const int* in, unsigned count) {
  __shared__ int tile[kThreads];
  if (count == 0) return;
  int value = 0;
  if (threadIdx.x < count) {  // There is no return; here.
    if (in[0] < 0) return;
    tile[threadIdx.x] = in[own_item()];
    __syncthreads();
    value = tile[count - 1 - threadIdx.x];
  }
  out[own_item()] = value;
}

__global__ void returns_from_a_loop(int* out, const int* in, unsigned count) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x] = in[own_item()];
  for (unsigned half = count * 2 / 3; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x >= half) return put(out, tile[threadIdx.x]);
    tile[threadIdx.x] += tile[threadIdx.x + half];
  }
  out[own_item()] = -tile[0];
}

__global__ void skips_by_a_shorter_loop(int* out, const int* in, unsigned count) {
  int sum = 0;
#pragma unroll 1
  for (unsigned item = threadIdx.x; item < 2 * count; item += kThreads) {
    sum += in[item];
    __syncthreads();
  }
  put(out, sum);
}

__global__ void __cluster_dims__(2, 1, 1)
    returns_when_out_of_tiles(int* out, const int* in, unsigned count) {
  for (unsigned tile = blockIdx.x;; tile += gridDim.x) {
    if (tile >= count / 10) {
      out[2048 + own_item()] = static_cast<int>(tile);
      return;
    }
    const int value = in[tile * kThreads + threadIdx.x];
    cooperative_groups::this_cluster().sync();
    out[tile * kThreads + threadIdx.x] = value;
  }
}

__device__ __forceinline__ void wait_if_needed(unsigned count) {
  if (threadIdx.x >= count) return;
  __syncthreads();
}

__global__ void skips_by_an_inlined_return(int* out, const int* /*in*/, unsigned count) {
  wait_if_needed(count);
  out[own_item()] = 1;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)(int*, const int*, unsigned)> kernels = {
      {"returns_with_padding", returns_with_padding},
      {"skips_with_padding", skips_with_padding},
      {"returns_from_a_loop", returns_from_a_loop},
      {"skips_by_a_shorter_loop", skips_by_a_shorter_loop},
      {"returns_when_out_of_tiles", returns_when_out_of_tiles},
      {"skips_by_an_inlined_return", skips_by_an_inlined_return}};
  constexpr size_t kBytes = 1 << 14;
  int* in = nullptr;
  int* out = nullptr;
  for (int** buffer : {&in, &out}) cudaMalloc(buffer, kBytes);
  cudaMemset(in, 0, kBytes);
  kernels.at(argv[1])<<<4, kThreads>>>(out, in, 96);
  for (int* buffer : {in, out}) cudaFree(buffer);
}
