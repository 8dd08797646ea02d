#include "device/kernels/cuda_error.h"
#include "device/kernels/live_rows.h"
#include "device/kernels/math.cuh"

namespace lockstep::device {
namespace {

// By one warp.
__global__ void list_live_rows(const LiveListParams p) {
  const uint32_t earlier_lanes = (1U << lane_index()) - 1;
  int count = 0;
  for (int first = 0; first < p.rows; first += kWarpSize) {
    const int row = first + lane_index();
    const bool live = row < p.rows && p.positions[row] >= 0;
    const uint32_t live_lanes = __ballot_sync(kAllLanes, live);
    if (live) p.list[1 + count + __popc(live_lanes & earlier_lanes)] = row;
    count += __popc(live_lanes);
  }
  if (lane_index() == 0) p.list[0] = count;
}

}  // namespace

void launch_live_list(const LiveListParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  list_live_rows<<<1, kWarpSize, 0, stream>>>(params);
  check(cudaGetLastError(), "launching the list of live rows");
}

}  // namespace lockstep::device
