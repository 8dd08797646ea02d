// Hazards of clusters: the lifetime of a peer's shared memory and the scope of its ordering (rule
// 8), and barriers that peers signal (5).
#include "programs.cuh"

namespace lockstep::twins {
namespace {

constexpr Shape kPair{.outputs = 2 * kTile, .blocks = 2, .cluster = 2};
constexpr uint16_t kBothBlocks = 0b11;

int swapped_tiles(int index) { return input(index ^ kTile); }
int first_tile_twice(int index) { return input(index % kTile); }

__device__ int peer() { return cluster_rank() ^ 1; }
__device__ unsigned own_item() { return blockIdx.x * kTile + threadIdx.x; }

__device__ void set_up_cluster_mbarrier(const uint64_t* barrier, int count) {
  set_up_mbarrier(barrier, count);
  cluster_sync();
}

__device__ void publish_own_tile(int* tile, const int* source) {
  tile[threadIdx.x] = source[own_item()];
  fence_async_shared();
}

// ---- Rule 8 ----

template <bool kBug>
__global__ void peer_written_before_it_starts(BUFFERS b) {
  __shared__ int tile[kTile];
  if (!kBug) cluster_sync();
  store_to_peer(tile + threadIdx.x, peer(), b.in[own_item()]);
  cluster_sync();
  b.out[own_item()] = tile[threadIdx.x];
}
TWIN(8, peer_written_before_it_starts, swapped_tiles, kPair);

// A relaxed arrival is enough to show that a peer has started, but only after the wait.
template <bool kBug>
__global__ void peer_written_before_cluster_wait(BUFFERS b) {
  __shared__ int tile[kTile];
  cluster_arrive_relaxed();
  if (!kBug) cluster_wait();
  store_to_peer(tile + threadIdx.x, peer(), b.in[own_item()]);
  if (kBug) cluster_wait();
  cluster_sync();
  b.out[own_item()] = tile[threadIdx.x];
}
TWIN(8, peer_written_before_cluster_wait, swapped_tiles, kPair);

template <bool kBug>
__global__ void peer_read_after_it_exits(BUFFERS b) {
  __shared__ int tile[kTile];
  tile[threadIdx.x] = b.in[own_item()];
  cluster_sync();
  b.out[own_item()] = load_from_peer(tile + threadIdx.x, peer());
  if (!kBug) cluster_sync();
}
TWIN(8, peer_read_after_it_exits, swapped_tiles, kPair);

// As a pipeline's consumer releases its last stage, for which no producer waits.
template <bool kBug>
__global__ void peer_signalled_after_it_exits(BUFFERS b) {
  __shared__ uint64_t empty;
  set_up_cluster_mbarrier(&empty, 1);
  b.out[own_item()] = b.in[own_item()];
  if (threadIdx.x != 0) return;
  arrive_at_peer(&empty, peer());
  if (!kBug) wait_for_peers(&empty, 0);
}
TWIN(8, peer_signalled_after_it_exits, input, kPair);

template <bool kBug>
__global__ void block_barrier_orders_peers(BUFFERS b) {
  __shared__ int tile[kTile];
  tile[threadIdx.x] = 0;
  cluster_sync();
  store_to_peer(tile + threadIdx.x, peer(), b.in[own_item()]);
  kBug ? __syncthreads() : cluster_sync();
  b.out[own_item()] = tile[threadIdx.x];
  cluster_sync();
}
TWIN(8, block_barrier_orders_peers, swapped_tiles, kPair);

template <bool kBug>
__global__ void relaxed_cluster_barrier_orders_data(BUFFERS b) {
  __shared__ int tile[kTile];
  tile[threadIdx.x] = b.in[own_item()];
  kBug ? cluster_arrive_relaxed() : cluster_arrive();
  cluster_wait();
  b.out[own_item()] = load_from_peer(tile + threadIdx.x, peer());
  cluster_sync();
}
TWIN(8, relaxed_cluster_barrier_orders_data, swapped_tiles, kPair);

template <bool kReleasesToCluster, bool kAcquiresFromCluster>
__device__ void swap_through_mbarrier(const Buffers& b) {
  __shared__ int tile[kTile];
  __shared__ uint64_t full;
  set_up_cluster_mbarrier(&full, kTile);
  store_to_peer(tile + threadIdx.x, peer(), b.in[own_item()]);
  if (kReleasesToCluster) {
    arrive_at_peer(&full, peer());
  } else {
    asm volatile("mbarrier.arrive.release.cta.shared::cluster.b64 _, [%0];"
                 :
                 : "r"(peer_address(&full, peer()))
                 : "memory");
  }
  kAcquiresFromCluster ? wait_for_peers(&full, 0) : mbarrier_wait(&full, 0);
  b.out[own_item()] = tile[threadIdx.x];
  cluster_sync();
}

template <bool kBug>
__global__ void remote_arrival_has_block_scope(BUFFERS b) {
  swap_through_mbarrier<!kBug, true>(b);
}
TWIN(8, remote_arrival_has_block_scope, swapped_tiles, kPair);

template <bool kBug>
__global__ void wait_for_peer_has_block_scope(BUFFERS b) {
  swap_through_mbarrier<true, !kBug>(b);
}
TWIN(8, wait_for_peer_has_block_scope, swapped_tiles, kPair);

// Four blocks are two clusters, and a fence of cluster scope does not reach the other one.
template <bool kBug>
__global__ void cluster_scope_spans_two_clusters(BUFFERS b) {
  int* flag = b.spare;
  if (blockIdx.x == 0) {
    b.in[0] = 42;
    kBug ? fence_cluster() : __threadfence();
    store_volatile(flag, 1);
  } else if (blockIdx.x == 2) {
    while (load_acquire(flag) != 1) continue;
    b.out[0] = b.in[0];
  }
}
TWIN(8, cluster_scope_spans_two_clusters, [](int) { return 42; },
     {.outputs = 1, .threads = 1, .blocks = 4, .cluster = 2});

template <bool kBug>
__global__ void multicast_overwrites_tile_of_peer(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full[2];
  set_up_mbarrier(&full[0], 1);
  set_up_cluster_mbarrier(&full[1], 1);
  int sum = 0;
  for (int turn = 0; turn < 2; ++turn) {
    if (threadIdx.x == 0) arrive_expecting(&full[turn], kTileBytes);
    if (own_item() == 0) {
      tensor_multicast(tile, &b.in_map, 0, turn * kTileRows, &full[turn], kBothBlocks);
    }
    mbarrier_wait(&full[turn], 0);
    sum += load_shared(tile + threadIdx.x);
    fence_async_shared();
    kBug ? __syncthreads() : cluster_sync();
  }
  b.out[own_item()] = sum;
  cluster_sync();
}
TWIN(
    8, multicast_overwrites_tile_of_peer, [](int index) { return sum_of_two_tiles(index % kTile); },
    kPair);

// The second block has no use for the tile, but must not leave before it lands.
template <bool kBug>
__global__ void multicast_outlives_peer(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, 1);
  if (threadIdx.x == 0) arrive_expecting(&full, kTileBytes);
  cluster_sync();
  if (own_item() == 0) tensor_multicast(tile, &b.in_map, 0, 0, &full, kBothBlocks);
  if (blockIdx.x == 0 || !kBug) mbarrier_wait(&full, 0);
  if (blockIdx.x == 0) b.out[threadIdx.x] = tile[threadIdx.x];
  if (!kBug) cluster_sync();
}
TWIN(8, multicast_outlives_peer, input, {.blocks = 2, .cluster = 2});

template <bool kBug>
__global__ void warps_skip_cluster_barrier(BUFFERS b) {
  if (!kBug || threadIdx.x < 32) cluster_sync();
  b.out[own_item()] = b.in[own_item()];
}
TWIN(8, warps_skip_cluster_barrier, input, kPair);

template <bool kBug>
__global__ void block_skips_cluster_barrier(BUFFERS b) {
  if (!kBug || cluster_rank() == 0) cluster_sync();
  b.out[own_item()] = b.in[own_item()];
}
TWIN(8, block_skips_cluster_barrier, input, kPair);

template <bool kBug>
__global__ void block_skips_first_cluster_barrier(BUFFERS b) {
  if (!kBug || cluster_rank() == 0) cluster_sync();
  b.out[own_item()] = b.in[own_item()];
  cluster_sync();
}
TWIN(8, block_skips_first_cluster_barrier, input, kPair);

template <bool kBug>
__global__ void own_barrier_follows_skipped_one(BUFFERS b) {
  if (!kBug || cluster_rank() == 0) cluster_sync();
  b.out[own_item()] = b.in[own_item()];
  __syncthreads();
}
TWIN(8, own_barrier_follows_skipped_one, input, kPair);

// ---- Rule 5 ----

template <bool kBug>
__global__ void relaxed_barrier_lacks_init_fence(BUFFERS b) {
  __shared__ uint64_t ready;
  if (threadIdx.x == 0) {
    mbarrier_init(&ready, 1);
    if (!kBug) fence_mbarrier_init();
  }
  __syncthreads();
  cluster_arrive_relaxed();
  cluster_wait();
  if (threadIdx.x == 0) arrive_at_peer(&ready, peer());
  wait_for_peers(&ready, 0);
  b.out[own_item()] = b.in[own_item()];
  cluster_sync();
}
TWIN(5, relaxed_barrier_lacks_init_fence, input, kPair);

template <bool kBug>
__global__ void multicast_precedes_init_of_peer(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  cluster_sync();
  set_up_mbarrier(&full, 1);
  if (!kBug) cluster_sync();
  if (threadIdx.x == 0) arrive_expecting(&full, kTileBytes);
  if (own_item() == 0) tensor_multicast(tile, &b.in_map, 0, 0, &full, kBothBlocks);
  mbarrier_wait(&full, 0);
  b.out[own_item()] = tile[threadIdx.x];
  cluster_sync();
}
TWIN(5, multicast_precedes_init_of_peer, first_tile_twice, kPair);

// A cluster barrier does not wait for st.async.
template <bool kBug>
__global__ void async_store_read_before_phase(BUFFERS b) {
  __shared__ int tile[kTile];
  __shared__ uint64_t full;
  tile[threadIdx.x] = 0;
  fence_async_shared();
  set_up_cluster_mbarrier(&full, 1);
  if (threadIdx.x == 0) arrive_expecting(&full, kTileBytes);
  store_to_peer_async(tile + threadIdx.x, peer(), b.in[own_item()], &full);
  kBug ? cluster_sync() : wait_for_peers(&full, 0);
  b.out[own_item()] = load_shared(tile + threadIdx.x);
  wait_for_peers(&full, 0);
  cluster_sync();
}
TWIN(5, async_store_read_before_phase, swapped_tiles, kPair);

// ---- Constructs ----

__global__ void exit_after_cluster_arrival(BUFFERS b) {
  cluster_arrive();
  if (threadIdx.x < 32) cluster_wait();
  b.out[own_item()] = b.in[own_item()];
}
CONSTRUCT(exit_after_cluster_arrival, input, kPair);

__global__ void return_before_cluster_barrier(BUFFERS b) {
  b.out[own_item()] = b.in[own_item()];
  if (threadIdx.x >= 32) return;
  cluster_sync();
  b.spare[own_item()] = 0;
}
CONSTRUCT(return_before_cluster_barrier, input, kPair);

__global__ void each_role_has_its_cluster_barrier(BUFFERS b) {
  if (cluster_rank() == 0) {
    b.out[own_item()] = b.in[own_item()];
    cluster_sync();
  } else {
    cluster_sync();
    b.out[own_item()] = b.in[own_item()];
  }
  cluster_sync();
}
CONSTRUCT(each_role_has_its_cluster_barrier, input, kPair);

// Each of four blocks loads one row for all. Bytes may land before their block expects them.
__global__ void blocks_multicast_a_row_each(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  set_up_cluster_mbarrier(&full, 1);
  if (threadIdx.x == 0) {
    const int start = cluster_rank() * kColumns;
    arrive_expecting(&full, kTileBytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1], %2, [%3], %4;"
        :
        : "r"(shared_address(tile + start)), "l"(__cvta_generic_to_global(b.in + start)),
          "n"(kTileBytes / 4), "r"(shared_address(&full)), "h"(uint16_t{0b1111})
        : "memory");
  }
  mbarrier_wait(&full, 0);
  b.out[own_item()] = tile[threadIdx.x];
  cluster_sync();
}
CONSTRUCT(blocks_multicast_a_row_each, first_tile_twice,
          {.outputs = 8 * kTile, .blocks = 8, .cluster = 4});

// The blocks of odd rank get the tile, and the one that loads it does not.
__global__ void multicast_leaves_out_its_issuer(BUFFERS b) {
  __shared__ alignas(128) int tile[kTile];
  __shared__ uint64_t full;
  publish_own_tile(tile, b.spare);
  set_up_cluster_mbarrier(&full, 1);
  if (own_item() == 0) tensor_multicast(tile, &b.in_map, 0, 0, &full, 0b1010);
  if (cluster_rank() % 2 == 1) {
    if (threadIdx.x == 0) arrive_expecting(&full, kTileBytes);
    mbarrier_wait(&full, 0);
  }
  cluster_sync();
  b.out[own_item()] = tile[threadIdx.x];
}
CONSTRUCT(multicast_leaves_out_its_issuer,
          [](int index) { return index / kTile % 2 == 1 ? input(index % kTile) : spare(index); },
          {.outputs = 4 * kTile, .blocks = 4, .cluster = 4});

__global__ void bulk_copy_to_peer(BUFFERS b) {
  __shared__ alignas(128) int sent[kTile];
  __shared__ alignas(128) int received[kTile];
  __shared__ uint64_t full;
  publish_own_tile(sent, b.in);
  set_up_cluster_mbarrier(&full, 1);
  if (threadIdx.x == 0) {
    arrive_expecting(&full, kTileBytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes "
        "[%0], [%1], %2, [%3];"
        :
        : "r"(peer_address(received, peer())), "r"(shared_address(sent)), "n"(kTileBytes),
          "r"(peer_address(&full, peer()))
        : "memory");
  }
  wait_for_peers(&full, 0);
  b.out[own_item()] = received[threadIdx.x];
  cluster_sync();
}
CONSTRUCT(bulk_copy_to_peer, swapped_tiles, kPair);

// Without the attribute, each block is a cluster of one, and its own peer.
__global__ void cluster_of_one(BUFFERS b) {
  __shared__ int tile[kTile];
  __shared__ uint64_t full;
  set_up_mbarrier(&full, kTile);
  store_to_peer(tile + kTile - 1 - threadIdx.x, cluster_rank(), b.in[threadIdx.x]);
  arrive_at_peer(&full, cluster_rank());
  mbarrier_wait(&full, 0);
  b.out[own_item()] = tile[threadIdx.x];
}
CONSTRUCT(cluster_of_one, [](int index) { return reversed_input(index % kTile); },
          {.outputs = 2 * kTile, .blocks = 2});

}  // namespace
}  // namespace lockstep::twins
