// Top-p over a whole large row, spread over many blocks. They total the row's weights in bins, by
// distance from the maximum. The cut must lie in the bin where those totals reach the target, so
// they go on to mark that bin's tokens as candidates. One block then ranks only the candidates.
#pragma once

#include <cstdint>

#include "device/kernels/sampler_select.cuh"

namespace lockstep::device {

inline constexpr int kTopPBins = 1024;
inline constexpr float kBinsPerHalving = 32;

// What the passes hand on, for one row.
struct alignas(16) TopPState {
  unsigned long long bins[kTopPBins];  // The type that atomicAdd takes. Bin 0 holds the best.
  uint64_t candidate_target;           // The weight that the candidates must make up.
  uint32_t highest_level;              // Among the candidates.
  uint32_t lowest_level;
};

// Bit l of word i stands for the i-th token of lane l.
struct CandidateMask : Vector<uint32_t, kLaneTokens> {};

__device__ inline uint64_t top_p_target(uint64_t total, float top_p) {
  const uint64_t fraction = __float2ull_rd(top_p * 0x1p32F);
  return max(uint64_t{1}, static_cast<uint64_t>(__umul64hi(total, fraction << 32)));
}

class SpreadTopP {
 public:
  __device__ SpreadTopP(const SamplerArguments& a, int index, const SamplerRow& row)
      : row_(row),
        state_(a.top_p_states[index]),
        masks_(a.candidates + int64_t{index} * a.segments),
        top_p_(a.filters.top_p[index]) {}

  // Every slice of the row calls these three, each in a launch of its own.

  __device__ void clear() const {
    const int first = blockIdx.y * blockDim.x + threadIdx.x;
    for (int bin = first; bin < kTopPBins; bin += gridDim.y * blockDim.x) state_.bins[bin] = 0;
    if (first != 0) return;
    state_.highest_level = kPaddingLevel;
    state_.lowest_level = kNanLevel;
  }

  __device__ void fill_bins(const Weigher& weigher) const {
    __shared__ SharedSum bins[kTopPBins];
    for (int bin = threadIdx.x; bin < kTopPBins; bin += blockDim.x) bins[bin] = {};
    __syncthreads();
    for_each_segment_of_slice(row_, [&](int segment) {
      const SamplerRow::Levels levels = row_.levels(segment);
#pragma unroll
      for (const uint32_t level : levels.at) {
        const uint64_t weight = weigher(level);
        if (level != kPaddingLevel && weight > 0) bins[bin_of(weigher, level)].add(weight);
      }
    });
    __syncthreads();
    for (int bin = threadIdx.x; bin < kTopPBins; bin += blockDim.x) {
      if (const uint64_t weight = bins[bin]; weight > 0) atomicAdd(&state_.bins[bin], weight);
    }
  }

  // A segment's weight becomes that of its tokens in better bins, which are all kept.
  __device__ void mark_candidates(const Weigher& weigher) const {
    const int cut_bin = find_cut_bin();
    uint32_t highest = kPaddingLevel;
    uint32_t lowest = kNanLevel;
    for_each_segment_of_slice(row_, [&](int segment) {
      CandidateMask mask = {};
      uint64_t kept = 0;
      if (bin_of(weigher, row_.maxima()[segment]) <= cut_bin) {
        const SamplerRow::Levels levels = row_.levels(segment);
#pragma unroll
        for (int i = 0; i < kLaneTokens; ++i) {
          const uint32_t level = levels.at[i];
          const uint64_t weight = weigher(level);
          const int bin = bin_of(weigher, level);
          const bool counts = level != kPaddingLevel && weight > 0;
          const bool is_candidate = counts && bin == cut_bin;
          kept += counts && bin < cut_bin ? weight : 0;
          highest = max(highest, is_candidate ? level : kPaddingLevel);
          lowest = min(lowest, is_candidate ? level : kNanLevel);
          mask.at[i] = __ballot_sync(kAllLanes, is_candidate);
        }
        kept = warp_sum(kept);
      }
      if (lane_index() != 0) return;
      masks_[segment] = mask;
      row_.weights()[segment] = kept;
    });
    highest = __reduce_max_sync(kAllLanes, highest);
    lowest = __reduce_min_sync(kAllLanes, lowest);
    if (lane_index() != 0 || highest == kPaddingLevel) return;
    atomicMax(&state_.highest_level, highest);
    atomicMin(&state_.lowest_level, lowest);
  }

  // By one whole block. It returns the cut, and adds the candidates that are kept to their
  // segments' weights.
  __device__ uint64_t cut(const Weigher& weigher, uint64_t* weights) const {
    __shared__ Histogram histogram;
    const RankRange all = {uint64_t{state_.lowest_level} << kIdBits,
                           rank_of(state_.highest_level, 0)};
    const auto visit = [&](RankRange part, const auto& tally) {
      for_each_candidate_in(part, [&](uint64_t rank) { tally(rank, weigher(rank_level(rank))); });
    };
    const uint64_t cut = radix_select<true>(histogram, all, state_.candidate_target, visit);
    visit({cut, all.high}, [&](uint64_t rank, uint64_t weight) {
      weights[rank_id(rank) / kSegmentTokens] += weight;
    });
    __syncthreads();
    return cut;
  }

 private:
  // It never rises with the level, so a bin is a run of ranks. The last takes all that is left.
  static __device__ int bin_of(const Weigher& weigher, uint32_t level) {
    return min(__float2uint_rz(weigher.exponent(level) * -kBinsPerHalving), kTopPBins - 1U);
  }

  [[nodiscard]] __device__ int find_cut_bin() const {
    __shared__ int cut_bin;
    if (warp_index() == 0) {
      const uint64_t target = top_p_target(sum_of(state_.bins, kTopPBins), top_p_);
      const Crossing crossing = cross_array(state_.bins, kTopPBins, target - 1);
      if (lane_index() == 0) cut_bin = crossing.index;
      if (lane_index() == 0 && blockIdx.y == 0) state_.candidate_target = target - crossing.before;
    }
    __syncthreads();
    return cut_bin;
  }

  // A thread has a segment, and takes its candidates one at a time.
  template <typename Visit>
  __device__ void for_each_candidate_in(RankRange range, const Visit& visit) const {
    for (int segment = threadIdx.x; segment < row_.segments(); segment += blockDim.x) {
      const CandidateMask mask = masks_[segment];
      uint64_t early = uint64_t{mask.at[1]} << kWarpSize | mask.at[0];
      uint64_t late = uint64_t{mask.at[3]} << kWarpSize | mask.at[2];
      while ((early | late) != 0) {
        const int bit = __ffsll(static_cast<int64_t>(early != 0 ? early : late)) - 1;
        const int word = (early != 0 ? 0 : 2) + bit / kWarpSize;
        const int id = segment * kSegmentTokens + bit % kWarpSize * kLaneTokens + word;
        late &= early != 0 ? late : late - 1;
        early &= early - 1;
        if (const uint64_t rank = rank_of(row_.level(id), id); range.holds(rank)) visit(rank);
      }
    }
  }

  const SamplerRow& row_;
  TopPState& state_;
  CandidateMask* masks_;
  float top_p_;
};

}  // namespace lockstep::device
