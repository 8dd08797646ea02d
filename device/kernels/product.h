// The matrix product. This launcher, like every other in this folder:
//  - queues work on `stream`, allocates nothing, waits for nothing, and can be captured in a graph;
//  - does nothing for zero rows;
//  - takes device pointers, aligned to 16 bytes where they hold weights, activations or a cache;
//  - throws std::invalid_argument for a bad parameter, and CudaError if the launch fails.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>
#include <vector>

#include "device/kernels/device_info.h"
#include "model/config.h"

namespace lockstep::device {

// Turns a row-major [outputs, inputs] matrix into [inputs / 8, outputs, 8], in which a warp reads
// 8 weights for each of 32 outputs as one contiguous run.
std::vector<uint16_t> pack_matrix(std::span<const uint16_t> matrix, int32_t inputs);

// What pack_matrix gave, on the device.
struct PackedMatrix {
  const uint16_t* data = nullptr;
  model::ElementType element = model::ElementType::kFp16;
  int32_t outputs = 0;
  int32_t inputs = 0;  // A multiple of 8.
};

struct ProductParams {
  PackedMatrix weights;
  const float* input = nullptr;             // [rows, inputs]
  const uint16_t* element_input = nullptr;  // Instead of `input`. mma16 takes no other.
  int32_t rows = 0;
  int32_t first_column = 0;  // Only these outputs are computed.
  int32_t columns = 0;
  float* output = nullptr;    // Column first_column + c of row r is output[r * output_stride + c].
  int64_t output_stride = 0;  // It and `output` need no alignment.
  bool accumulate = false;    // Adds the product to what `output` holds: the residual.
  model::Profile profile = model::Profile::kFp32;
  // From launch_live_list, or null if all rows are live. An idle row is neither read nor written.
  const int32_t* live_list = nullptr;
};

void launch_product(const DeviceInfo& device, const ProductParams& params, cudaStream_t stream);

}  // namespace lockstep::device
