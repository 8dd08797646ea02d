// Copies and memsets, with the rules of "API synchronization behavior" in NVIDIA's runtime manual.
#pragma once

#include <driver_types.h>

#include "harness/simulator/runtime/context.h"

namespace lockstep::sim::runtime {

// Where a transfer goes, and whether its call has the suffix Async. Neither alone says whether the
// host waits.
struct Queueing {
  cudaStream_t stream = nullptr;
  bool async = false;
};

// Throws ApiError if the rows overlap or the region is absurdly large.
Region pitched(const void* pointer, size_t pitch_bytes, size_t width_bytes, size_t height);

void copy(Context& context, Region destination, Region source, cudaMemcpyKind kind, Queueing how);
void fill(Context& context, Region destination, int value, Queueing how);

}  // namespace lockstep::sim::runtime
