// Starts a twin or a construct. Whoever waits for it hears of any error.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <numeric>

#include "twins.h"

namespace lockstep::twins {

inline Buffers make_buffers() {
  std::array<int, kItems> items = {};
  const auto allocate = [] {
    void* buffer = nullptr;
    cudaMalloc(&buffer, sizeof items);
    return static_cast<int*>(buffer);
  };
  const Buffers buffers = {allocate(), allocate(), allocate(), allocate(), allocate()};
  std::iota(items.begin(), items.end(), 1);
  cudaMemcpy(buffers.in, items.data(), sizeof(items), cudaMemcpyHostToDevice);
  cudaMemset(buffers.out, 0, sizeof(items));
  cudaMemset(buffers.flags, 0, sizeof(items));
  cudaFree(buffers.freed);
  return buffers;
}

inline cudaError_t launch(Kernel kernel, const Shape& shape, Buffers buffers) {
  void* argument = &buffers;
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), shape.blocks, shape.threads,
                          &argument, shape.dynamic_shared_bytes, nullptr);
}

}  // namespace lockstep::twins
