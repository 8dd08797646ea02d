// Things that look like hazards, and that correct kernels do.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "primitives.cuh"
#include "twins.h"

namespace lockstep::twins {
namespace {

__global__ void equal_stores(Buffers b) {
  __shared__ int limit;
  limit = b.in[4];
  keep_accesses();
  b.out[0] = limit;
}

__global__ void empty_copy_from_nowhere(Buffers b) {
  __shared__ int4 tile[64];
  const bool present = threadIdx.x == 63;
  copy_async(&tile[threadIdx.x], present ? b.in : b.freed - 1000, present ? 16 : 0);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
  b.out[threadIdx.x] = tile[63].y + tile[threadIdx.x].w;
}

__global__ void last_block_by_acq_rel(Buffers b) {
  b.fresh[blockIdx.x * blockDim.x + threadIdx.x] = b.in[blockIdx.x];
  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && increment_acq_rel(b.flags) == gridDim.x - 1)) return;
  for (unsigned block = 0; block < gridDim.x; ++block) {
    b.out[threadIdx.x] += b.fresh[block * blockDim.x + 63 - threadIdx.x];
  }
}

// Each block waits for the running total of the one before, which travels in the flag itself.
__global__ void chained_scan(Buffers b) {
  int before = 0;
  while (blockIdx.x > 0 && before == 0) before = load_volatile(b.flags + blockIdx.x - 1);
  store_volatile(b.flags + blockIdx.x, before + b.in[blockIdx.x]);
  if (blockIdx.x == gridDim.x - 1) b.out[0] = before;
}

__global__ void lanes_take_turns(Buffers b) {
  while (load_acquire(b.flags) != threadIdx.x) continue;
  b.out[0] += 1;
  store_release(b.flags, threadIdx.x + 1);
}

__global__ void mbarrier_pipeline(Buffers b) {
  __shared__ uint64_t full, empty;
  __shared__ int tile[32];
  if (threadIdx.x == 0) {
    mbarrier_init(&full, 1);
    mbarrier_init(&empty, 32);
  }
  __syncthreads();
  for (int pass = 0; pass < 8; ++pass) {
    if (threadIdx.x >= 32) {
      if (pass > 0) mbarrier_wait(&empty, (pass - 1) % 2);
      tile[threadIdx.x - 32] = b.in[pass];
      __syncwarp();
      if (threadIdx.x == 32) mbarrier_arrive(&full);
    } else {
      mbarrier_wait(&full, pass % 2);
      b.out[threadIdx.x] += tile[31 - threadIdx.x];
      mbarrier_arrive(&empty);
    }
  }
}

__global__ void widened_load(Buffers b) {
  if (threadIdx.x < 3) b.fresh[threadIdx.x] = b.in[threadIdx.x];
  __syncthreads();
  int4 four;
  asm volatile(".pragma \"used_bytes_mask 4095\";\n ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "l"(b.fresh)
               : "memory");
  b.out[threadIdx.x] = four.x + four.y + four.z;
}

__global__ void early_return(Buffers b) {
  __shared__ int tile[64];
  tile[threadIdx.x] = b.in[threadIdx.x];
  if (threadIdx.x >= 20) return;
  __syncthreads();
  b.out[threadIdx.x] = tile[19 - threadIdx.x];
}

// The compiler merges the two stores, which makes the early return look like a skipped barrier.
__global__ void early_return_after_a_store(Buffers b) {
  __shared__ int tile[64];
  int* result = b.out + threadIdx.x;
  if (threadIdx.x >= 32) {
    *result = 0;
    return;
  }
  tile[threadIdx.x] = b.in[threadIdx.x];
  __syncthreads();
  *result = tile[31 - threadIdx.x];
}

__device__ __noinline__ void finish(Buffers b, int value) { b.out[threadIdx.x] = value; }

__global__ void early_return_through_a_call(Buffers b) {
  if (threadIdx.x >= 40) return finish(b, 0);
  __syncthreads();
  finish(b, b.in[1]);
}

// The others make the same call in the next pass, which is no sign that it lies past the barrier.
__global__ void call_and_return_in_a_loop(Buffers b) {
#pragma unroll 1
  for (int pass = 0; pass < b.in[1]; ++pass) {
    const bool leaves = threadIdx.x >= 32;
    if (pass == b.in[0] - threadIdx.x / 32) finish(b, 7);
    if (leaves && b.in[pass] != 0) return;
    __syncthreads();
  }
}

// How NVIDIA's programming guide builds an atomic of its own.
__global__ void compare_and_swap_loop(Buffers b) {
  int old = b.out[0];
  int assumed = 0;
  do {
    assumed = old;
    old = atomicCAS(b.out, assumed, assumed + 2);
  } while (old != assumed);
}

__global__ void look_before_maximum(Buffers b) {
  if (b.in[threadIdx.x] > b.out[0]) atomicMax(b.out, b.in[threadIdx.x]);
}

// How a maximum of floats is built from the integer atomics.
__global__ void look_before_signed_maximum(Buffers b) {
  const int value = b.in[threadIdx.x];
  if (value <= b.out[0]) return;
  if (value >= 0) {
    atomicMax(b.out, value);
  } else {
    atomicMin(reinterpret_cast<unsigned*>(b.out), value);
  }
}

__global__ void tile_of_two_warps(Buffers b) {
  namespace cg = cooperative_groups;
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  const int sum = cg::reduce(tile, b.in[threadIdx.x], cg::plus<int>());
  b.out[threadIdx.x] = sum + cg::reduce(tile, b.in[threadIdx.x], cg::greater<int>());
}

}  // namespace

std::vector<Construct> constructs() {
  return {
      {"EqualStores", equal_stores, 5, {8}},
      {"EmptyCopyFromNowhere", empty_copy_from_nowhere, 2},
      {"LastBlockByAcqRel", last_block_by_acq_rel, 1 + 2 + 3 + 4, {4}},
      {"ChainedScan", chained_scan, 39 * 40 / 2, {40}},
      {"LanesTakeTurns", lanes_take_turns, 40, {1, 40}},
      {"MbarrierPipeline", mbarrier_pipeline, 8 * 9 / 2},
      {"WidenedLoad", widened_load, 1 + 2 + 3},
      {"CompareAndSwapLoop", compare_and_swap_loop, 2 * 2 * 64, {2}},
      {"LookBeforeMaximum", look_before_maximum, 64, {2}},
      {"LookBeforeSignedMaximum", look_before_signed_maximum, 64, {2}},
      {"TileOfTwoWarps", tile_of_two_warps, 64 * 65 / 2 + 64, {1, 128}},
      {"EarlyReturnThroughACall", early_return_through_a_call, 2},
      {"CallAndReturnInALoop", call_and_return_in_a_loop, 7},
      {"EarlyReturn", early_return, 20},
      {"EarlyReturnAfterAStore", early_return_after_a_store, 32},
  };
}

}  // namespace lockstep::twins
