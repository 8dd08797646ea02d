// Finds where a running total, taken in rank order, reaches a target, without sorting.
#pragma once

#include <cstdint>

#include "device/kernels/sampler_row.cuh"

namespace lockstep::device {

struct Crossing {
  int index;
  uint64_t before;  // The total of the values before it.
};

// The first lane at which the warp's running total exceeds `limit`. There must be one.
__device__ inline Crossing cross_lanes(uint64_t value, uint64_t limit) {
  uint64_t running = value;
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const uint64_t earlier = __shfl_up_sync(kAllLanes, running, distance);
    if (lane_index() >= distance) running += earlier;
  }
  const int lane = __popc(__ballot_sync(kAllLanes, running <= limit));
  return {lane, __shfl_sync(kAllLanes, running - value, lane)};
}

// The same over an array, by one warp: first over a share for each lane, then within that share.
// Like the selection below, it ends even if a caller's race changes the logits between passes: a
// wrong token is easier to debug than a hung device.
template <typename T>
__device__ Crossing cross_array(const T* values, int count, uint64_t limit) {
  Crossing found = {0, 0};
  for (int span = count; span > 1;) {
    const int share = (span + kWarpSize - 1) / kWarpSize | 1;  // An odd stride meets every bank.
    const int first = found.index + lane_index() * share;
    const int end = min(first + share, min(found.index + span, count));
    uint64_t sum = 0;
    for (int i = first; i < end; ++i) sum += values[i];
    const Crossing lane = cross_lanes(sum, limit - found.before);
    found = {min(found.index + lane.index * share, count - 1), found.before + lane.before};
    span = share;
  }
  return found;
}

// In shared memory, an atomic of 64 bits is a loop of compare-and-swaps, and two of 32 bits are
// not. Whichever addition wraps the low half carries for it, so the sum is exact once all are done.
struct alignas(8) SharedSum {
  uint32_t low;
  uint32_t high;

  __device__ void add(uint64_t value) {
    const uint32_t before = atomicAdd(&low, static_cast<uint32_t>(value));
    if (const uint32_t rest = (value + before) >> 32; rest != 0) atomicAdd(&high, rest);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for the integer.
  __device__ operator uint64_t() const { return uint64_t{high} << 32 | low; }
};

// Inclusive at both ends.
struct RankRange {
  uint64_t low = 0;
  uint64_t high = 0;

  [[nodiscard]] __device__ bool holds(uint64_t rank) const { return rank >= low && rank <= high; }
};

inline constexpr uint64_t kLeastRank = uint64_t{kMinusInfiniteLevel} << kIdBits;
inline constexpr int kDigitBits = 8;
inline constexpr int kBins = 1 << kDigitBits;

// Shared memory for one radix selection at a time. Bin 0 holds the best ranks.
struct Histogram {
  SharedSum weights[kBins];
  uint32_t counts[kBins];
  Crossing crossing;
  bool settled;
};

// Returns a cut: the best ranks in `range` down to the cut are the fewest whose number, or weight
// if kWeighted, reaches `target`. The whole block calls it. Each round, `visit(range, tally)` must
// call `tally(rank, weight)` for every rank in the range, which then narrows to one bin.
template <bool kWeighted, typename Visit>
__device__ uint64_t radix_select(Histogram& histogram, RankRange range, uint64_t target,
                                 const Visit& visit) {
  while (true) {
    const int shift =
        max(0, 64 - __clzll(static_cast<int64_t>(range.high - range.low)) - kDigitBits);
    for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
      histogram.counts[bin] = 0;
      if constexpr (kWeighted) histogram.weights[bin] = {};
    }
    __syncthreads();
    visit(range, [&](uint64_t rank, uint64_t weight) {
      const auto bin = static_cast<uint32_t>((range.high - rank) >> shift);
      atomicAdd(&histogram.counts[bin], 1);
      if constexpr (kWeighted) histogram.weights[bin].add(weight);
    });
    __syncthreads();
    if (warp_index() == 0) {
      const Crossing crossing = kWeighted ? cross_array(histogram.weights, kBins, target - 1)
                                          : cross_array(histogram.counts, kBins, target - 1);
      if (lane_index() == 0) {
        histogram.crossing = crossing;
        // Once the whole bin is kept, the remaining digits cannot matter.
        histogram.settled =
            histogram.counts[crossing.index] == (kWeighted ? 1 : target - crossing.before);
      }
    }
    __syncthreads();
    target -= histogram.crossing.before;
    range.high -= static_cast<uint64_t>(histogram.crossing.index) << shift;
    range.low = range.high - min(range.high - range.low, (uint64_t{1} << shift) - 1);
    if (histogram.settled || shift == 0) return range.low;
  }
}

// A row whose segment summaries the block has copied to shared memory.
struct RankedRow {
  const SamplerRow& row;
  const uint32_t* maxima;
  uint32_t top_level;

  // The block's warps share out the segments whose maxima reach the level.
  template <typename Visit>
  __device__ void for_each_segment_from(uint32_t level, const Visit& visit) const {
    const int batch = min((row.segments() + warp_count() - 1) / warp_count(), kWarpSize);
    for (int first = warp_index() * batch; first < row.segments(); first += warp_count() * batch) {
      const int segment = first + lane_index();
      const bool reaches =
          lane_index() < batch && segment < row.segments() && maxima[segment] >= level;
      for (uint32_t left = __ballot_sync(kAllLanes, reaches); left != 0; left &= left - 1) {
        visit(first + __ffs(static_cast<int>(left)) - 1);
      }
    }
  }

  // Calls `visit(rank)` for each token in the range.
  template <typename Visit>
  __device__ void for_each_in(RankRange range, const Visit& visit) const {
    const uint32_t least_level = rank_level(range.low);
    for_each_segment_from(least_level, [&](int segment) {
      const SamplerRow::Levels levels = row.levels(segment);
#pragma unroll
      for (int i = 0; i < kLaneTokens; ++i) {
        if (levels.at[i] < least_level) continue;
        const uint64_t rank = rank_of(levels.at[i], SamplerRow::first_id(segment) + i);
        if (range.holds(rank)) visit(rank);
      }
    });
  }

  // The cut that keeps the best `count` tokens, which is at most the vocabulary.
  __device__ uint64_t cut_by_count(Histogram& histogram, int count) const {
    RankRange range = {kLeastRank, rank_of(top_level, 0)};
    if (count < row.segments()) {
      // The best `count` segments each hold a token at their maximum, so nothing lower is kept.
      const auto visit_maxima = [&](RankRange part, const auto& tally) {
        for (int segment = threadIdx.x; segment < row.segments(); segment += blockDim.x) {
          const uint64_t rank = rank_of(maxima[segment], segment);
          if (part.holds(rank)) tally(rank, 0);
        }
      };
      range.low = radix_select<false>(histogram, range, count, visit_maxima) & ~uint64_t{kIdMask};
    }
    return radix_select<false>(histogram, range, count, [&](RankRange part, const auto& tally) {
      for_each_in(part, [&](uint64_t rank) { tally(rank, 0); });
    });
  }

  // The cut that keeps the fewest tokens, of those from `cut` up, that weigh `target` or more.
  __device__ uint64_t cut_by_weight(Histogram& histogram, const Weigher& weigher, uint64_t cut,
                                    uint64_t target) const {
    const RankRange range = {cut, rank_of(top_level, 0)};
    return radix_select<true>(histogram, range, target, [&](RankRange part, const auto& tally) {
      for_each_in(part, [&](uint64_t rank) {
        if (const uint64_t weight = weigher(rank_level(rank)); weight > 0) tally(rank, weight);
      });
    });
  }
};

}  // namespace lockstep::device
