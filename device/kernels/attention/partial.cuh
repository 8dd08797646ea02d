// Partial softmax results, and the fixed tree that merges them.
#pragma once

#include <cstdint>

#include "device/kernels/async_copy.cuh"
#include "device/kernels/attention/unroll.cuh"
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
  // Equal infinities subtract to NaN, which the minimum turns into no gap.
  const float gap = fminf(-fabsf(a.maximum - b.maximum), 0.0F);
  const float factor = power_of_two(fmaxf(gap, -127.0F));
  const auto combine = [=](float x, float y) {
    return fmaf(a_is_low ? x : y, factor, a_is_low ? y : x);
  };
  Partial<kColumns> merged;
  merged.maximum = a_is_low ? b.maximum : a.maximum;
  merged.denominator = combine(a.denominator, b.denominator);
#pragma unroll
  for (int i = 0; i < kColumns; ++i) merged.sums[i] = combine(a.sums[i], b.sums[i]);
  return merged;
}

// To a shared address. nvcc splits a plain vector store after a loop, and its pieces share banks.
template <int kCount>
__device__ void store_floats(uint32_t address, const float* values) {
  if constexpr (kCount == 4) {
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(values[0]),
                 "f"(values[1]), "f"(values[2]), "f"(values[3])
                 : "memory");
  } else {
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(values[0]), "f"(values[1])
                 : "memory");
  }
}

template <int kCount>
__device__ Floats<kCount> load_floats(uint32_t address) {
  return load_vector<kCount>(static_cast<const float*>(__cvta_shared_to_generic(address)));
}

// Merges leaves, given in ascending order and with any gaps, by the binary tree over their numbers.
// It keeps at most one finished left subtree for each level, in memory that is the thread's own.
template <int kColumns>
class MergeTree {
 public:
  // `stack` is in shared memory, and has kColumns + 2 floats for each level and thread. The threads
  // are even in number.
  __device__ MergeTree(float* stack, int thread, int threads)
      : sums_(kept(shared_address(stack + thread * kVector))),
        totals_(kept(shared_address(stack + threads * kColumns + thread * 2))),
        column_bytes_(threads * sizeof(float)),
        level_bytes_(kept((kColumns + 2) * column_bytes_)) {}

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

  __device__ void store(int level, const Partial<kColumns>& partial) const {
#pragma unroll
    for (int first = 0; first < kColumns; first += kVector) {
      store_floats<kVector>(sums_ + level * level_bytes_ + first * column_bytes_,
                            partial.sums + first);
    }
    const float totals[] = {partial.maximum, partial.denominator};
    store_floats<2>(totals_ + level * level_bytes_, totals);
  }

  [[nodiscard]] __device__ Partial<kColumns> load(int level) const {
    const Floats<2> totals = load_floats<2>(totals_ + level * level_bytes_);
    Partial<kColumns> partial = {totals.at[0], totals.at[1]};
#pragma unroll
    for (int first = 0; first < kColumns; first += kVector) {
      const auto sums = load_floats<kVector>(sums_ + level * level_bytes_ + first * column_bytes_);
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

  uint32_t sums_;  // Shared addresses, at level 0.
  uint32_t totals_;
  uint32_t column_bytes_;
  uint32_t level_bytes_;
  uint32_t waiting_ = 0;  // A bit for each level that holds a subtree.
};

}  // namespace lockstep::device::attention
