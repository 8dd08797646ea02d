// Where a block's result goes: to the output, or to the workspace if its row is split. The last
// block of a row to arrive there merges the splits. `column(pair)` says where a thread's sums
// 2 * pair and 2 * pair + 1 belong.
#pragma once

#include <cstdint>

#include "device/kernels/attention/block.cuh"
#include "device/kernels/attention/partial.cuh"

namespace lockstep::device::attention {

template <ElementType kElement, int kColumns, typename Column>
__device__ void store_output(const Block& block, int head, const Column& column,
                             const Partial<kColumns>& result) {
  // Adding zero makes the sign of a zero the same whether empty tiles were merged or skipped.
  const auto normalise = [&](float sum) {
    const float mean = ((sum + 0.0F) / result.denominator) * block.a.config.value_scale;
    return result.denominator == 0.0F ? 0.0F : mean;
  };
  uint16_t* output = block.a.output + block.head_offset(head);
#pragma unroll
  for (int pair = 0; pair < kColumns / 2; ++pair) {
    *reinterpret_cast<uint32_t*>(output + column(pair)) = round_pair(
        kElement, {normalise(result.sums[2 * pair]), normalise(result.sums[2 * pair + 1])});
  }
}

__device__ inline void clear_output(const Block& block) {
  auto* output = reinterpret_cast<uint4*>(block.a.output + block.head_offset(0));
  const int vectors = block.a.heads_per_block * block.a.config.head_size / kRun;
#pragma unroll 1
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) output[i] = {};
}

// Of one of the block's heads, in the workspace.
__device__ inline int64_t split_index(const Block& block, int slot, int head) {
  return int64_t{slot} * block.a.config.query_heads + block.first_head + head;
}

template <int kColumns, typename Column>
__device__ void store_split(const Block& block, int slot, int head, const Column& column,
                            const Partial<kColumns>& partial) {
  const int64_t index = split_index(block, slot, head);
  float* sums = block.a.split_sums + index * block.a.config.head_size;
#pragma unroll
  for (int pair = 0; pair < kColumns / 2; ++pair) {
    *reinterpret_cast<float2*>(sums + column(pair)) = {partial.sums[2 * pair],
                                                       partial.sums[2 * pair + 1]};
  }
  if (column(0) == 0) block.a.split_totals[index] = {partial.maximum, partial.denominator};
}

// Publishes the block's stores, and tells the last of `blocks` to arrive. The count then wraps to
// zero, ready for the next layer.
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

using MergedColumns = Partial<kMergeColumns>;

// Other blocks wrote it during this launch, so it bypasses the multiprocessor's own cache.
template <int kHeadSize>
__device__ MergedColumns load_split(const Block& block, int slot, int head, int column) {
  const int64_t index = split_index(block, slot, head);
  const float2 totals = __ldcg(block.a.split_totals + index);
  const float4 sums =
      __ldcg(reinterpret_cast<const float4*>(block.a.split_sums + index * kHeadSize + column));
  return {totals.x, totals.y, {sums.x, sums.y, sums.z, sums.w}};
}

template <int kCount>
__device__ MergedColumns merge_leaves(const MergedColumns* leaves) {
  if constexpr (kCount == 1) {
    return *leaves;
  } else {
    constexpr int kHalf = kCount / 2;
    return merge(merge_leaves<kHalf>(leaves), merge_leaves<kHalf>(leaves + kHalf));
  }
}

// The subtree over one bundle. Its loads wait for memory together, and a split that the row does
// not see is an empty leaf.
template <typename Load>
__device__ MergedColumns merge_bundle(const Visibility& visible, int shift, int bundle,
                                      const Load& load) {
  constexpr int kLeaves = 1 << kBundleShift;
  MergedColumns leaves[kLeaves];
#pragma unroll
  for (int i = 0; i < kLeaves; ++i) {
    const int split = bundle * kLeaves + i;
    if (visible.sees_run(split, shift)) leaves[i] = load(visible.rank_of(split, shift));
  }
  return merge_leaves<kLeaves>(leaves);
}

// The whole block calls it, once it has finished with its shared memory.
template <ElementType kElement, int kHeadSize>
__device__ void merge_splits(const Block& block, int shift, int first_slot) {
  const Visibility& visible = block.visible;
  const int bundle_shift = shift + kBundleShift;
  const unsigned count = block.a.heads_per_block * kHeadSize;
#pragma unroll 1
  for (unsigned i = threadIdx.x * kMergeColumns; i < count; i += blockDim.x * kMergeColumns) {
    const int head = i / kHeadSize;
    const int column = i % kHeadSize;
    const auto load = [&](int rank) {
      return load_split<kHeadSize>(block, first_slot + rank, head, column);
    };
    MergeTree<kMergeColumns> tree(shared_at<float>(0), threadIdx.x, blockDim.x);
    MergedColumns leaf;
    for (int bundle = visible.run_from(0, bundle_shift);;) {
      leaf = merge_bundle(visible, shift, bundle, load);
      if (bundle == visible.last_run(bundle_shift)) break;
      const int next = visible.run_from(bundle + 1, bundle_shift);
      tree.push(leaf, bundle, next);
      bundle = next;
    }
    const auto column_of = [&](int pair) { return column + 2 * pair; };
    store_output<kElement>(block, head, column_of, tree.finish(leaf));
  }
}

}  // namespace lockstep::device::attention
