#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cassert>
#include <cstdio>
#include <cuda/barrier>

#include "language_kernels.h"

namespace lockstep::sim::test {
namespace {

namespace cg = cooperative_groups;

struct Shape {
  __device__ virtual int area(int size) const = 0;

 protected:
  ~Shape() = default;
};
struct Square final : Shape {
  __device__ int area(int size) const override { return size * size; }
};
struct Strip final : Shape {
  __device__ int area(int size) const override { return size; }
};

struct Input {
  int words[kLanguageThreads];
};

__constant__ int kSteps[4] = {7, 3, 9, 1};
__device__ __align__(16) int staged_words[kLanguageThreads];
__device__ LanguageResults all_results[kLanguageThreads];

template <typename T>
__device__ void evaluate(T x, T* values) {
  const T found[] = {exp(x), log(x), sin(x), pow(x, T{1.5}), erf(x), sqrt(x) / x};
  for (const T value : found) *values++ = value;
}

__device__ __noinline__ int area_of(const Shape& shape, int size) { return shape.area(size); }

// Recursion that hands down the address of a local array.
__device__ __noinline__ void sort(int* items, int count) {
  if (count < 2) return;
  sort(items + 1, count - 1);
  for (int i = 1; i < count && items[i - 1] > items[i]; ++i) {
    const int larger = items[i - 1];
    items[i - 1] = items[i];
    items[i] = larger;
  }
}

__device__ void use_groups(const Input& input, LanguageResults& results) {
  const cg::thread_block block = cg::this_thread_block();
  const int rank = static_cast<int>(block.thread_rank());
  results.tile_sum = cg::reduce(cg::tiled_partition<8>(block), rank, cg::plus<int>());
  results.large_tile_sum = cg::reduce(cg::tiled_partition<64>(block), rank, cg::plus<int>());
  results.rank_among_odd =
      rank % 2 == 1 ? static_cast<int>(cg::coalesced_threads().thread_rank()) : -1;

  using Barrier = cuda::barrier<cuda::thread_scope_block>;
  __shared__ __align__(alignof(Barrier)) char barrier_bytes[sizeof(Barrier)];
  auto& barrier = *reinterpret_cast<Barrier*>(barrier_bytes);
  __shared__ int tile[kLanguageThreads];
  __shared__ int tickets;
  if (rank == 0) {
    init(&barrier, kLanguageThreads);
    tickets = 0;
  }
  staged_words[rank] = input.words[rank];
  block.sync();
  atomicAdd_block(&tickets, 2);
  cuda::memcpy_async(&tile[rank], &staged_words[rank], cuda::aligned_size_t<4>(4), barrier);
  barrier.arrive_and_wait();
  results.copied = tile[kLanguageThreads - 1 - rank];
  results.ticket_total = tickets;
}

__global__ void language(const __grid_constant__ Input input) {
  const int thread = static_cast<int>(threadIdx.x);
  LanguageResults& results = all_results[thread];
  const float x = 0.25F + static_cast<float>(thread) / 16;
  evaluate<double>(x, results.doubles);
  evaluate<float>(x, results.floats);
  results.half_exp = __high2float(h2exp(__floats2half2_rn(0, x)));
  results.bfloat16_square = __nv_bfloat16(x) * __nv_bfloat16(x);
  results.from_fp8 = static_cast<float>(__nv_fp8_e4m3(x));

  const Square square;
  const Strip strip;
  results.virtual_call =
      area_of(thread % 3 == 0 ? static_cast<const Shape&>(square) : strip, thread);
  int items[4];
  for (int i = 0; i < 4; ++i) items[i] = kSteps[(i + thread) % 4];
  sort(items, 4);
  results.sorted_local = items[thread % 4];
  use_groups(input, results);
}

__global__ void printing() {
  printf("%u|%5.2f|%-4s|%lld|%c|%#x|%%\n", threadIdx.x, 1.5F * threadIdx.x, "ab", -(1LL << 40), 'z',
         255);
}

__global__ void asserting(int failing_thread) { assert(threadIdx.x != failing_thread); }

}  // namespace

int run_language_kernel(const int* words, LanguageResults* results) {
  Input input;
  for (int i = 0; i < kLanguageThreads; ++i) input.words[i] = words[i];
  language<<<1, kLanguageThreads>>>(input);
  return cudaMemcpyFromSymbol(results, all_results, sizeof all_results);
}

int run_printing_kernel() {
  printing<<<1, 2>>>();
  return cudaDeviceSynchronize();
}

int run_asserting_kernel(int failing_thread) {
  asserting<<<1, 64>>>(failing_thread);
  return cudaDeviceSynchronize();
}

}  // namespace lockstep::sim::test
