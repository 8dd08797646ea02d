// Bugs between the threads of one block: shared races, barriers and deadlocks.
#include "primitives.cuh"
#include "twins.h"

namespace lockstep::twins {
namespace {

template <bool kBug>
__global__ void reverse(Buffers b) {
  __shared__ int tile[64];
  tile[threadIdx.x] = b.in[threadIdx.x];
  if (!kBug) __syncthreads();
  b.out[threadIdx.x] = tile[63 - threadIdx.x];
}

template <bool kBug>
__global__ void scratch_reused_next_pass(Buffers b) {
  __shared__ int partial[2];
  int total = 0;
  for (int pass = 0; pass < b.in[1]; ++pass) {
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = b.in[pass];
    __syncthreads();
    total += partial[0] + partial[1];
    if (!kBug) __syncthreads();
  }
  b.out[threadIdx.x] = total;
}

template <bool kBug>
__global__ void histogram(Buffers b) {
  __shared__ int bins[4];
  if (threadIdx.x < 4) bins[threadIdx.x] = 0;
  __syncthreads();
  int* bin = &bins[b.in[threadIdx.x] % 4];
  if (kBug) {
    ++*bin;
  } else {
    atomicAdd(bin, 1);
  }
  __syncthreads();
  b.out[threadIdx.x] = bins[threadIdx.x % 4];
}

// The load leads to an atomicMax too, but to one in other memory.
template <bool kBug>
__global__ void maximum_of_block(Buffers b) {
  __shared__ int most;
  if (threadIdx.x == 0) most = 0;
  __syncthreads();
  atomicMax(&most, b.in[threadIdx.x]);
  if (!kBug) __syncthreads();
  if (threadIdx.x == 0) atomicMax(b.out, most);
}

// The load leads to the same kind of atomic in the same memory, but at another address.
template <bool kBug>
__global__ void index_of_minimum(Buffers b) {
  __shared__ int least, index;
  if (threadIdx.x == 0) least = index = 1000;
  __syncthreads();
  const int value = b.in[63 - threadIdx.x];
  atomicMin(&least, value);
  if (!kBug) __syncthreads();
  if (value == least) atomicMin(&index, threadIdx.x);
  __syncthreads();
  b.out[threadIdx.x] = index;
}

// The warp that loads a stale zero does nothing more, but only because of that zero.
template <bool kBug>
__global__ void stale_count_skips_the_store(Buffers b) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if (b.in[threadIdx.x] > 32) atomicAdd(&count, 1);
  if (!kBug) __syncthreads();
  if (threadIdx.x == 0 && count > 0) b.out[0] = count;
}

// Both warps load the total before it is sure to be there, and one goes on to store it.
template <bool kBug, unsigned kStorer>
__global__ void loaded_by_all(Buffers b) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  if (threadIdx.x == 0) total = b.in[0];
  __syncwarp();
  if (!kBug) __syncthreads();
  const int seen = load_shared(&total);
  if (threadIdx.x == kStorer) b.out[0] = seen;
}

// Lanes may lose updates in the scratch of cooperative groups, but in nothing else.
template <bool kBug>
__global__ void histogram_beside_reserved_scratch(Buffers b) {
  __shared__ int bins[4];
  asm volatile("mov.u32 %0, %%reserved_smem_offset_1;" : "=r"(b.flags[threadIdx.x]));
  if (threadIdx.x < 4) bins[threadIdx.x] = 0;
  __syncwarp();
  if (kBug || threadIdx.x < 4) ++bins[b.in[threadIdx.x] % 4];
  __syncwarp();
  b.out[threadIdx.x] = bins[threadIdx.x % 4];
}

template <bool kBug>
__global__ void every_lane_stores(Buffers b) {
  __shared__ int chosen;
  if (kBug || threadIdx.x == 0) chosen = b.in[threadIdx.x];
  __syncthreads();
  b.out[threadIdx.x] = chosen;
}

template <bool kBug>
__global__ void one_shared_byte(Buffers b) {
  __shared__ unsigned char bytes[64];
  bytes[threadIdx.x] = b.in[threadIdx.x];
  __syncwarp();
  const unsigned last = kBug ? 32 : 31;
  if (threadIdx.x < 32) b.out[threadIdx.x] = bytes[min(threadIdx.x + 1, last)];
}

template <bool kBug>
__global__ void implicit_warp_sync(Buffers b) {
  __shared__ int tile[32];
  tile[threadIdx.x] = b.in[threadIdx.x];
  if (!kBug) __syncwarp();
  b.out[threadIdx.x] = tile[threadIdx.x ^ 1];
}

template <bool kBug>
__global__ void half_warp_sync(Buffers b) {
  __shared__ int tile[32];
  tile[threadIdx.x] = b.in[threadIdx.x];
  __syncwarp(threadIdx.x < 16 ? 0x0000ffff : 0xffff0000);
  b.out[threadIdx.x] = tile[threadIdx.x ^ (kBug ? 16 : 8)];
}

template <bool kBug>
__global__ void copy_read_too_early(Buffers b) {
  __shared__ int4 stages[2][32];
  for (auto& stage : stages) {
    copy_async(&stage[threadIdx.x], b.in + 4 * threadIdx.x);
    commit_copies();
  }
  wait_for_copies<kBug ? 1 : 0>();
  b.out[threadIdx.x] = stages[1][threadIdx.x].x;
  wait_for_copies<0>();
}

template <bool kBug>
__global__ void barrier_before_the_wait(Buffers b) {
  __shared__ int4 tile[64];
  copy_async(&tile[threadIdx.x], b.in + 4 * threadIdx.x);
  commit_copies();
  if (kBug) __syncthreads();
  wait_for_copies<0>();
  if (!kBug) __syncthreads();
  b.out[threadIdx.x] = tile[63 - threadIdx.x].x;
}

template <bool kBug>
__global__ void stage_refilled_while_read(Buffers b) {
  __shared__ int4 tile[64];
  for (int pass = 0; pass < 2; ++pass) {
    copy_async(&tile[threadIdx.x], b.in + 4 * (threadIdx.x ^ pass));
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
    b.out[threadIdx.x] += tile[63 - threadIdx.x].x;
    if (!kBug) __syncthreads();
  }
}

template <bool kBug>
__global__ void producer_runs_ahead(Buffers b) {
  __shared__ uint64_t full[2], empty;
  __shared__ int tile[32];
  if (threadIdx.x == 0) {
    for (const uint64_t* barrier : {full, full + 1, &empty}) mbarrier_init(barrier, 32);
  }
  __syncthreads();
  for (int pass = 0; pass < 2; ++pass) {
    if (threadIdx.x < 32) {
      if (!kBug && pass > 0) mbarrier_wait(&empty, 0);
      tile[threadIdx.x] = b.in[threadIdx.x + pass];
      mbarrier_arrive(&full[pass]);
    } else {
      mbarrier_wait(&full[pass], 0);
      b.out[threadIdx.x] += tile[63 - threadIdx.x];
      if (pass == 0) mbarrier_arrive(&empty);
    }
  }
}

template <bool kBug>
__global__ void arrives_before_storing(Buffers b) {
  __shared__ int tile[32];
  if (threadIdx.x < 32) {
    if (kBug) barrier_arrive(1, 64);
    tile[threadIdx.x] = b.in[threadIdx.x];
    if (!kBug) barrier_arrive(1, 64);
  } else if (threadIdx.x < 64) {
    barrier_sync(1, 64);
    b.out[threadIdx.x] = tile[threadIdx.x - 32];
  }
}

template <bool kBug>
__global__ void barrier_in_each_branch(Buffers b) {
  if (threadIdx.x < 32) {
    b.out[threadIdx.x] = 1;
    if (kBug) __syncthreads();
    b.flags[threadIdx.x] = b.in[0];
  } else {
    atomicAdd(b.out + 64, 1);
    if (kBug) __syncthreads();
    atomicAdd(b.out + 65, 1);
  }
  __syncthreads();
}

template <bool kBug, unsigned kThreads>
__global__ void barrier_for_some(Buffers b) {
  if (!kBug || threadIdx.x < kThreads) __syncthreads();
  b.out[threadIdx.x] = 1;
}

template <bool kBug>
__global__ void skipper_goes_further(Buffers b) {
  if (!kBug || threadIdx.x >= 32) __syncthreads();
  b.out[threadIdx.x] = 1;
  if (threadIdx.x == 0) b.flags[0] = 1;
}

__device__ __noinline__ void synchronise() { __syncthreads(); }
__device__ __noinline__ void store_one(int* items) { items[threadIdx.x] = 1; }

template <bool kBug>
__global__ void called_barrier_for_some(Buffers b) {
  if (!kBug || threadIdx.x < 32) synchronise();
  b.out[threadIdx.x] = 1;
}

template <bool kBug>
__global__ void barrier_for_some_between_calls(Buffers b) {
  store_one(b.flags);
  if (!kBug || threadIdx.x < 32) __syncthreads();
  store_one(b.out);
}

template <bool kBug>
__global__ void first_of_two_calls_for_some(Buffers b) {
  if (!kBug || threadIdx.x < 32) synchronise();
  b.out[threadIdx.x] = 1;
  synchronise();
}

__device__ __forceinline__ void synchronise_inline() { __syncthreads(); }

template <bool kBug>
__global__ void first_of_two_inlined_for_some(Buffers b) {
  if (!kBug || threadIdx.x < 32) synchronise_inline();
  b.out[threadIdx.x] = 1;
  synchronise_inline();
}

template <bool kBug>
__global__ void last_pass_for_some(Buffers b) {
#pragma unroll 1
  for (int pass = 0; pass < b.in[1]; ++pass) {
    if (pass < b.in[kBug ? threadIdx.x / 32 : 0]) __syncthreads();
    store_volatile(b.out + threadIdx.x, pass);
  }
}

template <bool kBug>
__global__ void extra_barrier_in_one_warp(Buffers b) {
  for (int tile = 0; tile < b.in[1]; ++tile) {
    if (!kBug || threadIdx.x < 32) __syncthreads();
    b.out[threadIdx.x] += tile;
    __syncthreads();
  }
}

template <bool kBug>
__global__ void barrier_in_another_pass(Buffers b) {
#pragma unroll 1
  for (int pass = 0; pass < b.in[2]; ++pass) {
    if (pass == b.in[kBug ? threadIdx.x / 32 : 0]) __syncthreads();
    store_volatile(b.out + threadIdx.x, pass);
  }
}

template <bool kInitialised, bool kOrdered>
__global__ void mbarrier_used_early(Buffers b) {
  __shared__ uint64_t barrier;
  if (kInitialised && threadIdx.x == 0) mbarrier_init(&barrier, 64);
  if (kOrdered) __syncthreads();
  __syncwarp();
  mbarrier_arrive(&barrier);
  b.out[threadIdx.x] = 1;
}

template <bool kBug>
__global__ void crossed_barriers(Buffers b) {
  barrier_sync(kBug ? 1 + threadIdx.x / 32 : 1, 64);
  b.out[threadIdx.x] = 1;
}

template <bool kBug>
__global__ void shuffle_against_barrier(Buffers b) {
  int value = b.in[threadIdx.x];
  if (threadIdx.x % 32 < 16) value = __shfl_xor_sync(kBug ? 0xffffffff : 0xffff, value, 1);
  __syncthreads();
  b.out[threadIdx.x] = value;
}

template <bool kBug>
__global__ void mbarrier_expects_too_many(Buffers b) {
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0) mbarrier_init(&barrier, kBug ? 65 : 64);
  __syncthreads();
  mbarrier_arrive(&barrier);
  mbarrier_wait(&barrier, 0);
  b.out[threadIdx.x] = 1;
}

}  // namespace

std::vector<Twin> block_twins() {
  const std::string race = "shared-race";
  const std::string divergence = "barrier-divergence";
  const Shape warp = {1, 32};
  return {
      {"Reverse", race, reverse<true>, reverse<false>},
      {"ScratchReusedNextPass", race, scratch_reused_next_pass<true>,
       scratch_reused_next_pass<false>},
      {"Histogram", race, histogram<true>, histogram<false>},
      {"HistogramOfOneWarp", race, histogram<true>, histogram<false>, warp},
      {"MaximumOfBlock", race, maximum_of_block<true>, maximum_of_block<false>},
      {"IndexOfMinimum", race, index_of_minimum<true>, index_of_minimum<false>},
      {"StaleCountSkipsTheStore", race, stale_count_skips_the_store<true>,
       stale_count_skips_the_store<false>},
      {"LoadedByAllStoredByOne", race, loaded_by_all<true, 32>, loaded_by_all<true, 0>},
      {"LoadedByAllStoredByAnother", race, loaded_by_all<true, 32>, loaded_by_all<false, 32>},
      {"HistogramBesideReservedScratch", race, histogram_beside_reserved_scratch<true>,
       histogram_beside_reserved_scratch<false>, warp},
      {"EveryLaneStores", race, every_lane_stores<true>, every_lane_stores<false>, warp},
      {"OneSharedByte", race, one_shared_byte<true>, one_shared_byte<false>},
      {"ImplicitWarpSync", race, implicit_warp_sync<true>, implicit_warp_sync<false>, warp},
      {"HalfWarpSync", race, half_warp_sync<true>, half_warp_sync<false>, warp},
      {"CopyReadTooEarly", race, copy_read_too_early<true>, copy_read_too_early<false>, warp},
      {"BarrierBeforeTheWait", race, barrier_before_the_wait<true>, barrier_before_the_wait<false>},
      {"StageRefilledWhileRead", race, stage_refilled_while_read<true>,
       stage_refilled_while_read<false>},
      {"ProducerRunsAhead", race, producer_runs_ahead<true>, producer_runs_ahead<false>},
      {"ArrivesBeforeStoring",
       race,
       arrives_before_storing<true>,
       arrives_before_storing<false>,
       {1, 96}},
      {"BarrierInEachBranch", divergence, barrier_in_each_branch<true>,
       barrier_in_each_branch<false>},
      {"BarrierForSomeLanes", divergence, barrier_for_some<true, 16>, barrier_for_some<false, 16>,
       warp},
      {"BarrierForSomeWarps", divergence, barrier_for_some<true, 32>, barrier_for_some<false, 32>},
      {"SkipperGoesFurther", divergence, skipper_goes_further<true>, skipper_goes_further<false>},
      {"CalledBarrierForSome", divergence, called_barrier_for_some<true>,
       called_barrier_for_some<false>},
      {"BarrierForSomeBetweenCalls", divergence, barrier_for_some_between_calls<true>,
       barrier_for_some_between_calls<false>},
      {"FirstOfTwoCallsForSome", divergence, first_of_two_calls_for_some<true>,
       first_of_two_calls_for_some<false>},
      {"FirstOfTwoInlinedForSome", divergence, first_of_two_inlined_for_some<true>,
       first_of_two_inlined_for_some<false>},
      {"LastPassForSome", divergence, last_pass_for_some<true>, last_pass_for_some<false>},
      {"ExtraBarrierInOneWarp", divergence, extra_barrier_in_one_warp<true>,
       extra_barrier_in_one_warp<false>},
      {"BarrierInAnotherPass", divergence, barrier_in_another_pass<true>,
       barrier_in_another_pass<false>},
      {"MbarrierNeverInitialised", "uninitialised-read", mbarrier_used_early<false, true>,
       mbarrier_used_early<true, true>},
      {"MbarrierInitialisedLate", "uninitialised-read", mbarrier_used_early<true, false>,
       mbarrier_used_early<true, true>},
      {"CrossedBarriers", "deadlock", crossed_barriers<true>, crossed_barriers<false>},
      {"ShuffleAgainstBarrier", "deadlock", shuffle_against_barrier<true>,
       shuffle_against_barrier<false>},
      {"MbarrierExpectsTooMany", "deadlock", mbarrier_expects_too_many<true>,
       mbarrier_expects_too_many<false>},
  };
}

}  // namespace lockstep::twins
