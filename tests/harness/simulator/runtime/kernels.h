// Small kernels, with launchers that plain C++ can call. Each launch has one thread an element.
#pragma once

#include <cuda_runtime_api.h>

namespace lockstep::sim::testing_kernels {

void set(int* out, int value, int count, cudaStream_t stream = nullptr);
void add(int* out, const int* in, int addend, int count, cudaStream_t stream = nullptr);
// Writes elements 0, 2, 4 and so on.
void set_every_other(int* out, int value, int count, cudaStream_t stream = nullptr);
void increment(int* counter, cudaStream_t stream = nullptr);
// Adds the constant to the variable, which starts at 5, and writes the result.
void accumulate(int* out, cudaStream_t stream = nullptr);
void trap();
void spin_forever(int* zero);

// `void(int* out)`, with __launch_bounds__(256), 1 KiB of static shared memory and a dynamic part.
const void* bounded_kernel();
const void* variable_symbol();
const void* constant_symbol();

}  // namespace lockstep::sim::testing_kernels
