// The mma profile. A team of four warps has up to eight heads, as the rows of its matrices. Each
// warp takes 16 tokens for the scores, then a quarter of the columns for the sum. Rows past the
// last head repeat it, so that no warp diverges and nothing unwritten is read.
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

  explicit __device__ MmaMath(const Block& block)
      : block_(block),
        scorer_(block, head_of_row(fragment_row())),
        queries_(shared_at<uint16_t>(block.a.shared.queries)),
        scratch_(shared_at<TeamScratch>(block.a.shared.scratch)[team()]) {
    block.for_each_query_run<kHeadSize, kRun>([&](int row, int column, const uint16_t* source) {
      copy_async(shared_address(queries_ + row * kPitch + column), source, true);
    });
  }

  static __device__ int head() { return team() * kTeamHeads + fragment_row(); }
  [[nodiscard]] __device__ bool has_head() const { return head() < block_.a.heads_per_block; }
  [[nodiscard]] __device__ int slot() const {
    return (member() * block_.a.heads_per_block + head()) * kRowLanes + lane_index() % kRowLanes;
  }
  static __device__ int column(int pair) {
    return member() * kWarpColumns + pair * 8 + fragment_column();
  }

  __device__ void score(const Tile& tile, const uint16_t* keys) {
    float maximum = -kInfinity;
#pragma unroll
    for (float& score : scores_) score = -kInfinity;
    if (member() * kStep < tile.tokens) {
      const Floats<4> dots = dots_for(tile, keys);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int position = tile.first + token(i);
        if (block_.visible.sees(position)) scores_[i] = scorer_(dots.at[i], position);
        maximum = fmaxf(maximum, scores_[i]);
      }
      maximum = lanes_maximum<kRowLanes>(maximum);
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
    const int lane = lane_index();
    const uint32_t weights = shared_address(&scratch_.weights[lane % 8][lane / 8 * 8]);
    const uint32_t columns =
        shared_address(values + lane % kStep * kPitch + member() * kWarpColumns + lane / kStep * 8);
    float2 sums[kColumns / 2] = {};
    float2 denominator = {};
    const auto add_step = [&](Terms step_weights, int first) {
      if (first >= tile.tokens) return;
#pragma unroll
      for (int pair = 0; pair < kColumns / 2; pair += 2) {
        const TermsPair v = load_transposed_fragments(columns + 2 * (first * kPitch + pair * 8));
        sums[pair] = tensor_step<kElement>(step_weights, v.first, sums[pair]);
        sums[pair + 1] = tensor_step<kElement>(step_weights, v.second, sums[pair + 1]);
      }
      denominator = tensor_step<kElement>(step_weights, {kOnes, kOnes}, denominator);
    };
#pragma unroll
    for (int first = 0; first < kTileTokens; first += 2 * kStep) {
      const TermsPair w = load_fragments(weights + 2 * first);
      add_step(w.first, first);
      add_step(w.second, first + kStep);
    }

    Partial<kColumns> partial = {maximum_, denominator.x};
#pragma unroll
    for (int pair = 0; pair < kColumns / 2; ++pair) {
      partial.sums[2 * pair] = sums[pair].x;
      partial.sums[2 * pair + 1] = sums[pair].y;
    }
    return partial;
  }

 private:
  static constexpr int kStep = 16;
  static constexpr int kRowLanes = 4;
  static constexpr int kPitch = kHeadSize + kRowPadding;
  static constexpr int kWarpColumns = kHeadSize / kTeamWarps;
  static constexpr uint32_t kOnes = kElement == ElementType::kFp16 ? 0x3C003C00 : 0x3F803F80;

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

  static __device__ Floats<4> multiply(uint32_t queries, uint32_t keys) {
    float2 dots[2] = {};
#pragma unroll
    for (int first = 0; first < kHeadSize; first += 2 * kStep) {
      const TermsPair q = load_fragments(queries + 2 * first);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const TermsPair k = load_fragments(keys + 2 * (half * 8 * kPitch + first));
        dots[half] = tensor_step<kElement>(q.first, k.first, dots[half]);
        dots[half] = tensor_step<kElement>(q.second, k.second, dots[half]);
      }
    }
    return {dots[0].x, dots[0].y, dots[1].x, dots[1].y};
  }

  // Tokens that are sinks are multiplied a second time, if they have queries of their own.
  [[nodiscard]] __device__ Floats<4> dots_for(const Tile& tile, const uint16_t* keys) const {
    const int row = lane_index() % 8;
    const int column = lane_index() / 8 * 8;
    const uint32_t query = shared_address(queries_ + head_of_row(row) * kPitch + column);
    const uint32_t key = shared_address(keys + (member() * kStep + row) * kPitch + column);
    Floats<4> dots = multiply(query, key);
    const int sinks = block_.has_sink_queries() ? block_.visible.sink_end - tile.first : 0;
    if (member() * kStep >= sinks) return dots;

    const Floats<4> shifted = multiply(query + 2 * block_.a.heads_per_block * kPitch, key);
#pragma unroll
    for (int i = 0; i < 4; ++i) dots.at[i] = token(i) < sinks ? shifted.at[i] : dots.at[i];
    return dots;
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
