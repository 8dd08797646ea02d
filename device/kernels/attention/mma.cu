// The mma profile. A team of four warps has up to eight heads, as the rows of its matrices. Each
// warp takes 16 tokens for the scores, then a quarter of the columns for the sum. Rows past the
// last head repeat one, so that no warp diverges and nothing unwritten is read. A step has eight
// more rows: for the scores they hold the sinks' queries, and otherwise they repeat the first
// eight.
#include "device/kernels/attention/kernel.cuh"
#include "device/kernels/attention/unroll.cuh"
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
      : block_(block), scorer_(block, head_of_row(fragment_row())), own_(places()) {
    auto* queries = shared_at<uint16_t>(block.a.shared.queries);
    block.for_each_query_run<kHeadSize, kRun>([&](int row, int column, const uint16_t* source) {
      copy_async(shared_address(queries + row * kPitch + column), source, true);
    });
  }

  [[nodiscard]] __device__ int head() const { return own_.head; }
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
    if (own_.first_token < tile.tokens) {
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
    if (fragment_column() == 0) *shared_at<float>(own_.maximum) = maximum;
  }

  __device__ void weigh(const Tile& /*tile*/) {
    // Unscaled, a weight far below an attention sink would fall among fp16's subnormals.
    constexpr float kScale = kElement == ElementType::kFp16 ? 0x1p15F : 1.0F;
    const auto maxima = load_vector<kTeamWarps>(shared_at<float>(own_.maxima));
    maximum_ = ceilf(fmaxf(fmaxf(maxima.at[0], maxima.at[1]), fmaxf(maxima.at[2], maxima.at[3])));
    const auto store_pair = [&](int half, float first, float second) {
      shared_at<uint32_t>(own_.weights)[half * 4] = round_pair(
          kElement, {weight_of(first, maximum_) * kScale, weight_of(second, maximum_) * kScale});
    };
    const bool second_half = doubled() && head() >= kTeamHeads / 2;
    store_pair(0, second_half ? scores_[2] : scores_[0], second_half ? scores_[3] : scores_[1]);
    if (!doubled()) store_pair(1, scores_[2], scores_[3]);
  }

  __device__ Partial<kColumns> sum(const Tile& tile, const uint16_t* values) const {
    if (!block_.holds_codes()) return sum<CacheType::kElement>(tile, values);
    return is_int8() ? sum<CacheType::kInt8>(tile, values) : sum<CacheType::kFp8>(tile, values);
  }

 private:
  static constexpr int kStep = 16;
  static constexpr int kRowLanes = 4;
  static constexpr int kPitch = kHeadSize + kRowPadding;
  static constexpr int kCodePitch = kHeadSize + kPaddingBytes;
  static constexpr int kWarpColumns = kHeadSize / kTeamWarps;
  static constexpr uint32_t kOnes = kElement == ElementType::kFp16 ? 0x3C003C00 : 0x3F803F80;

  // Where the thread reads and writes in every tile. All but the first two are in bytes.
  struct Places {
    int head;
    int first_token;  // Of the warp.
    int keys;         // In their buffer, like the values.
    int values;
    uint32_t query_row;  // An address for ldmatrix, like the next.
    uint32_t weights_row;
    uint32_t maxima;  // In shared memory, like the rest: those of its head's four warps.
    uint32_t maximum;
    uint32_t weights;
  };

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

  // Up to four heads each get two rows, which share the work of weighing: half the tokens each.
  [[nodiscard]] __device__ bool doubled() const {
    return block_.a.heads_per_block <= kTeamHeads / 2;
  }

  [[nodiscard]] __device__ int head_of_row(int row) const {
    return min(doubled() ? row % (kTeamHeads / 2) : team() * kTeamHeads + row,
               block_.a.heads_per_block - 1);
  }

  [[nodiscard]] __device__ bool is_int8() const {
    return block_.a.config.cache == CacheType::kInt8;
  }

  [[nodiscard]] __device__ Places places() const {
    const int lane = lane_index();
    const int first_token = member() * kStep;
    const int first_column = member() * kWarpColumns;
    const bool codes = block_.holds_codes();
    const int keys =
        codes ? (first_token + fragment_row()) * kCodePitch + fragment_column()
              : 2 * ((first_token + lane / 16 * 8 + lane % 8) * kPitch + lane / 8 % 2 * 8);
    const int values = codes ? lane % kStep * kCodePitch + first_column
                             : 2 * (lane % kStep * kPitch + first_column + lane / kStep * 8);

    const bool of_sinks = block_.has_sink_queries() && lane / 8 % 2 == 1;
    const int query = head_of_row(lane % 8) + (of_sinks ? block_.a.heads_per_block : 0);
    const auto* queries = shared_at<uint16_t>(block_.a.shared.queries);
    const TeamScratch& scratch = shared_at<TeamScratch>(block_.a.shared.scratch)[team()];
    // A head's second row has the weights of its tokens where the first has those of its own.
    const uint16_t* weights = doubled() ? scratch.weights[lane % 4 + lane / 16 * 4]
                                        : &scratch.weights[lane % 8][lane / 16 * 8];
    const auto offset = [](const void* place) {
      return kept(shared_address(place) - shared_address(shared_memory));
    };
    return {.head = kept(team() * kTeamHeads + fragment_row()),
            .first_token = kept(first_token),
            .keys = kept(keys),
            .values = kept(values),
            .query_row = kept(shared_address(queries + query * kPitch + lane / 16 * 8)),
            .weights_row = kept(shared_address(weights)),
            .maxima = offset(scratch.maxima[fragment_row()]),
            .maximum = offset(&scratch.maxima[fragment_row()][member()]),
            .weights = offset(&scratch.weights[fragment_row()][token(0)])};
  }

  // 16 terms, from kFirst on, of the warp's 16 keys. Those come as two halves of eight.
  template <CacheType kCache, int kFirst>
  [[nodiscard]] __device__ TermsPair load_keys(const uint16_t* keys) const {
    if constexpr (kCache == CacheType::kElement) {
      return load_fragments<2 * kFirst>(shared_address(keys) + own_.keys);
    } else {
      // ldmatrix would give a lane four consecutive codes. That reorders the terms of a step, which
      // changes its bits where it has two blocks.
      const char* codes = reinterpret_cast<const char*>(keys) + own_.keys + kFirst;
      const auto widen = [&](int half, int term) {
        const auto* pair = reinterpret_cast<const uint16_t*>(codes + half * 8 * kCodePitch + term);
        return widen_codes<kElement, kCache, 0, 1>(*pair);
      };
      return {{widen(0, 0), widen(0, 8)}, {widen(1, 0), widen(1, 8)}};
    }
  }

  template <CacheType kCache>
  [[nodiscard]] __device__ Dots multiply(const uint16_t* keys) const {
    Dots dots;
    unrolled<kHeadSize / kStep>([&]<int kNumber>() {
      const TermsPair q = load_fragments<2 * kNumber * kStep>(own_.query_row);
      const TermsPair k = load_keys<kCache, kNumber * kStep>(keys);
      accumulate_step<kElement>(dots.halves[0], q, k.first);
      accumulate_step<kElement>(dots.halves[1], q, k.second);
    });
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

  // 16 tokens from kFirst on, by 16 of the warp's columns from kColumn on. Elements come as the
  // first eight columns and the last eight; codes as the even columns and the odd.
  template <CacheType kCache, int kFirst, int kColumn>
  static __device__ TermsPair load_values(uint32_t values) {
    if constexpr (kCache == CacheType::kElement) {
      return load_transposed_fragments<2 * (kFirst * kPitch + kColumn)>(values);
    } else {
      const Terms codes = load_transposed_terms<kFirst * kCodePitch + kColumn>(values);
      return {{widen_codes<kElement, kCache, 0, 2>(codes.x),
               widen_codes<kElement, kCache, 0, 2>(codes.y)},
              {widen_codes<kElement, kCache, 1, 3>(codes.x),
               widen_codes<kElement, kCache, 1, 3>(codes.y)}};
    }
  }

  template <CacheType kCache>
  __device__ Partial<kColumns> sum(const Tile& tile, const uint16_t* values) const {
    const uint32_t own_values = shared_address(values) + own_.values;
    float4 sums[kColumns / 2] = {};
    float4 denominator = {};
    unrolled<kTileTokens / kStep>([&]<int kNumber>() {
      if (kNumber > 0 && kNumber * kStep >= tile.tokens) return;
      const TermsPair w = load_fragments<2 * kNumber * kStep>(own_.weights_row);
      unrolled<kWarpColumns / 16>([&]<int kPart>() {
        const TermsPair v = load_values<kCache, kNumber * kStep, kPart * 16>(own_values);
        accumulate_step<kElement>(sums[2 * kPart], w, v.first);
        accumulate_step<kElement>(sums[2 * kPart + 1], w, v.second);
      });
      accumulate_step<kElement>(denominator, w, {kOnes, kOnes});
    });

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
  Places own_;
  float scores_[4] = {};
  float maximum_ = 0;
};

Kernel mma_kernel(ElementType element, int32_t head_size) {
  return kernel_for<MmaMath>(element, head_size);
}

}  // namespace lockstep::device::attention
