// wasteful planted|corrected: kernels that each waste in one way, or with that mended.
#include <cuda_runtime.h>

#include <string_view>

namespace {

constexpr int kBlocks = 4;
constexpr int kThreads = 64;
constexpr int kTile = 32;

__device__ float element(const float* in, int index, int stride) {
  return in[index * stride];  // uncoalesced
}

__global__ void gather(const float* in, float* out, int stride) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  out[index] = element(in, index, stride);
}

// One warp.
__global__ void transpose(const float* in, float* out, int pitch) {
  __shared__ float tile[kTile * (kTile + 1)];
  for (int row = 0; row < kTile; ++row)
    tile[row * pitch + threadIdx.x] = in[row * kTile + threadIdx.x];
  __syncthreads();
  for (int row = 0; row < kTile; ++row) {
    const float value = tile[threadIdx.x * pitch + row];  // bank-conflict
    out[row * kTile + threadIdx.x] = value;
  }
}

// One warp. A lane takes one step more than the last, or all take 16.
__global__ void iterate(const float* in, float* out, int first_steps, int more_steps) {
  float value = in[threadIdx.x];
  int steps = first_steps + more_steps * threadIdx.x;
  // clang-format off
#pragma unroll 1
  do value = value * value + 0.25F; while (--steps != 0);  // idle-lanes
  // clang-format on
  out[threadIdx.x] = value;
}

// One lane does all the work, in a loop that also looks like a wait.
__global__ void tally(int* bins, int count) {
  if (threadIdx.x != 0) return;
#pragma unroll 1
  for (int i = 0; i < count; ++i) atomicAdd(bins + i % 8, 1);
}

__constant__ float table[kTile * kTile];

__global__ void look_up(float* out) { out[threadIdx.x] = table[threadIdx.x * kTile]; }

// More values are alive than 32 registers hold.
template <int kValues>
__global__ void __launch_bounds__(1024, 2) hoard(const float* in, float* out, int rounds) {
  float values[kValues];
#pragma unroll
  for (int i = 0; i < kValues; ++i) values[i] = in[i * kTile + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) values[i] += values[(i + 1) % kValues];
  }
#pragma unroll
  for (int i = 0; i < kValues; ++i) out[i * kTile + threadIdx.x] = values[i];
}

}  // namespace

int main(int argc, char** argv) {
  const bool planted = argc == 2 && std::string_view(argv[1]) == "planted";
  constexpr size_t kBytes = sizeof(float) * kBlocks * kThreads * kTile;
  float* in = nullptr;
  float* out = nullptr;
  cudaMalloc(&in, kBytes);
  cudaMalloc(&out, kBytes);
  cudaMemset(in, 0, kBytes);
  gather<<<kBlocks, kThreads>>>(in, out, planted ? kTile : 1);
  transpose<<<1, kTile>>>(in, out, planted ? kTile : kTile + 1);
  iterate<<<1, kTile>>>(in, out, planted ? 1 : 16, planted ? 1 : 0);
  (planted ? hoard<48> : hoard<4>)<<<1, kTile>>>(in, out, 2);
  look_up<<<1, kTile>>>(out);
  if (planted) tally<<<1, kTile>>>(reinterpret_cast<int*>(in), 100);
  cudaFree(in);
  return cudaFree(out) == cudaSuccess ? 0 : 1;
}
