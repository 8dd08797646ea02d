#include "device/kernels/cuda_error.h"
#include "device/kernels/math.cuh"
#include "device/kernels/tensor_core.cuh"
#include "device/kernels/tensor_core_probe.h"

namespace lockstep::device {
namespace {

// Every row and column is the same, so every lane gets the result.
template <ElementType kElement>
__device__ float take_step(const ProbeStep& step) {
  const auto terms = [&](float value) {
    const auto at = [&](int k) {
      return k >= step.first && k < step.first + step.count ? value : 0.0F;
    };
    const int k = lane_index() % 4 * 2;
    return Terms{round_pair(kElement, {at(k), at(k + 1)}),
                 round_pair(kElement, {at(k + 8), at(k + 9)})};
  };
  const Terms a = terms(step.a);
  float4 sums = {step.c, step.c, step.c, step.c};
  accumulate_step<kElement>(sums, {{a.x, a.x}, {a.y, a.y}}, terms(step.b));
  return sums.x;
}

__global__ void probe_step(const ProbeStep step, float2* results) {
  const float2 both = {take_step<ElementType::kFp16>(step), take_step<ElementType::kBf16>(step)};
  if (threadIdx.x == 0) *results = both;
}

}  // namespace

void launch_probe_step(const ProbeStep& step, float* results, cudaStream_t stream) {
  probe_step<<<1, kWarpSize, 0, stream>>>(step, reinterpret_cast<float2*>(results));
  check(cudaGetLastError(), "launching the tensor-core probe");
}

}  // namespace lockstep::device
