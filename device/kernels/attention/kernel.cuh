// The attention kernel: the pipeline over tiles, and the merging of splits. A profile supplies
// `Math`, the arithmetic within one tile, in which each thread has some columns of one head:
//
//   kElement, kHeadSize, kColumns, kHeadThreads, kMaxThreads
//   head()         the thread's head within the block
//   has_head()     false for a thread that only fills out a warp
//   slot()         a number below heads * kHeadThreads, consecutive within a warp
//   column(pair)   where the thread's sums 2 * pair and 2 * pair + 1 belong
//   score(), weigh(), sum()   the steps of a tile, each after a barrier
#pragma once

#include "device/kernels/attention/partial.cuh"
#include "device/kernels/attention/tile_loader.cuh"

namespace lockstep::device::attention {

template <typename Math>
using PartialOf = Partial<Math::kColumns>;

template <typename Math>
__device__ MergeTree<Math::kColumns> tree_at(int32_t offset_bytes, const Block& block,
                                             const Math& math) {
  return {shared_at<float>(offset_bytes), math.slot(),
          block.a.heads_per_block * Math::kHeadThreads};
}

// The next keys load while this tile's values are summed, and the next values while those keys are
// scored, so a copy is always in flight.
template <typename Math>
__device__ PartialOf<Math> attend_tiles(const Block& block, Math& math, int number, int last) {
  TileLoader<Math::kElement, Math::kHeadSize> loader(block);
  auto tree = tree_at(block.a.shared.stack, block, math);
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

// Of the thread's head, in the workspace.
template <typename Math>
__device__ int64_t split_index(const Block& block, const Math& math, int split) {
  const int head = blockIdx.z * block.a.config.query_heads + block.first_head + math.head();
  return int64_t{head} * gridDim.x + split;
}

template <typename Math>
__device__ void store_split(const Block& block, const Math& math, const PartialOf<Math>& partial) {
  const int64_t index = split_index(block, math, blockIdx.x);
  float* sums = block.a.split_sums + index * Math::kHeadSize;
#pragma unroll
  for (int pair = 0; pair < Math::kColumns / 2; ++pair) {
    *reinterpret_cast<float2*>(sums + math.column(pair)) = {partial.sums[2 * pair],
                                                            partial.sums[2 * pair + 1]};
  }
  if (math.column(0) == 0) block.a.split_totals[index] = {partial.maximum, partial.denominator};
}

// Other blocks wrote it during this launch, so it bypasses the multiprocessor's own cache.
template <typename Math>
__device__ PartialOf<Math> load_split(const Block& block, const Math& math, int split) {
  const int64_t index = split_index(block, math, split);
  const float2 totals = __ldcg(block.a.split_totals + index);
  const float* sums = block.a.split_sums + index * Math::kHeadSize;
  PartialOf<Math> partial = {totals.x, totals.y};
#pragma unroll
  for (int pair = 0; pair < Math::kColumns / 2; ++pair) {
    const float2 loaded = __ldcg(reinterpret_cast<const float2*>(sums + math.column(pair)));
    partial.sums[2 * pair] = loaded.x;
    partial.sums[2 * pair + 1] = loaded.y;
  }
  return partial;
}

// Publishes the block's stores, and tells the last of `blocks` to arrive. The count then wraps to
// zero, ready for the next micro-batch.
__device__ inline bool arrive_last(uint32_t* arrivals, int blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(arrivals, blocks - 1) == blocks - 1U;
    __threadfence();
  }
  return __syncthreads_or(last ? 1 : 0) != 0;
}

template <typename Math>
__device__ PartialOf<Math> merge_splits(const Block& block, const Math& math) {
  const int shift = block.a.split_shift;
  auto tree = tree_at(0, block, math);
  int split = block.visible.run_from(0, shift);
  PartialOf<Math> leaf = load_split(block, math, split);
  while (split < block.visible.last_run(shift)) {
    const int next = block.visible.run_from(split + 1, shift);
    const PartialOf<Math> next_leaf = load_split(block, math, next);
    tree.push(leaf, split, next);
    leaf = next_leaf;
    split = next;
  }
  return tree.finish(leaf);
}

template <typename Math>
__device__ void store_output(const Block& block, const Math& math, const PartialOf<Math>& result) {
  // Adding zero makes the sign of a zero the same whether empty tiles were merged or skipped.
  const auto normalise = [&](float sum) {
    const float mean = ((sum + 0.0F) / result.denominator) * block.a.config.value_scale;
    return result.denominator == 0.0F ? 0.0F : mean;
  };
  uint16_t* output = block.a.output + block.head_offset(math.head());
#pragma unroll
  for (int pair = 0; pair < Math::kColumns / 2; ++pair) {
    *reinterpret_cast<uint32_t*>(output + math.column(pair)) = round_pair(
        Math::kElement, {normalise(result.sums[2 * pair]), normalise(result.sums[2 * pair + 1])});
  }
}

__device__ inline void clear_output(const Block& block) {
  auto* output = reinterpret_cast<uint4*>(block.a.output + block.head_offset(0));
  const int vectors = block.a.heads_per_block * block.a.config.head_size / kRun;
#pragma unroll 1
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) output[i] = {};
}

template <typename Math>
__global__ void __launch_bounds__(Math::kMaxThreads, 1)
    attend(const __grid_constant__ Arguments a) {
  const int row = a.first_row + blockIdx.z;
  const int position = a.rows.positions[row];
  const Block block = {
      a, row, static_cast<int>(blockIdx.y) * a.heads_per_block, {a.config, position}};
  if (position < 0) {
    if (blockIdx.x == 0) clear_output(block);
    return;
  }

  const int tile_levels = a.split_shift - kTileShift;
  const int split = blockIdx.x;
  const int first = block.visible.run_from(split << tile_levels, kTileShift);
  const int last = min(((split + 1) << tile_levels) - 1, block.visible.last_run(kTileShift));
  if (first > last) return;

  Math math(block);
  PartialOf<Math> result = attend_tiles(block, math, first, last);
  if (const int splits = block.visible.visible_runs(a.split_shift); splits > 1) {
    if (math.has_head()) store_split(block, math, result);
    if (!arrive_last(a.arrivals + blockIdx.z * gridDim.y + blockIdx.y, splits)) return;
    if (math.has_head()) result = merge_splits(block, math);
  }
  if (math.has_head()) store_output(block, math, result);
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
