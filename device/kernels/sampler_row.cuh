// One row of logits as the sampler sees it: ranks, integer weights, and summaries of its segments.
#pragma once

#include <cstdint>

#include "device/kernels/elements.cuh"
#include "device/kernels/math.cuh"
#include "device/kernels/sampler.h"

namespace lockstep::device {

// A warp takes a segment at a time, and each lane four neighbouring tokens of it.
inline constexpr int kLaneTokens = 4;
inline constexpr int kSegmentTokens = kLaneTokens * kWarpSize;

// A level is a logit mapped to an integer of the same order. NaN is above everything, so that a
// maximum finds it. The padding after the last token is below everything.
inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kNanLevel = 0xFFFFFFFF;
inline constexpr uint32_t kInfiniteLevel = 0xFF800000;
inline constexpr uint32_t kMinusInfiniteLevel = ~kInfiniteLevel;
inline constexpr uint32_t kPaddingLevel = 0;

__device__ inline uint32_t level_of(float logit) {
  const uint32_t bits = __float_as_uint(logit + 0.0F);  // The sum makes -0 equal to +0.
  const uint32_t level = (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
  return isnan(logit) ? kNanLevel : level;
}

__device__ inline float logit_of(uint32_t level) {
  return __uint_as_float((level & kSignBit) != 0 ? level ^ kSignBit : ~level);
}

// A rank is a level followed by the inverted id, so ranks are distinct and the best is the largest.
inline constexpr int kIdBits = 18;
inline constexpr uint32_t kIdMask = (1U << kIdBits) - 1;
static_assert(model::kMaxVocabulary <= 1 << kIdBits);

__device__ inline uint64_t rank_of(uint32_t level, uint32_t id) {
  return uint64_t{level} << kIdBits | (kIdMask - id);
}
__device__ inline uint32_t rank_level(uint64_t rank) { return rank >> kIdBits; }
__device__ inline int rank_id(uint64_t rank) { return static_cast<int>(~rank & kIdMask); }

inline constexpr float kUnitWeight = 0x1p45F;

struct Weigher {
  float maximum = 0;
  float scale = kLog2E;
  uint64_t least = 0;  // Anything lighter weighs nothing.

  [[nodiscard]] __device__ float distance(float logit) const {
    return logit == maximum ? 0.0F : logit - maximum;
  }

  [[nodiscard]] __device__ float exponent(uint32_t level) const {
    const float logit = logit_of(level);
    return logit == maximum ? 0.0F : (logit - maximum) * scale;
  }

  __device__ uint64_t operator()(uint32_t level) const {
    const float x = exponent(level);
    const uint64_t weight = __float2ull_rn(kUnitWeight * bounded_exp2(x));
    return weight >= least ? weight : 0;
  }
};

// The draw uses the penalised logits. Logprobs use the raw ones, which get summaries of their own.
enum class View : uint8_t { kPenalised, kRaw };

struct TopPState;
struct CandidateMask;

struct SamplerArguments : SamplerParams {
  int32_t segments = 0;
  uint32_t* segment_maxima = nullptr;   // [rows, 2 views, segments], as levels.
  uint64_t* segment_weights = nullptr;  // Likewise.
  TopPState* top_p_states = nullptr;    // [rows]; null if the vocabulary is too small to spread.
  CandidateMask* candidates = nullptr;  // [rows, segments]
};

class SamplerRow {
 public:
  using Levels = Vector<uint32_t, kLaneTokens>;

  __device__ SamplerRow(const SamplerArguments& a, int row, View view)
      : arguments_(a), row_(row), view_(view), logits_(a.logits + int64_t{row} * a.vocabulary) {
    if (view == View::kRaw || a.penalties.counts == nullptr) return;
    counts_ = a.penalties.counts + int64_t{row} * a.vocabulary;
    repetition_ = a.penalties.repetition[row];
    frequency_ = a.penalties.frequency[row];
    presence_ = a.penalties.presence[row];
  }

  [[nodiscard]] __device__ int vocabulary() const { return arguments_.vocabulary; }
  [[nodiscard]] __device__ int segments() const { return arguments_.segments; }
  [[nodiscard]] __device__ uint32_t* maxima() const { return arguments_.segment_maxima + slot(); }
  [[nodiscard]] __device__ uint64_t* weights() const { return arguments_.segment_weights + slot(); }

  [[nodiscard]] __device__ Weigher weigher(uint32_t top_level) const {
    Weigher weigher = {.maximum = logit_of(top_level)};
    if (view_ == View::kRaw) return weigher;
    weigher.scale = kLog2E * arguments_.filters.inverse_temperature[row_];
    weigher.least = __float2ull_ru(arguments_.filters.min_p[row_] * kUnitWeight);
    return weigher;
  }

  // The id of the first of this lane's tokens in a segment.
  static __device__ int first_id(int segment) {
    return segment * kSegmentTokens + lane_index() * kLaneTokens;
  }

  [[nodiscard]] __device__ Levels levels(int segment) const {
    const int first = first_id(segment);
    Floats<kLaneTokens> logits = load_tokens(logits_, first);
    if (counts_ != nullptr) {
      const auto counts = load_tokens(counts_, first);
#pragma unroll
      for (int i = 0; i < kLaneTokens; ++i) logits.at[i] = penalise(logits.at[i], counts.at[i]);
    }
    Levels levels;
#pragma unroll
    for (int i = 0; i < kLaneTokens; ++i) {
      levels.at[i] = first + i < vocabulary() ? level_of(logits.at[i]) : kPaddingLevel;
    }
    return levels;
  }

  [[nodiscard]] __device__ uint32_t level(int id) const {
    return level_of(counts_ == nullptr ? logits_[id] : penalise(logits_[id], counts_[id]));
  }

 private:
  [[nodiscard]] __device__ int64_t slot() const {
    return (int64_t{2} * row_ + static_cast<int>(view_)) * segments();
  }

  // An odd vocabulary leaves most rows unaligned.
  template <typename T>
  __device__ Vector<T, kLaneTokens> load_tokens(const T* row, int first) const {
    if (reinterpret_cast<uintptr_t>(row) % 16 == 0 && first + kLaneTokens <= vocabulary()) {
      return load_vector<kLaneTokens>(row + first);
    }
    Vector<T, kLaneTokens> tokens = {};
#pragma unroll
    for (int i = 0; i < kLaneTokens; ++i) {
      if (first + i < vocabulary()) tokens.at[i] = row[first + i];
    }
    return tokens;
  }

  [[nodiscard]] __device__ float penalise(float logit, uint32_t count) const {
    if (count == 0) return logit;
    logit = logit > 0.0F ? logit / repetition_ : logit * repetition_;
    const uint32_t outputs = count & ~kInPrompt;
    return outputs == 0 ? logit : (logit - frequency_ * static_cast<float>(outputs)) - presence_;
  }

  const SamplerArguments& arguments_;
  int row_;
  View view_;
  const float* logits_;
  const uint32_t* counts_ = nullptr;
  float repetition_ = 1;
  float frequency_ = 0;
  float presence_ = 0;
};

// The blocks that share a row are its slices, numbered by blockIdx.y. Each warp calls this.
template <typename Visit>
__device__ void for_each_segment_of_slice(const SamplerRow& row, const Visit& visit) {
  const int step = gridDim.y * warp_count();
#pragma unroll 1
  for (int segment = blockIdx.y * warp_count() + warp_index(); segment < row.segments();
       segment += step) {
    visit(segment);
  }
}

// The weights of this lane's tokens in a segment. Those ranked below `cut` weigh nothing.
__device__ inline Vector<uint64_t, kLaneTokens> kept_weights(const SamplerRow& row, int segment,
                                                             const Weigher& weigher, uint64_t cut) {
  const SamplerRow::Levels levels = row.levels(segment);
  Vector<uint64_t, kLaneTokens> weights = {};
#pragma unroll
  for (int i = 0; i < kLaneTokens; ++i) {
    const uint64_t rank = rank_of(levels.at[i], SamplerRow::first_id(segment) + i);
    if (levels.at[i] != kPaddingLevel && rank >= cut) weights.at[i] = weigher(levels.at[i]);
  }
  return weights;
}

// The hardware reduces 32 bits at a time, so this goes by limbs that leave room for the carries.
__device__ inline uint64_t warp_sum(uint64_t value) {
  constexpr int kLimbBits = 22;
  uint64_t sum = 0;
#pragma unroll
  for (int shift = 0; shift < 64; shift += kLimbBits) {
    const uint32_t limb = (value >> shift) & ((1U << kLimbBits) - 1);
    sum += uint64_t{__reduce_add_sync(kAllLanes, limb)} << shift;
  }
  return sum;
}

__device__ inline uint64_t lane_sum(const Vector<uint64_t, kLaneTokens>& weights) {
  return weights.at[0] + weights.at[1] + weights.at[2] + weights.at[3];
}

// These two are by one warp, and every lane gets the result.
__device__ inline uint32_t maximum_of(const uint32_t* levels, int count) {
  uint32_t maximum = kPaddingLevel;
  for (int i = lane_index(); i < count; i += kWarpSize) maximum = max(maximum, levels[i]);
  return __reduce_max_sync(kAllLanes, maximum);
}

template <typename T>
__device__ uint64_t sum_of(const T* weights, int count) {
  uint64_t sum = 0;
  for (int i = lane_index(); i < count; i += kWarpSize) sum += weights[i];
  return warp_sum(sum);
}

}  // namespace lockstep::device
