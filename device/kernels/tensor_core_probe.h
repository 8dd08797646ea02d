#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace lockstep::device {

// One tensor-core step: c, plus a * b for the `count` pairs from `first` on. The rest are zeros.
struct ProbeStep {
  float c = 0;
  float a = 0;
  float b = 0;
  int32_t first = 0;
  int32_t count = 0;
};

// Writes the step's result with fp16 operands, then with bf16 ones.
void launch_probe_step(const ProbeStep& step, float* results, cudaStream_t stream);

}  // namespace lockstep::device
