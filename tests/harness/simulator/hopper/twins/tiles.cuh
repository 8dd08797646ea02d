// Ways to move a tile by a copy, which the twins share.
#pragma once

#include "programs.cuh"

namespace lockstep::twins {

inline constexpr Shape kTwoTiles{.outputs = 2 * kTile};

__device__ inline bool is_leader() { return threadIdx.x == 0; }

__device__ inline void store_tile(const Buffers& b, int index, const int* tile) {
  tensor_store(&b.out_map, 0, index * kTileRows, tile);
  commit_stores();
}

__device__ inline void store_tile_and_wait(const Buffers& b, int index, const int* tile) {
  if (!is_leader()) return;
  store_tile(b, index, tile);
  wait_for_stores();
}

__device__ inline void publish_tile(int* tile, const int* source) {
  tile[threadIdx.x] = source[threadIdx.x];
  fence_async_shared();
  __syncthreads();
}

// The leader loads the first tile of a map, and each thread gets its element.
__device__ inline int fetch_element(const CUtensorMap* map) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) load_tile(tile, map, 0, &full);
  mbarrier_wait(&full, 0);
  return tile[threadIdx.x];
}

enum class Release { kFenced, kUnfenced, kFencedLate };

// A further warp loads, and the others hand the buffer back through an mbarrier.
template <Release kRelease, int kArrivals = kTile>
__device__ void hand_back_buffer(const Buffers& b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  __shared__ uint64_t empty;
  set_up_mbarrier(&full, 1);
  set_up_mbarrier(&empty, kArrivals);
  if (threadIdx.x == kTile) {
    for (int turn = 0; turn < 2; ++turn) {
      if (turn > 0) mbarrier_wait(&empty, 0);
      arrive_expecting(&full, kTileBytes);
      bulk_load(tile, b.in + turn * kTile, kTileBytes, &full);
    }
  }
  if (threadIdx.x >= kTile) return;
  mbarrier_wait(&full, 0);
  const int first = load_shared(tile + threadIdx.x);
  if (kRelease == Release::kFenced) fence_async_shared();
  mbarrier_arrive(&empty);
  if (kRelease == Release::kFencedLate) fence_async_shared();
  mbarrier_wait(&full, 1);
  b.out[threadIdx.x] = first + tile[threadIdx.x];
}
inline constexpr Shape kWithLoadingWarp{.threads = kTile + 32};

}  // namespace lockstep::twins
