// Hazards of the barriers that copies signal (rule 5).
#include "tiles.cuh"

namespace lockstep::twins {
namespace {

template <bool kBug>
__global__ void tile_read_before_phase(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  publish_tile(tile, b.spare);
  set_up_mbarrier(&full, 1);
  if (is_leader()) load_tile(tile, &b.in_map, 0, &full);
  __syncthreads();
  if (!kBug) mbarrier_wait(&full, 0);
  b.out[threadIdx.x] = load_shared(tile + threadIdx.x);
  mbarrier_wait(&full, 0);
}
TWIN(5, tile_read_before_phase, input);

template <int kExpectedTiles, bool kExpectsFirst = true>
__device__ void load_two_tiles(const Buffers& b) {
  __shared__ alignas(128) int tiles[2][kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) {
    if (!kExpectsFirst) mbarrier_arrive(&full);
    if (kExpectedTiles > 0) expect_bytes(&full, kExpectedTiles * kTileBytes);
    tensor_load(tiles[0], &b.in_map, 0, 0, &full);
    tensor_load(tiles[1], &b.in_map, 0, kTileRows, &full);
    if (kExpectsFirst) mbarrier_arrive(&full);
  }
  mbarrier_wait(&full, 0);
  b.out[threadIdx.x] = tiles[0][threadIdx.x] + tiles[1][threadIdx.x];
}

template <bool kBug>
__global__ void expects_too_few_bytes(BUFFERS b) {
  load_two_tiles<kBug ? 1 : 2>(b);
}
TWIN(5, expects_too_few_bytes, sum_of_two_tiles);

template <bool kBug>
__global__ void expects_too_many_bytes(BUFFERS b) {
  load_two_tiles<kBug ? 3 : 2>(b);
}
TWIN(5, expects_too_many_bytes, sum_of_two_tiles);

template <bool kBug>
__global__ void expects_no_bytes(BUFFERS b) {
  load_two_tiles<kBug ? 0 : 2>(b);
}
TWIN(5, expects_no_bytes, sum_of_two_tiles);

template <bool kBug>
__global__ void expects_after_arriving(BUFFERS b) {
  load_two_tiles<2, !kBug>(b);
}
TWIN(5, expects_after_arriving, sum_of_two_tiles);

// A box counts in full, however much of it lies outside the tensor.
template <bool kBug>
__global__ void expects_only_bytes_in_range(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) {
    arrive_expecting(&full, kBug ? kTileBytes / 2 : kTileBytes);
    tensor_load(tile, &b.in_map, 0, kColumns - kTileRows / 2, &full);
  }
  mbarrier_wait(&full, 0);
  b.out[threadIdx.x] = tile[threadIdx.x];
}
TWIN(5, expects_only_bytes_in_range,
     [](int index) { return index < kTile / 2 ? input(kItems - kTile / 2 + index) : 0; });

template <bool kBug>
__global__ void expects_too_few_arrivals(BUFFERS b) {
  hand_back_buffer<Release::kFenced, kBug ? kTile - 32 : kTile>(b);
}
TWIN(5, expects_too_few_arrivals, sum_of_two_tiles, kWithLoadingWarp);

template <bool kBug>
__global__ void init_is_not_published(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  if (is_leader()) {
    mbarrier_init(&full, 1);
    fence_async_shared();
    load_tile(tile, &b.in_map, 0, &full);
  }
  if (!kBug) __syncthreads();
  mbarrier_wait(&full, 0);
  b.out[threadIdx.x] = tile[threadIdx.x];
}
TWIN(5, init_is_not_published, input);

template <bool kBug>
__global__ void waits_for_stale_parity(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  int sum = 0;
  for (int turn = 0; turn < 2; ++turn) {
    if (is_leader()) load_tile(tile, &b.in_map, turn, &full);
    mbarrier_wait(&full, kBug ? 0 : turn);
    sum += load_shared(tile + threadIdx.x);
    fence_async_shared();
    __syncthreads();
  }
  mbarrier_wait(&full, 1);
  b.out[threadIdx.x] = sum;
}
TWIN(5, waits_for_stale_parity, sum_of_two_tiles);

// The tiles have a buffer each, so no data races. But a slow thread finds the parity back at 0.
template <bool kBug>
__global__ void waiter_is_lapped(BUFFERS b) {
  __shared__ alignas(128) int tiles[2][kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) load_tile(tiles[0], &b.in_map, 0, &full);
  mbarrier_wait(&full, 0);
  if (!kBug) __syncthreads();
  if (is_leader()) load_tile(tiles[1], &b.in_map, 1, &full);
  mbarrier_wait(&full, 1);
  b.out[threadIdx.x] = tiles[0][threadIdx.x] + tiles[1][threadIdx.x];
}
TWIN(5, waiter_is_lapped, sum_of_two_tiles);

// Keeps a warp busy for so long that no schedule shows the wrong result.
__device__ void dawdle(const Buffers& b) {
  for (int turn = 0; turn < 200; ++turn) (void)*static_cast<const volatile int*>(b.in + turn % 32);
}

template <bool kBug>
__global__ void waiter_is_a_phase_early(BUFFERS b) {
  __shared__ alignas(128) int tiles[2][kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) {
    load_tile(tiles[0], &b.in_map, 0, &full);
    mbarrier_wait(&full, 0);
    load_tile(tiles[1], &b.in_map, 1, &full);
  }
  if (!kBug) __syncthreads();
  __syncwarp();
  if (threadIdx.x >= 32) dawdle(b);
  mbarrier_wait(&full, 1);
  b.out[threadIdx.x] = tiles[0][threadIdx.x] + tiles[1][threadIdx.x];
}
TWIN(5, waiter_is_a_phase_early, sum_of_two_tiles);

template <bool kBug>
__global__ void initialised_again_under_a_waiter(BUFFERS b) {
  __shared__ alignas(128) int tiles[2][kTile];
  __shared__ uint64_t full;
  for (int turn = 0; turn < 2; ++turn) {
    set_up_mbarrier(&full, 1);
    if (is_leader()) load_tile(tiles[turn], &b.in_map, turn, &full);
    mbarrier_wait(&full, 0);
    if (threadIdx.x < 32) dawdle(b);
    if (!kBug) __syncthreads();
  }
  b.out[threadIdx.x] = tiles[0][threadIdx.x] + tiles[1][threadIdx.x];
}
TWIN(5, initialised_again_under_a_waiter, sum_of_two_tiles);

template <bool kBug>
__global__ void answer_of_a_test_is_ignored(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (is_leader()) load_tile(tile, &b.in_map, 0, &full);
  dawdle(b);
  if (kBug) (void)mbarrier_test(&full, 0);
  if (!kBug) mbarrier_wait(&full, 0);
  b.out[threadIdx.x] = tile[threadIdx.x];
}
TWIN(5, answer_of_a_test_is_ignored, input);

template <bool kBug>
__global__ void named_barrier_gets_second_arrival(BUFFERS b) {
  constexpr int kFilled = 1;
  constexpr int kTaken = 2;
  __shared__ int rows[2][32];
  const int lane = threadIdx.x % 32;
  for (int turn = 0; turn < 2; ++turn) {
    if (threadIdx.x < 32) {
      rows[turn][lane] = b.in[turn * 32 + lane];
      barrier_arrive(kFilled, 64);
      if (!kBug) barrier_sync(kTaken, 64);
    } else {
      barrier_sync(kFilled, 64);
      b.out[turn * 32 + lane] = rows[turn][lane];
      if (!kBug) barrier_arrive(kTaken, 64);
    }
  }
}
TWIN(5, named_barrier_gets_second_arrival, input, {.outputs = 64, .threads = 64});

}  // namespace
}  // namespace lockstep::twins
