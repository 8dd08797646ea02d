// The fp32 profile. A warp has a head. Its lanes take tokens for the scores, then columns for the
// sum.
#include "device/kernels/attention/kernel.cuh"

namespace lockstep::device::attention {

template <ElementType kElementType, int kSize>
class Fp32Math {
 public:
  static constexpr ElementType kElement = kElementType;
  static constexpr int kHeadSize = kSize;
  static constexpr int kHeadThreads = kWarpSize;
  static constexpr int kColumns = kHeadSize / kHeadThreads;
  static constexpr int kMaxThreads = model::kMaxGroupSize * kHeadThreads;
  static constexpr bool kReadsCodes = false;  // Every head would widen them again.

  explicit __device__ Fp32Math(const Block& block)
      : block_(block),
        scorer_(block, head()),
        queries_(shared_at<float>(block.a.shared.queries)),
        weights_(shared_at<float>(block.a.shared.scratch) + head() * kTileTokens) {
    block.for_each_query_run<kHeadSize, 4>([&](int row, int column, const uint16_t* source) {
      store_vector(queries_ + row * kHeadSize + column, load_wide<4>(kElement, source));
    });
  }

  static __device__ int head() { return warp_index(); }
  static __device__ bool has_head() { return true; }
  static __device__ int slot() { return threadIdx.x; }
  static __device__ int column(int pair) { return lane_index() * kColumns + 2 * pair; }

  __device__ void score(const Tile& tile, const uint16_t* keys) {
    float maximum = -kInfinity;
#pragma unroll 1
    for (int token = lane_index(); token < tile.tokens; token += kWarpSize) {
      const int position = tile.first + token;
      float score = -kInfinity;
      if (block_.visible.sees(position)) {
        const bool sink = block_.has_sink_queries() && position < block_.visible.sink_end;
        const float* query =
            queries_ + (head() + (sink ? block_.a.heads_per_block : 0)) * kHeadSize;
        score = scorer_(dot<kHeadSize>(query, keys + token * kPitch), position);
      }
      weights_[token] = score;
      maximum = fmaxf(maximum, score);
    }
    maximum_ = ceilf(lanes_maximum<kWarpSize>(maximum));
  }

  __device__ void weigh(const Tile& tile) const {
#pragma unroll 1
    for (int token = lane_index(); token < tile.tokens; token += kWarpSize) {
      weights_[token] = weight_of(weights_[token], maximum_);
    }
  }

  __device__ Partial<kColumns> sum(const Tile& tile, const uint16_t* values) const {
    Partial<kColumns> partial = {maximum_};
    values += column(0);
#pragma unroll 1
    for (int first = 0; first < tile.tokens; first += kRun, values += kRun * kPitch) {
      const Floats<kRun> weights = load_vector<kRun>(weights_ + first);
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const Floats<kColumns> value = load_wide<kColumns>(kElement, values + i * kPitch);
#pragma unroll
        for (int c = 0; c < kColumns; ++c) {
          partial.sums[c] = fmaf(weights.at[i], value.at[c], partial.sums[c]);
        }
        partial.denominator += weights.at[i];
      }
    }
    return partial;
  }

 private:
  static constexpr int kPitch = kHeadSize + kRowPadding;

  template <int kElements>
  static __device__ float dot(const float* query, const uint16_t* key) {
    if constexpr (kElements == kRun) {
      return chain_run(load_vector<kRun>(query), load_wide<kRun>(kElement, key), 0.0F);
    } else {
      constexpr int kHalf = kElements / 2;
      return dot<kHalf>(query, key) + dot<kHalf>(query + kHalf, key + kHalf);
    }
  }

  const Block& block_;
  Scorer scorer_;
  float* queries_;
  float* weights_;  // This head's scores, which then become its weights.
  float maximum_ = 0;
};

Kernel fp32_kernel(ElementType element, int32_t head_size) {
  return kernel_for<Fp32Math>(element, head_size);
}

}  // namespace lockstep::device::attention
