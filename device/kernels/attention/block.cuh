// What one block works on: a row, some heads of one KV head, and the positions that they see.
#pragma once

#include <cfloat>
#include <cstdint>

#include "device/kernels/attention/arguments.h"
#include "device/kernels/math.cuh"

namespace lockstep::device::attention {

extern __shared__ uint4 shared_memory[];

template <typename T>
__device__ T* shared_at(int32_t offset_bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(shared_memory) + offset_bytes);
}

// The visible positions are those below `sink_end`, and those from `window_start` to `newest`.
// A "run" below is an aligned run of 2^shift positions: a tile or a split.
struct Visibility {
  int newest = 0;
  int window_start = 0;
  int sink_end = 0;

  __device__ Visibility(const model::AttentionConfig& config, int position) : newest(position) {
    // Until a gap opens after the sinks, everything is visible and nothing is shifted.
    if (config.window == 0 || position - config.window < config.sinks) return;
    window_start = position - config.window + 1;
    sink_end = config.sinks;
  }

  [[nodiscard]] __device__ bool sees(int position) const {
    return position < sink_end || (position >= window_start && position <= newest);
  }

  // The first run from `run` on with something visible. It is past last_run() if there is none.
  [[nodiscard]] __device__ int run_from(int run, int shift) const {
    return run << shift < sink_end ? run : max(run, window_start >> shift);
  }

  [[nodiscard]] __device__ int last_run(int shift) const { return newest >> shift; }

  [[nodiscard]] __device__ bool sees_run(int run, int shift) const {
    return run_from(run, shift) == run && run <= last_run(shift);
  }

  // How many visible runs come before a visible one.
  [[nodiscard]] __device__ int rank_of(int run, int shift) const {
    const int first_of_window = window_start >> shift;
    const int sink_runs = (sink_end + (1 << shift) - 1) >> shift;
    return run < first_of_window ? run : min(sink_runs, first_of_window) + run - first_of_window;
  }

  [[nodiscard]] __device__ int visible_runs(int shift) const {
    return rank_of(last_run(shift), shift) + 1;
  }
};

struct Tile {
  int first = 0;      // Its first position.
  int tokens = 0;     // Those that are loaded: up to the newest position, rounded up to 16.
  bool full = false;  // It lies wholly in the window, so it needs no mask and has no sink.

  __device__ Tile(int number, const Visibility& visible)
      : first(number * kTileTokens),
        tokens(min(kTileTokens, (visible.newest - first + 16) & ~15)),
        full(first >= visible.window_start && first + kTileTokens - 1 <= visible.newest) {}
};

struct Block {
  const Arguments& a;
  int row;
  int first_head;
  Visibility visible;

  // Of a head of this block, in the queries and the output.
  [[nodiscard]] __device__ int64_t head_offset(int head) const {
    return (int64_t{row} * a.config.query_heads + first_head + head) * a.config.head_size;
  }

  [[nodiscard]] __device__ bool holds_codes() const { return a.element_bytes == 1; }

  [[nodiscard]] __device__ bool has_sink_queries() const {
    return a.sink_queries != nullptr && visible.sink_end > 0;
  }

  // Calls `copy(staged row, column, source)` for each run of kElements in the block's queries. The
  // sinks' queries, if there are any, follow the others.
  template <int kHeadSize, int kElements, typename Copy>
  __device__ void for_each_query_run(const Copy& copy) const {
    const int64_t first = head_offset(0);
    const unsigned count = a.heads_per_block * kHeadSize;
#pragma unroll 1
    for (unsigned i = threadIdx.x * kElements; i < count; i += blockDim.x * kElements) {
      copy(i / kHeadSize, i % kHeadSize, a.queries + first + i);
      if (has_sink_queries()) {
        copy(a.heads_per_block + i / kHeadSize, i % kHeadSize, a.sink_queries + first + i);
      }
    }
  }
};

// Turns one head's dot products into scores.
class Scorer {
 public:
  __device__ Scorer(const Block& block, int head) : block_(block), head_(block.first_head + head) {
    if (block.a.alibi_slopes != nullptr) slope_ = block.a.alibi_slopes[head_];
  }

  // Whether a score is just the dot times score_scale.
  [[nodiscard]] __device__ bool only_scales() const {
    return block_.a.alibi_slopes == nullptr && block_.a.dump.scores == nullptr;
  }

  // For a visible position.
  __device__ float operator()(float dot, int position) const {
    const Arguments& a = block_.a;
    float score = dot * a.score_scale;
    if (a.alibi_slopes != nullptr) {
      const bool shifted = a.config.position_shift && position < block_.visible.sink_end;
      const int query = shifted ? a.config.sinks + a.config.window - 1 : block_.visible.newest;
      score = fmaf(-slope_, static_cast<float>(query - position), score);
    }
    if (a.dump.scores != nullptr) dump(score, position);
    return score;
  }

 private:
  __device__ void dump(float score, int position) const {
    const Arguments& a = block_.a;
    a.dump.scores[(int64_t{block_.row} * a.config.query_heads + head_) * a.capacity + position] =
        score;
    if (head_ == 0) a.dump.mask[block_.row * a.capacity + position] = 1;
  }

  const Block& block_;
  int head_;
  float slope_ = 0;
};

// A hidden position has a score of minus infinity, which must not be subtracted from itself.
__device__ inline float weight_of(float score, float maximum) {
  return bounded_exp2(score - fmaxf(maximum, -FLT_MAX));
}

}  // namespace lockstep::device::attention
