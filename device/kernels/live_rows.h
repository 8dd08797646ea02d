// The list of a step's live rows, by which its products pass over the idle ones.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace lockstep::device {

// A list holds the number of live rows, then those rows, ascending. The rest is not written.
constexpr size_t live_list_entries(int32_t rows) { return size_t{1} + rows; }

struct LiveListParams {
  const int32_t* positions = nullptr;  // [rows]; -1 is an idle row.
  int32_t rows = 0;
  int32_t* list = nullptr;  // [live_list_entries(rows)]
};

void launch_live_list(const LiveListParams& params, cudaStream_t stream);

}  // namespace lockstep::device
