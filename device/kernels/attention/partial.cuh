// Partial softmax results, and the fixed tree that merges them.
#pragma once

#include <cstdint>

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
  // `stack` is [levels, kColumns + 2, threads].
  __device__ MergeTree(float* stack, int thread, int threads)
      : stack_(stack + thread), threads_(threads) {}

  // `next` is the number of the leaf that will follow. The two meet at their highest unequal bit.
  __device__ void push(Partial<kColumns> leaf, int number, int next) {
    const int level = 31 - __clz(number ^ next);
    leaf = fold(leaf, (1U << level) - 1);
    float* slot = slot_of(level);
    slot[0] = leaf.maximum;
    slot[threads_] = leaf.denominator;
#pragma unroll
    for (int i = 0; i < kColumns; ++i) slot[(i + 2) * threads_] = leaf.sums[i];
    waiting_ |= 1U << level;
  }

  __device__ Partial<kColumns> finish(const Partial<kColumns>& last) { return fold(last, ~0U); }

 private:
  [[nodiscard]] __device__ float* slot_of(int level) const {
    return stack_ + level * (kColumns + 2) * threads_;
  }

  __device__ Partial<kColumns> fold(Partial<kColumns> right, uint32_t levels) {
    for (; (waiting_ & levels) != 0; waiting_ &= waiting_ - 1) {
      const float* slot = slot_of(__ffs(static_cast<int>(waiting_)) - 1);
      Partial<kColumns> left = {slot[0], slot[threads_]};
#pragma unroll
      for (int i = 0; i < kColumns; ++i) left.sums[i] = slot[(i + 2) * threads_];
      right = merge(left, right);
    }
    return right;
  }

  float* stack_;
  int threads_;
  uint32_t waiting_ = 0;  // A bit for each level that holds a subtree.
};

}  // namespace lockstep::device::attention
