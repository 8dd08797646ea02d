// How the product kernels divide their work. No choice here changes a bit.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "device/kernels/device_info.h"
#include "device/kernels/launch.h"
#include "device/kernels/product.h"

namespace lockstep::device::product {

// In fp32, more live rows than this are bound by arithmetic, and go to the tiled kernel.
inline constexpr int32_t kMostFewRows = 16;

// On tensor cores, a block has a tile of either width, and of the least height that holds its rows.
inline constexpr int32_t kNarrowColumns = 32;
inline constexpr int32_t kWideColumns = 128;
inline constexpr int32_t kLeastTileRows = 32;
inline constexpr int32_t kMostTileRows = 256;

// A tile's operands pass through a ring of stages in shared memory.
struct Ring {
  int32_t stage_inputs = 0;
  int32_t stage_bytes = 0;
  int32_t stages = 0;
};

// It fits every card from sm_80 on, and twice in a multiprocessor of an H100.
inline constexpr int32_t kMostRingBytes = 96 * 1024;

constexpr Ring ring_of(int32_t tile_columns, int32_t tile_rows) {
  constexpr int32_t kLeastStages = 4;
  const int32_t input_bytes = 2 * (tile_columns + tile_rows);
  const auto inputs =
      static_cast<int32_t>(std::bit_floor<uint32_t>(kMostRingBytes / kLeastStages / input_bytes));
  return {inputs, inputs * input_bytes, kMostRingBytes / (inputs * input_bytes)};
}

constexpr int32_t tile_rows(int32_t live_rows) {
  return static_cast<int32_t>(
      std::bit_ceil<uint32_t>(std::clamp(live_rows, kLeastTileRows, kMostTileRows)));
}

// Wide tiles read the activations a quarter as often, but must not leave multiprocessors empty.
constexpr int32_t tile_columns(const DeviceInfo& device, int32_t columns) {
  return divide_up(columns, kWideColumns) >= device.multiprocessors ? kWideColumns : kNarrowColumns;
}

// For launch_product, which has checked the parameters.
void launch_fp32(const ProductParams& params, cudaStream_t stream);
void launch_mma(const DeviceInfo& device, const ProductParams& params, cudaStream_t stream);

}  // namespace lockstep::device::product
