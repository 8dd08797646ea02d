// Chooses how to split a micro-batch from the positions that its rows have now, and lists the
// splits. One warp does it, and a lane has every 32nd row.
#include "device/kernels/attention/block.cuh"
#include "device/kernels/cuda_error.h"

namespace lockstep::device::attention {
namespace {

constexpr int kLaneRows = divide_up(kMaxMicroBatch, kWarpSize);

// A row that is idle or in one piece takes none.
__device__ int slots_of(const Arguments& a, int position, int shift) {
  if (position < 0) return 0;
  const int splits = Visibility(a.config, position).visible_runs(shift);
  return splits > 1 ? splits : 0;
}

__device__ int shortest_shift(const Arguments& a, const int (&positions)[kLaneRows]) {
  int shift = kLeastSplitShift;
  for (; shift < a.longest_shift; ++shift) {
    int total = 0;
    int most = 0;
#pragma unroll
    for (const int position : positions) {
      const int slots = slots_of(a, position, shift);
      total += slots;
      most = max(most, slots);
    }
    total = __reduce_add_sync(kAllLanes, total);
    if (a.budget.allows(shift, total, __reduce_max_sync(kAllLanes, most))) break;
  }
  return shift;
}

__device__ int sum_through_lane(int value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

__device__ void list_row(const Arguments& a, Split* list, Split split, int shift) {
  const Visibility visible(a.config, split.position);
  Split* entry = list + split.first_slot;
#pragma unroll 1
  for (split.number = visible.run_from(0, shift); split.number <= visible.last_run(shift);
       split.number = visible.run_from(split.number + 1, shift)) {
    *entry++ = split;
  }
  const int head_blocks = a.config.query_heads / a.heads_per_block;
#pragma unroll 1
  for (int i = 0; i < head_blocks; ++i) a.arrivals[split.row * head_blocks + i] = 0;
}

__global__ void list_work(const __grid_constant__ Arguments a) {
  const int first_row = blockIdx.x * a.micro_batch_rows;
  const int end_row = min(first_row + a.micro_batch_rows, a.rows.count);
  const auto row_of = [&](int i) { return first_row + i * kWarpSize + lane_index(); };
  int positions[kLaneRows];
#pragma unroll
  for (int i = 0; i < kLaneRows; ++i) {
    positions[i] = row_of(i) < end_row ? a.rows.positions[row_of(i)] : -1;
  }
  const int shift = shortest_shift(a, positions);
  if (lane_index() == 0) a.split_shifts[blockIdx.x] = shift;

  Split* list = a.work_list + blockIdx.x * a.budget.slots;
  int used = 0;
#pragma unroll
  for (int i = 0; i < kLaneRows; ++i) {
    const int slots = slots_of(a, positions[i], shift);
    const int end = used + sum_through_lane(slots);
    if (slots > 0) {
      list_row(a, list, {.row = row_of(i), .position = positions[i], .first_slot = end - slots},
               shift);
    }
    used = __shfl_sync(kAllLanes, end, kWarpSize - 1);
  }
#pragma unroll 1
  for (int slot = used + lane_index(); slot < a.budget.slots; slot += kWarpSize) list[slot] = {};
}

}  // namespace

void launch_work_list(const Arguments& arguments, cudaStream_t stream) {
  const int32_t micro_batches = divide_up(arguments.rows.count, arguments.micro_batch_rows);
  list_work<<<micro_batches, kWarpSize, 0, stream>>>(arguments);
  check(cudaGetLastError(), "launching attention's work list");
}

}  // namespace lockstep::device::attention
