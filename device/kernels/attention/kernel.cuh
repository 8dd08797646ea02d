// The attention kernel: finding a block's work, and the pipeline over its tiles. A profile supplies
// `Math`, the arithmetic within one tile, in which each thread has some columns of one head:
//
//   kElement, kHeadSize, kColumns, kHeadThreads, kMaxThreads
//   kReadsCodes    whether it takes an 8-bit cache's tiles as they are
//   head()         the thread's head within the block
//   has_head()     false for a thread that only fills out a warp
//   slot()         a number below heads * kHeadThreads, consecutive within a warp
//   column(pair)   where the thread's sums 2 * pair and 2 * pair + 1 belong
//   score(), weigh(), sum()   the steps of a tile, each after a barrier
#pragma once

#include "device/kernels/attention/partial.cuh"
#include "device/kernels/attention/results.cuh"
#include "device/kernels/attention/tile_loader.cuh"

namespace lockstep::device::attention {

template <typename Math>
using PartialOf = Partial<Math::kColumns>;

// The next keys load while this tile's values are summed, and the next values while those keys are
// scored, so a copy is always in flight.
template <typename Math>
__device__ PartialOf<Math> attend_tiles(const Block& block, Math& math, int number, int last) {
  TileLoader<Math::kElement, Math::kHeadSize, !Math::kReadsCodes> loader(block);
  MergeTree<Math::kColumns> tree(shared_at<float>(block.a.shared.stack), math.slot(),
                                 block.a.heads_per_block * Math::kHeadThreads);
  Tile tile(number, block.visible);
  loader.locate(tile);
  __syncthreads();
  loader.start(Pool::kKeys, tile);
  commit_copies();

  while (true) {
    loader.start(Pool::kValues, tile);
    commit_copies();
    const int next_number = block.visible.run_from(number + 1, kTileShift);
    const bool more = next_number <= last;
    const Tile next(next_number, block.visible);
    if (more) loader.locate(next);

    math.score(tile, loader.await(Pool::kKeys, tile));
    __syncthreads();
    if (more) loader.start(Pool::kKeys, next);
    commit_copies();
    math.weigh(tile);
    const PartialOf<Math> leaf = math.sum(tile, loader.await(Pool::kValues, tile));
    if (!more) return tree.finish(leaf);

    if (math.has_head()) tree.push(leaf, number, next_number);
    __syncthreads();
    number = next_number;
    tile = next;
  }
}

// The block's entry of the work list, or its own row if it comes after those.
__device__ inline Split work_of_block(const Arguments& a) {
  const int slots = a.budget.slots;
  const int item = blockIdx.y;
  if (item < slots) return a.work_list[a.micro_batch * slots + item];
  const int row = a.micro_batch * a.micro_batch_rows + item - slots;
  return {.row = row, .position = a.rows.positions[row]};
}

template <typename Math>
__global__ void __launch_bounds__(Math::kMaxThreads, 1)
    attend(const __grid_constant__ Arguments a) {
  const int shift = a.budget.slots > 0 ? a.split_shifts[a.micro_batch] : a.longest_shift;
  const Split work = work_of_block(a);
  if (work.row < 0) return;
  const Block block = {
      a, work.row, static_cast<int>(blockIdx.x) * a.heads_per_block, {a.config, work.position}};
  if (work.position < 0) return clear_output(block);

  const bool listed = static_cast<int>(blockIdx.y) < a.budget.slots;
  const int splits = block.visible.visible_runs(shift);
  if (!listed && splits > 1) return;
  const int number = listed ? work.number : block.visible.last_run(shift);
  const int tile_levels = shift - kTileShift;
  const int first = block.visible.run_from(number << tile_levels, kTileShift);
  const int last = min(((number + 1) << tile_levels) - 1, block.visible.last_run(kTileShift));

  Math math(block);
  const PartialOf<Math> result = attend_tiles(block, math, first, last);
  const auto column = [&](int pair) { return math.column(pair); };
  if (!listed) {
    if (math.has_head()) store_output<Math::kElement>(block, math.head(), column, result);
    return;
  }
  if (math.has_head()) store_split(block, blockIdx.y, math.head(), column, result);
  if (arrive_last(a.arrivals + work.row * gridDim.x + blockIdx.x, splits)) {
    merge_splits<Math::kElement, Math::kHeadSize>(block, shift, work.first_slot);
  }
}

template <template <ElementType, int> typename Math, ElementType kElement>
Kernel kernel_for(int32_t head_size) {
  switch (head_size) {
    case 64:
      return attend<Math<kElement, 64>>;
    case 128:
      return attend<Math<kElement, 128>>;
    case 256:
      return attend<Math<kElement, 256>>;
    default:
      return nullptr;
  }
}

template <template <ElementType, int> typename Math>
Kernel kernel_for(ElementType element, int32_t head_size) {
  return element == ElementType::kFp16 ? kernel_for<Math, ElementType::kFp16>(head_size)
                                       : kernel_for<Math, ElementType::kBf16>(head_size);
}

}  // namespace lockstep::device::attention
