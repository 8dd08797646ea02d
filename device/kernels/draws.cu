#include "device/kernels/cuda_error.h"
#include "device/kernels/launch.h"
#include "device/kernels/sampler.h"

namespace lockstep::device {
namespace {

// Philox4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
__device__ uint64_t philox(uint64_t seed, uint32_t position) {
  uint2 key = {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
  uint4 counter = {position, 0, 0, 0};
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter.x;
    const uint64_t second = uint64_t{0xCD9E8D57} * counter.z;
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter.y ^ key.x, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter.w ^ key.y, static_cast<uint32_t>(first)};
    key = {key.x + 0x9E3779B9, key.y + 0xBB67AE85};
  }
  return uint64_t{counter.y} << 32 | counter.x;
}

__global__ void make_draws(const DrawParams p) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= p.rows) return;
  const int position = p.positions[row];
  p.draws[row] = position < 0 ? 0 : philox(p.seeds[row], position);
}

}  // namespace

void launch_draws(const DrawParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  make_draws<<<divide_up(params.rows, kWarpSize), kWarpSize, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the draws");
}

}  // namespace lockstep::device
