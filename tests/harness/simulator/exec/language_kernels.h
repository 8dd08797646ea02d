// Kernels that use CUDA C++ as programs do. They are compiled with different flags for each test.
#pragma once

#include <cstdint>

namespace lockstep::sim::test {

inline constexpr int kLanguageThreads = 128;

enum class Function : uint8_t { kExp, kLog, kSin, kPow, kErf, kRoot, kCount };

// What one thread found. Its argument is x = 0.25 + thread / 16.
struct LanguageResults {
  double doubles[static_cast<int>(Function::kCount)];
  float floats[static_cast<int>(Function::kCount)];
  float half_exp;
  float bfloat16_square;
  float from_fp8;
  int virtual_call;
  int sorted_local;
  int tile_sum;        // of the ranks in its tile of 8
  int large_tile_sum;  // and of 64
  int rank_among_odd;
  int copied;  // word 127 - thread of the input, through shared memory
  int ticket_total;
};

// Each returns the first CUDA error. `words` is host memory of one value for each thread.
int run_language_kernel(const int* words, LanguageResults* results);
int run_printing_kernel();
int run_asserting_kernel(int failing_thread);

}  // namespace lockstep::sim::test
