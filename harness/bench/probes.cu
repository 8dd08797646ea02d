#include "device/kernels/cuda_error.h"
#include "device/kernels/launch.h"
#include "harness/bench/probes.h"

namespace lockstep::bench {
namespace {

constexpr size_t kLinkWords = kLinkBytes / sizeof(uint32_t);

__global__ void __launch_bounds__(1024, 1) read_all(const ReadParams p) {
  constexpr int kLoads = kReaderBytes / sizeof(uint4);
  const auto* vectors = static_cast<const uint4*>(p.data);
  const size_t stretch = size_t{kLoads} * blockDim.x;
  uint32_t folded = 0;
#pragma unroll 1
  for (size_t first = blockIdx.x * stretch + threadIdx.x; first < p.size_bytes / sizeof(uint4);
       first += gridDim.x * stretch) {
    uint4 loaded[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) loaded[i] = __ldcg(vectors + first + i * blockDim.x);
#pragma unroll
    for (const uint4& vector : loaded) folded ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  }
  p.sink[blockIdx.x * blockDim.x + threadIdx.x] = folded;
}

// With an odd increment and a multiplier of 1 modulo 4, the step has full period for a power of
// two.
__global__ void link_chain(const Chain chain) {
  const uint32_t link = blockIdx.x * blockDim.x + threadIdx.x;
  if (link >= chain.count) return;
  chain.links[link * kLinkWords] = (link * 1'664'525 + 1'013'904'223) & (chain.count - 1);
  if (link == 0) *chain.cursor = 0;
}

__global__ void follow_chain(const Chain chain, int32_t loads) {
  uint32_t link = *chain.cursor;
  for (int32_t i = 0; i < loads; ++i) link = __ldcg(chain.links + link * kLinkWords);
  *chain.cursor = link;
}

}  // namespace

void launch_read(const ReadParams& params, cudaStream_t stream) {
  read_all<<<params.blocks, params.threads, 0, stream>>>(params);
  device::check(cudaGetLastError(), "launching the reading probe");
}

void launch_link(const Chain& chain, cudaStream_t stream) {
  constexpr uint32_t kThreads = 256;
  link_chain<<<device::divide_up(chain.count, kThreads), kThreads, 0, stream>>>(chain);
  device::check(cudaGetLastError(), "linking the latency probe's chain");
}

void launch_follow(const Chain& chain, int32_t loads, cudaStream_t stream) {
  follow_chain<<<1, 1, 0, stream>>>(chain, loads);
  device::check(cudaGetLastError(), "launching the latency probe");
}

}  // namespace lockstep::bench
