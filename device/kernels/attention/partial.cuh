// Partial softmax results, and the fixed tree that merges them.
#pragma once

#include <cstdint>

#include "device/kernels/elements.cuh"
#include "device/kernels/math.cuh"

namespace lockstep::device::attention {

// One thread's columns of one head, over some run of tiles.
template <int kColumns>
struct Partial {
  float maximum = -kInfinity;  // A whole number, so that rescaling is exact.
  float denominator = 0;
  float sums[kColumns] = {};
};

template <int kColumns>
__device__ Partial<kColumns> merge(const Partial<kColumns>& a, const Partial<kColumns>& b) {
  const bool a_is_low = a.maximum < b.maximum;
  // Equal infinities would subtract to NaN.
  const float gap = a.maximum == b.maximum ? 0.0F : -fabsf(a.maximum - b.maximum);
  const float factor = gap < -126.0F ? 0.0F : power_of_two(gap);
  const auto combine = [=](float x, float y) {
    return a_is_low ? fmaf(x, factor, y) : fmaf(y, factor, x);
  };
  Partial<kColumns> merged;
  merged.maximum = a_is_low ? b.maximum : a.maximum;
  merged.denominator = combine(a.denominator, b.denominator);
#pragma unroll
  for (int i = 0; i < kColumns; ++i) merged.sums[i] = combine(a.sums[i], b.sums[i]);
  return merged;
}

// Merges leaves, given in ascending order and with any gaps, by the binary tree over their numbers.
// It keeps at most one finished left subtree for each level, in memory that is the thread's own.
template <int kColumns>
class MergeTree {
 public:
  // `stack` has kColumns + 2 floats for each level and thread. The threads are even in number.
  __device__ MergeTree(float* stack, int thread, int threads)
      : sums_(stack + thread * kVector),
        totals_(stack + threads * kColumns + thread * 2),
        threads_(threads) {}

  // `next` is the number of the leaf that will follow. The two meet at their highest unequal bit.
  __device__ void push(Partial<kColumns> leaf, int number, int next) {
    const int level = 31 - __clz(number ^ next);
    leaf = fold(leaf, (1U << level) - 1);
    store(level, leaf);
    waiting_ |= 1U << level;
  }

  __device__ Partial<kColumns> finish(const Partial<kColumns>& last) { return fold(last, ~0U); }

 private:
  // A level holds each thread's first vector of sums, then each one's second, and last the totals.
  static constexpr int kVector = kColumns < 4 ? kColumns : 4;

  [[nodiscard]] __device__ int start_of(int level) const {
    return level * (kColumns + 2) * threads_;
  }

  __device__ void store(int level, const Partial<kColumns>& partial) const {
#pragma unroll
    for (int first = 0; first < kColumns; first += kVector) {
      float* vector = sums_ + start_of(level) + first * threads_;
      const float* sums = partial.sums + first;
      // nvcc would split a store_vector here, and its pieces would conflict in the banks.
      if constexpr (kVector == 4) {
        *reinterpret_cast<float4*>(vector) = {sums[0], sums[1], sums[2], sums[3]};
      } else {
        *reinterpret_cast<float2*>(vector) = {sums[0], sums[1]};
      }
    }
    *reinterpret_cast<float2*>(totals_ + start_of(level)) = {partial.maximum, partial.denominator};
  }

  [[nodiscard]] __device__ Partial<kColumns> load(int level) const {
    const Floats<2> totals = load_vector<2>(totals_ + start_of(level));
    Partial<kColumns> partial = {totals.at[0], totals.at[1]};
#pragma unroll
    for (int first = 0; first < kColumns; first += kVector) {
      const auto sums = load_vector<kVector>(sums_ + start_of(level) + first * threads_);
#pragma unroll
      for (int i = 0; i < kVector; ++i) partial.sums[first + i] = sums.at[i];
    }
    return partial;
  }

  __device__ Partial<kColumns> fold(Partial<kColumns> right, uint32_t levels) {
#pragma unroll 1
    for (; (waiting_ & levels) != 0; waiting_ &= waiting_ - 1) {
      right = merge(load(__ffs(static_cast<int>(waiting_)) - 1), right);
    }
    return right;
  }

  float* sums_;
  float* totals_;
  int threads_;
  uint32_t waiting_ = 0;  // A bit for each level that holds a subtree.
};

}  // namespace lockstep::device::attention
