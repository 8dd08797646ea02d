// A little of everything that nvcc writes. Its PTX and fat binaries seed the fuzzers.
#include <cuda_fp16.h>

#include <cassert>
#include <cstdio>

struct Table {
  int entries[8];
  float* values;
};

__device__ int numbers[4] = {1, 2, 3};
__device__ int* second_number = &numbers[1];
__constant__ double halves[2] = {0.5, 1.5};

__device__ __noinline__ int triangle(int n) { return n == 0 ? 0 : n + triangle(n - 1); }
__device__ int (*functions[2])(int) = {triangle, nullptr};

__global__ void __launch_bounds__(128) sample(const __grid_constant__ Table table, int n) {
  extern __shared__ __half2 pairs[];
  __shared__ int counts[32];
  counts[threadIdx.x] = __shfl_xor_sync(~0U, functions[n](table.entries[n]), 1);
  __syncthreads();
  assert(counts[n] != *second_number);
  printf("%f\n", halves[n] + __low2float(pairs[n] * pairs[0]) + table.values[n]);
}
