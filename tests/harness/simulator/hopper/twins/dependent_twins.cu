// Hazards of dependent launches (rule 9).
#include "tiles.cuh"

namespace lockstep::twins {
namespace {

__global__ void copy_spare_to_input(BUFFERS b) {
  launch_dependents();
  b.in[threadIdx.x] = b.spare[threadIdx.x];
}
constexpr Shape kDependent{.ahead = copy_spare_to_input, .is_dependent = true};

template <bool kBug>
__global__ void tensor_load_precedes_dependency_wait(BUFFERS b) {
  if (!kBug) wait_for_kernel_ahead();
  const int element = fetch_element(&b.in_map);
  if (kBug) wait_for_kernel_ahead();
  b.out[threadIdx.x] = element;
}
TWIN(9, tensor_load_precedes_dependency_wait, spare, kDependent);

// The readers wait, but the load is the leader's.
template <bool kBug>
__global__ void loading_warp_skips_dependency_wait(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (threadIdx.x < kTile || !kBug) wait_for_kernel_ahead();
  if (threadIdx.x == kTile) load_tile(tile, &b.in_map, 0, &full);
  mbarrier_wait(&full, 0);
  if (threadIdx.x < kTile) b.out[threadIdx.x] = tile[threadIdx.x];
}
TWIN(9, loading_warp_skips_dependency_wait, spare,
     {.threads = kTile + 32, .ahead = copy_spare_to_input, .is_dependent = true});

template <bool kBug>
__global__ void bulk_store_precedes_dependency_wait(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  publish_tile(tile, b.in + kTile);
  if (!kBug) wait_for_kernel_ahead();
  if (is_leader()) {
    bulk_store(b.spare, tile, kTileBytes);
    commit_stores();
    wait_for_stores();
  }
  if (kBug) wait_for_kernel_ahead();
  __syncthreads();
  b.out[threadIdx.x] = b.in[threadIdx.x] + b.spare[threadIdx.x];
}
TWIN(
    9, bulk_store_precedes_dependency_wait,
    [](int index) { return spare(index) + input(kTile + index); }, kDependent);

// The assembler may move a non-coherent load above the wait.
template <bool kBug>
__global__ void non_coherent_load_follows_dependency_wait(BUFFERS b) {
  wait_for_kernel_ahead();
  b.out[threadIdx.x] = kBug ? __ldg(b.in + threadIdx.x) : __ldcg(b.in + threadIdx.x);
}
TWIN(9, non_coherent_load_follows_dependency_wait, spare, kDependent);

// As with weights: the kernel ahead writes only the first tile, so the second may load early.
__global__ void unrelated_tile_loads_early(BUFFERS b) {
  __shared__ alignas(128) int tiles[2][kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 2);
  if (is_leader()) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&b.in_map) : "memory");
    load_tile(tiles[1], &b.in_map, 1, &full);
    wait_for_kernel_ahead();
    load_tile(tiles[0], &b.in_map, 0, &full);
  }
  mbarrier_wait(&full, 0);
  b.out[threadIdx.x] = tiles[1][threadIdx.x] - tiles[0][threadIdx.x];
}
CONSTRUCT(unrelated_tile_loads_early, sum_of_two_tiles, kDependent);

}  // namespace
}  // namespace lockstep::twins
