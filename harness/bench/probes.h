// Kernels that measure the memory system, and compute nothing of use.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace lockstep::bench {

// What a reading thread has in flight.
inline constexpr int32_t kReaderBytes = 128;

struct ReadParams {
  const void* data = nullptr;
  size_t size_bytes = 0;  // A multiple of threads * kReaderBytes.
  int32_t blocks = 0;
  int32_t threads = 0;
  uint32_t* sink = nullptr;  // [blocks, threads]; it keeps the loads from being dropped.
};

void launch_read(const ReadParams& params, cudaStream_t stream);

// A cache line.
inline constexpr size_t kLinkBytes = 128;

struct Chain {
  uint32_t* links = nullptr;  // Each starts with the number of the next.
  uint32_t count = 0;         // A power of two.
  uint32_t* cursor = nullptr;
};

// Joins all links in one scattered cycle.
void launch_link(const Chain& chain, cudaStream_t stream);
// Goes on from where the last call stopped.
void launch_follow(const Chain& chain, int32_t loads, cudaStream_t stream);

}  // namespace lockstep::bench
