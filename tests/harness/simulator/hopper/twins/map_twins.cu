// Hazards of tensor maps (rule 7).
#include "tiles.cuh"

namespace lockstep::twins {
namespace {

template <bool kReleases, bool kAcquires>
__device__ void redirect_map(const Buffers& b) {
  if (is_leader()) {
    replace_address(b.global_map, b.spare);
    kReleases ? release_maps() : __threadfence();
    kAcquires ? acquire_map(b.global_map) : fence_async_global();
  }
  b.out[threadIdx.x] = fetch_element(b.global_map);
}

template <bool kBug>
__global__ void map_lacks_release(BUFFERS b) {
  redirect_map<!kBug, true>(b);
}
TWIN(7, map_lacks_release, spare);

template <bool kBug>
__global__ void map_lacks_acquire(BUFFERS b) {
  redirect_map<true, !kBug>(b);
}
TWIN(7, map_lacks_acquire, spare);

template <bool kWaitsFirst, bool kAcquiresAgain>
__device__ void redirect_map_between_loads(const Buffers& b) {
  __shared__ alignas(128) int tiles[2][kTile];
  __shared__ uint64_t full[2];
  set_up_mbarrier(&full[0], 1);
  set_up_mbarrier(&full[1], 1);
  if (is_leader()) {
    acquire_map(b.global_map);
    load_tile(tiles[0], b.global_map, 0, &full[0]);
    if (kWaitsFirst) mbarrier_wait(&full[0], 0);
    replace_address(b.global_map, b.spare);
    release_maps();
    if (kAcquiresAgain) acquire_map(b.global_map);
    load_tile(tiles[1], b.global_map, 0, &full[1]);
  }
  for (int turn = 0; turn < 2; ++turn) {
    mbarrier_wait(&full[turn], 0);
    b.out[turn * kTile + threadIdx.x] = tiles[turn][threadIdx.x];
  }
}
int input_then_spare(int index) { return index < kTile ? input(index) : spare(index - kTile); }

template <bool kBug>
__global__ void map_changed_during_load(BUFFERS b) {
  redirect_map_between_loads<!kBug, true>(b);
}
TWIN(7, map_changed_during_load, input_then_spare, kTwoTiles);

template <bool kBug>
__global__ void map_acquired_only_before_change(BUFFERS b) {
  redirect_map_between_loads<true, !kBug>(b);
}
TWIN(7, map_acquired_only_before_change, input_then_spare, kTwoTiles);

template <bool kBug>
__global__ void map_changed_during_store(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  publish_tile(tile, b.in);
  for (int turn = 0; is_leader() && turn < 2; ++turn) {
    replace_address(b.global_map, b.out + turn * kTile);
    release_maps();
    acquire_map(b.global_map);
    tensor_store(b.global_map, 0, 0, tile);
    commit_stores();
    if (!kBug) wait_for_store_sources();
  }
  if (is_leader()) wait_for_stores();
}
TWIN(
    7, map_changed_during_store, [](int index) { return input(index % kTile); }, kTwoTiles);

template <bool kBug>
__global__ void staged_map_copied_by_plain_stores(BUFFERS b) {
  __shared__ alignas(128) int staged[32];
  if (threadIdx.x < 32) {
    staged[threadIdx.x] = reinterpret_cast<const int*>(&b.in_map)[threadIdx.x];
    __syncwarp();
    if (is_leader()) {
      asm volatile("tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;"
                   :
                   : "r"(shared_address(staged)), "l"(b.spare)
                   : "memory");
    }
    __syncwarp();
    if (kBug) {
      reinterpret_cast<int*>(b.global_map)[threadIdx.x] = staged[threadIdx.x];
    } else {
      asm volatile(
          "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
          ".sync.aligned [%0], [%1], 128;"
          :
          : "l"(__cvta_generic_to_global(b.global_map)), "r"(shared_address(staged))
          : "memory");
    }
    __syncwarp();
    if (is_leader()) acquire_map(b.global_map);
  }
  b.out[threadIdx.x] = fetch_element(b.global_map);
}
TWIN(7, staged_map_copied_by_plain_stores, spare);

// An acquire serves only the block that makes it.
template <bool kBug>
__global__ void map_acquired_by_other_block(BUFFERS b) {
  if (is_leader() && blockIdx.x == 0) {
    replace_address(b.global_map, b.spare);
    release_maps();
    acquire_map(b.global_map);
  }
  cluster_sync();
  if (blockIdx.x == 0) return;
  if (is_leader() && !kBug) acquire_map(b.global_map);
  b.out[threadIdx.x] = fetch_element(b.global_map);
}
TWIN(7, map_acquired_by_other_block, spare, {.blocks = 2, .cluster = 2});

__global__ void redirect_for_next_kernel(BUFFERS b) {
  if (!is_leader()) return;
  replace_address(b.global_map, b.spare);
  release_maps();
}

// The programming guide says that the order of a stream does not stand for the acquire.
template <bool kBug>
__global__ void map_of_earlier_kernel_lacks_acquire(BUFFERS b) {
  if (is_leader() && !kBug) acquire_map(b.global_map);
  b.out[threadIdx.x] = fetch_element(b.global_map);
}
TWIN(7, map_of_earlier_kernel_lacks_acquire, spare, {.ahead = redirect_for_next_kernel});

}  // namespace
}  // namespace lockstep::twins
