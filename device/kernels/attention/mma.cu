// The mma profile. A team of four warps has up to eight heads, as the rows of its matrices. Each
// warp takes 16 tokens for the scores, then a quarter of the columns for the sum. Rows past the
// last head repeat it, so that no warp diverges and nothing unwritten is read. A step has eight
// more rows: for the scores they hold the sinks' queries, and otherwise they repeat the first
// eight.
#include "device/kernels/attention/kernel.cuh"
#include "device/kernels/tensor_core.cuh"

namespace lockstep::device::attention {

template <ElementType kElementType, int kSize>
class MmaMath {
 public:
  static constexpr ElementType kElement = kElementType;
  static constexpr int kHeadSize = kSize;
  static constexpr int kHeadThreads = kTeamWarps * kWarpSize / kTeamHeads;
  static constexpr int kColumns = kHeadSize / kHeadThreads;
  static constexpr int kMaxThreads = model::kMaxGroupSize * kHeadThreads;
  static constexpr bool kReadsCodes = true;

  explicit __device__ MmaMath(const Block& block)
      : block_(block),
        scorer_(block, head_of_row(fragment_row())),
        queries_(shared_at<uint16_t>(block.a.shared.queries)),
        scratch_(shared_at<TeamScratch>(block.a.shared.scratch)[team()]) {
    block.for_each_query_run<kHeadSize, kRun>([&](int row, int column, const uint16_t* source) {
      copy_async(shared_address(queries_ + row * kPitch + column), source);
    });
  }

  static __device__ int head() { return team() * kTeamHeads + fragment_row(); }
  [[nodiscard]] __device__ bool has_head() const { return head() < block_.a.heads_per_block; }
  [[nodiscard]] __device__ int slot() const {
    return (member() * block_.a.heads_per_block + head()) * kRowLanes + lane_index() % kRowLanes;
  }
  [[nodiscard]] __device__ int column(int pair) const {
    const int within = block_.holds_codes() ? pair / 2 * 16 + 2 * fragment_column() + pair % 2 * 2
                                            : pair * 8 + fragment_column();
    return member() * kWarpColumns + within;
  }

  __device__ void score(const Tile& tile, const uint16_t* keys) {
    float maximum = -kInfinity;
#pragma unroll
    for (float& score : scores_) score = -kInfinity;
    if (member() * kStep < tile.tokens) {
      const Dots dots = multiply(keys);
      if (tile.full && scorer_.only_scales()) {
#pragma unroll
        for (int i = 0; i < 4; ++i) scores_[i] = dots.of_query(i) * block_.a.score_scale;
      } else {
        score_each(tile, dots);
      }
      maximum = lanes_maximum<kRowLanes>(
          fmaxf(fmaxf(scores_[0], scores_[1]), fmaxf(scores_[2], scores_[3])));
    }
    if (fragment_column() == 0) scratch_.maxima[fragment_row()][member()] = maximum;
  }

  __device__ void weigh(const Tile& /*tile*/) {
    // Unscaled, a weight far below an attention sink would fall among fp16's subnormals.
    constexpr float kScale = kElement == ElementType::kFp16 ? 0x1p15F : 1.0F;
    const Floats<kTeamWarps> maxima = load_vector<kTeamWarps>(scratch_.maxima[fragment_row()]);
    maximum_ = ceilf(fmaxf(fmaxf(maxima.at[0], maxima.at[1]), fmaxf(maxima.at[2], maxima.at[3])));
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const float2 weights = {weight_of(scores_[i], maximum_) * kScale,
                              weight_of(scores_[i + 1], maximum_) * kScale};
      *reinterpret_cast<uint32_t*>(&scratch_.weights[fragment_row()][token(i)]) =
          round_pair(kElement, weights);
    }
  }

  __device__ Partial<kColumns> sum(const Tile& tile, const uint16_t* values) const {
    if (!block_.holds_codes()) return sum<CacheType::kElement>(tile, values);
    return is_int8() ? sum<CacheType::kInt8>(tile, values) : sum<CacheType::kFp8>(tile, values);
  }

 private:
  static constexpr int kStep = 16;
  static constexpr int kRowLanes = 4;
  static constexpr int kPitch = kHeadSize + kRowPadding;
  static constexpr int kCodePitch = (kHeadSize + kPaddingBytes) / 2;  // In pairs of codes.
  static constexpr int kWarpColumns = kHeadSize / kTeamWarps;
  static constexpr uint32_t kOnes = kElement == ElementType::kFp16 ? 0x3C003C00 : 0x3F803F80;

  // The thread's four tokens, in two halves of eight.
  struct Dots {
    float4 halves[2] = {};

    [[nodiscard]] __device__ float of_query(int i) const {
      return i % 2 == 0 ? halves[i / 2].x : halves[i / 2].y;
    }
    [[nodiscard]] __device__ float of_sink_query(int i) const {
      return i % 2 == 0 ? halves[i / 2].z : halves[i / 2].w;
    }
  };

  static __device__ int team() { return warp_index() / kTeamWarps; }
  static __device__ int member() { return warp_index() % kTeamWarps; }
  static __device__ int fragment_row() { return lane_index() / kRowLanes; }
  static __device__ int fragment_column() { return lane_index() % kRowLanes * 2; }

  // The token of the thread's i-th score.
  static __device__ int token(int i) {
    return member() * kStep + i / 2 * 8 + fragment_column() + i % 2;
  }

  [[nodiscard]] __device__ int head_of_row(int row) const {
    return min(team() * kTeamHeads + row, block_.a.heads_per_block - 1);
  }

  [[nodiscard]] __device__ bool is_int8() const {
    return block_.a.config.cache == CacheType::kInt8;
  }

  // Step `step` of the warp's 16 keys, as two halves of eight.
  template <CacheType kCache>
  static __device__ TermsPair load_keys(const uint16_t* keys, int step) {
    const int lane = lane_index();
    if constexpr (kCache == CacheType::kElement) {
      const int row = member() * kStep + lane / 16 * 8 + lane % 8;
      return load_fragments(shared_address(keys + row * kPitch + lane / 8 % 2 * 8) +
                            2 * kStep * step);
    } else {
      // ldmatrix would give a lane four consecutive codes. That reorders the terms of a step, which
      // changes its bits where it has two blocks.
      const uint16_t* pairs = keys + (member() * kStep + fragment_row()) * kCodePitch +
                              lane % kRowLanes + step * kStep / 2;
      const auto widen = [&](int half, int term) {
        return widen_codes<kElement, kCache, 0, 1>(pairs[half * 8 * kCodePitch + term / 2]);
      };
      return {{widen(0, 0), widen(0, 8)}, {widen(1, 0), widen(1, 8)}};
    }
  }

  template <CacheType kCache>
  [[nodiscard]] __device__ Dots multiply(const uint16_t* keys) const {
    const int lane = lane_index();
    const bool of_sinks = block_.has_sink_queries() && lane / 8 % 2 == 1;
    const int row = head_of_row(lane % 8) + (of_sinks ? block_.a.heads_per_block : 0);
    const uint32_t queries = shared_address(queries_ + row * kPitch + lane / 16 * 8);
    Dots dots;
#pragma unroll
    for (int step = 0; step < kHeadSize / kStep; ++step) {
      const TermsPair q = load_fragments(queries + 2 * kStep * step);
      const TermsPair k = load_keys<kCache>(keys, step);
      accumulate_step<kElement>(dots.halves[0], q, k.first);
      accumulate_step<kElement>(dots.halves[1], q, k.second);
    }
    return dots;
  }

  [[nodiscard]] __device__ Dots multiply(const uint16_t* keys) const {
    if (!block_.holds_codes()) return multiply<CacheType::kElement>(keys);
    return is_int8() ? multiply<CacheType::kInt8>(keys) : multiply<CacheType::kFp8>(keys);
  }

  __device__ void score_each(const Tile& tile, const Dots& dots) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int position = tile.first + token(i);
      const bool sink = position < block_.visible.sink_end;
      const float dot = sink ? dots.of_sink_query(i) : dots.of_query(i);
      if (block_.visible.sees(position)) scores_[i] = scorer_(dot, position);
    }
  }

  // 16 tokens from `first` on, by 16 of the warp's columns from `column` on. Elements come as the
  // first eight columns and the last eight; codes as the even columns and the odd.
  template <CacheType kCache>
  static __device__ TermsPair load_values(const uint16_t* values, int first, int column) {
    const int lane = lane_index();
    if constexpr (kCache == CacheType::kElement) {
      const uint32_t own = shared_address(values + lane % kStep * kPitch + member() * kWarpColumns +
                                          lane / kStep * 8);
      return load_transposed_fragments(own + 2 * (first * kPitch + column));
    } else {
      const uint32_t own =
          shared_address(values + lane % kStep * kCodePitch + member() * kWarpColumns / 2);
      const Terms codes = load_transposed_terms(own + 2 * first * kCodePitch + column);
      return {{widen_codes<kElement, kCache, 0, 2>(codes.x),
               widen_codes<kElement, kCache, 0, 2>(codes.y)},
              {widen_codes<kElement, kCache, 1, 3>(codes.x),
               widen_codes<kElement, kCache, 1, 3>(codes.y)}};
    }
  }

  template <CacheType kCache>
  __device__ Partial<kColumns> sum(const Tile& tile, const uint16_t* values) const {
    const int lane = lane_index();
    const uint32_t weights = shared_address(&scratch_.weights[lane % 8][lane / 16 * 8]);
    float4 sums[kColumns / 2] = {};
    float4 denominator = {};
#pragma unroll
    for (int first = 0; first < kTileTokens; first += kStep) {
      if (first > 0 && first >= tile.tokens) break;
      const TermsPair w = load_fragments(weights + 2 * first);
#pragma unroll
      for (int pair = 0; pair < kColumns / 2; pair += 2) {
        const TermsPair v = load_values<kCache>(values, first, pair * 8);
        accumulate_step<kElement>(sums[pair], w, v.first);
        accumulate_step<kElement>(sums[pair + 1], w, v.second);
      }
      accumulate_step<kElement>(denominator, w, {kOnes, kOnes});
    }

    constexpr bool kInterleaved = kCache != CacheType::kElement;
    Partial<kColumns> partial = {maximum_, denominator.x};
#pragma unroll
    for (int pair = 0; pair < kColumns / 2; pair += 2) {
      partial.sums[2 * pair] = sums[pair].x;
      partial.sums[2 * pair + 1] = kInterleaved ? sums[pair + 1].x : sums[pair].y;
      partial.sums[2 * pair + 2] = kInterleaved ? sums[pair].y : sums[pair + 1].x;
      partial.sums[2 * pair + 3] = sums[pair + 1].y;
    }
    return partial;
  }

  const Block& block_;
  Scorer scorer_;
  uint16_t* queries_;
  TeamScratch& scratch_;
  float scores_[4] = {};
  float maximum_ = 0;
};

Kernel mma_kernel(ElementType element, int32_t head_size) {
  return kernel_for<MmaMath>(element, head_size);
}

}  // namespace lockstep::device::attention
