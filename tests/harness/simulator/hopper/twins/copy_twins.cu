// Hazards of bulk and tensor copies: their proxy (rules 1 and 2), and the sources of stores (6).
#include "tiles.cuh"

namespace lockstep::twins {
namespace {

// ---- Rule 1 ----

template <bool kBug>
__global__ void store_lacks_proxy_fence(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  tile[threadIdx.x] = b.in[threadIdx.x];
  if (!kBug) fence_async_shared();
  __syncthreads();
  store_tile_and_wait(b, 0, tile);
}
TWIN(1, store_lacks_proxy_fence, input);

template <bool kBug>
__global__ void only_leader_fences(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  tile[threadIdx.x] = b.in[threadIdx.x];
  if (!kBug || is_leader()) fence_async_shared();
  __syncthreads();
  store_tile_and_wait(b, 0, tile);
}
TWIN(1, only_leader_fences, input);

// The writers fence after the barrier, which is too late for a leader that does not fence.
template <bool kBug>
__global__ void proxy_fence_follows_barrier(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  const bool is_writer = threadIdx.x >= 32;
  if (is_writer) tile[threadIdx.x - 32] = b.in[threadIdx.x - 32];
  if (is_writer && !kBug) fence_async_shared();
  __syncthreads();
  if (is_writer && kBug) fence_async_shared();
  store_tile_and_wait(b, 0, tile);
}
TWIN(1, proxy_fence_follows_barrier, input, {.threads = 32 + kTile});

// Here the leader fences too, but the programming guide wants each writer's fence before the
// barrier.
template <bool kBug>
__global__ void all_fence_after_barrier(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  tile[threadIdx.x] = b.in[threadIdx.x];
  if (!kBug) fence_async_shared();
  __syncthreads();
  if (kBug) fence_async_shared();
  store_tile_and_wait(b, 0, tile);
}
TWIN(1, all_fence_after_barrier, input);

template <bool kBug>
__global__ void proxy_fence_names_other_space(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  tile[threadIdx.x] = b.in[threadIdx.x];
  kBug ? fence_async_global() : fence_async_shared();
  __syncthreads();
  store_tile_and_wait(b, 0, tile);
}
TWIN(1, proxy_fence_names_other_space, input);

template <bool kBug>
__global__ void global_write_lacks_proxy_fence(BUFFERS b) {
  b.in[threadIdx.x] = b.spare[threadIdx.x];
  kBug ? __threadfence() : fence_async_global();
  __syncthreads();
  b.out[threadIdx.x] = fetch_element(&b.in_map);
}
TWIN(1, global_write_lacks_proxy_fence, spare);

// ---- Rule 2 ----

// Nothing uses the first value before the second load, so its read may still be under way.
template <bool kBug>
__global__ void reload_lacks_proxy_fence(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) load_tile(tile, &b.in_map, 0, &full);
  mbarrier_wait(&full, 0);
  const int first = load_shared(tile + threadIdx.x);
  if (!kBug) fence_async_shared();
  __syncthreads();
  if (is_leader()) load_tile(tile, &b.in_map, 1, &full);
  mbarrier_wait(&full, 1);
  b.out[threadIdx.x] = first + tile[threadIdx.x];
}
TWIN(2, reload_lacks_proxy_fence, sum_of_two_tiles);

template <bool kBug>
__global__ void release_lacks_proxy_fence(BUFFERS b) {
  hand_back_buffer<kBug ? Release::kUnfenced : Release::kFenced>(b);
}
TWIN(2, release_lacks_proxy_fence, sum_of_two_tiles, kWithLoadingWarp);

template <bool kBug>
__global__ void proxy_fence_follows_release(BUFFERS b) {
  hand_back_buffer<kBug ? Release::kFencedLate : Release::kFenced>(b);
}
TWIN(2, proxy_fence_follows_release, sum_of_two_tiles, kWithLoadingWarp);

// ---- Rule 6 ----

enum class Wait { kWhole, kNone, kLacksBarrier, kByOtherThread, kLacksCommit };

template <Wait kWait>
__device__ void store_twice_from_one_buffer(const Buffers& b) {
  __shared__ alignas(128) int tile[kTile];
  publish_tile(tile, b.in);
  if (is_leader()) bulk_store(b.out, tile, kTileBytes);
  if (is_leader() && kWait != Wait::kLacksCommit) commit_stores();
  __syncthreads();
  const unsigned waiter = kWait == Wait::kByOtherThread ? 1 : 0;
  if (threadIdx.x == waiter && kWait != Wait::kNone) wait_for_store_sources();
  if (kWait != Wait::kLacksBarrier) __syncthreads();
  publish_tile(tile, b.in + kTile);
  store_tile_and_wait(b, 1, tile);
}

template <bool kBug>
__global__ void source_overwritten_before_wait(BUFFERS b) {
  store_twice_from_one_buffer<kBug ? Wait::kNone : Wait::kWhole>(b);
}
TWIN(6, source_overwritten_before_wait, input, kTwoTiles);

template <bool kBug>
__global__ void store_wait_lacks_barrier(BUFFERS b) {
  store_twice_from_one_buffer<kBug ? Wait::kLacksBarrier : Wait::kWhole>(b);
}
TWIN(6, store_wait_lacks_barrier, input, kTwoTiles);

template <bool kBug>
__global__ void other_thread_waits_for_store(BUFFERS b) {
  store_twice_from_one_buffer<kBug ? Wait::kByOtherThread : Wait::kWhole>(b);
}
TWIN(6, other_thread_waits_for_store, input, kTwoTiles);

template <bool kBug>
__global__ void store_is_not_committed(BUFFERS b) {
  store_twice_from_one_buffer<kBug ? Wait::kLacksCommit : Wait::kWhole>(b);
}
TWIN(6, store_is_not_committed, input, kTwoTiles);

template <bool kBug>
__global__ void store_wait_leaves_too_many_groups(BUFFERS b) {
  __shared__ alignas(128) int tiles[2][kTile];
  for (int turn = 0; turn < 4; ++turn) {
    if (is_leader()) wait_for_store_sources<kBug ? 2 : 1>();
    __syncthreads();
    publish_tile(tiles[turn % 2], b.in + turn * kTile);
    if (is_leader()) store_tile(b, turn, tiles[turn % 2]);
  }
  if (is_leader()) wait_for_stores();
}
TWIN(6, store_wait_leaves_too_many_groups, input, {.outputs = 4 * kTile});

template <bool kBug>
__global__ void load_overwrites_source_of_store(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (!is_leader()) return;
  for (int turn = 0; turn < 2; ++turn) {
    load_tile(tile, &b.in_map, turn, &full);
    mbarrier_wait(&full, turn);
    store_tile(b, turn, tile);
    if (!kBug) wait_for_store_sources();
  }
  wait_for_stores();
}
TWIN(6, load_overwrites_source_of_store, input, kTwoTiles);

// A wait with .read frees the source, and says nothing of the destination.
template <bool kBug>
__global__ void destination_read_after_source_wait(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  publish_tile(tile, b.in);
  if (is_leader()) {
    bulk_store(b.spare, tile, kTileBytes);
    commit_stores();
    kBug ? wait_for_store_sources() : wait_for_stores();
  }
  __syncthreads();
  b.out[threadIdx.x] = b.spare[threadIdx.x];
  if (is_leader()) wait_for_stores();
}
TWIN(6, destination_read_after_source_wait, input);

// ---- Constructs ----

// It starts half way into a sector.
__global__ void long_bulk_load(BUFFERS b) {
  __shared__ alignas(128) int tiles[4 * kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) {
    arrive_expecting(&full, sizeof tiles);
    bulk_load(tiles, b.in + 4, sizeof tiles, &full);
  }
  mbarrier_wait(&full, 0);
  b.out[threadIdx.x] = tiles[threadIdx.x] - 4;
}
CONSTRUCT(long_bulk_load, input);

}  // namespace
}  // namespace lockstep::twins
