// Many blocks a row summarise its segments: first their maxima, then their weights. One block a row
// then selects and draws, and reads again only the segments that the summaries cannot rule out.
#include <algorithm>

#include "device/kernels/cuda_error.h"
#include "device/kernels/sampler_top_p.cuh"

namespace lockstep::device {
namespace {

using model::kMaxTopLogprobs;
using model::RowStatus;

constexpr int kWarpSegments = 8;
constexpr int kSummaryWarps = 4;
constexpr int kMaxSelectWarps = 16;
static_assert(kSliceTokens == kSummaryWarps * kWarpSegments * kSegmentTokens);

__device__ bool is_live(const SamplerArguments& a, int row) {
  return a.positions == nullptr || a.positions[row] >= 0;
}

__device__ bool is_greedy(const SamplerArguments& a, int row) {
  return a.filters.top_k == nullptr || a.filters.top_k[row] == 1;
}

__device__ bool is_needed(const SamplerArguments& a, int row, View view) {
  return is_live(a, row) && (view == View::kPenalised || a.logprobs.wanted[row] >= 0);
}

// After a top-k, few segments are left to read, and one block does the rest.
__device__ bool spreads_top_p(const SamplerArguments& a, int row, View view) {
  if (a.top_p_states == nullptr || view == View::kRaw || is_greedy(a, row)) return false;
  const int top_k = a.filters.top_k[row];
  return (top_k == 0 || top_k >= a.vocabulary) && a.filters.top_p[row] < 1.0F;
}

__device__ RowStatus status_of(uint32_t top_level) {
  if (top_level == kNanLevel || top_level == kMinusInfiniteLevel) return RowStatus::kInvalid;
  return top_level == kInfiniteLevel ? RowStatus::kInfinite : RowStatus::kOk;
}

// ---- Summaries. The grid is (rows, slices of a row, views). ----

__global__ void find_segment_maxima(const __grid_constant__ SamplerArguments a) {
  const auto view = static_cast<View>(blockIdx.z);
  if (!is_needed(a, blockIdx.x, view)) return;
  const SamplerRow row(a, blockIdx.x, view);
  for_each_segment_of_slice(row, [&](int segment) {
    uint32_t maximum = kPaddingLevel;
    for (const uint32_t level : row.levels(segment).at) maximum = max(maximum, level);
    maximum = __reduce_max_sync(kAllLanes, maximum);
    if (lane_index() == 0) row.maxima()[segment] = maximum;
  });
  if (spreads_top_p(a, blockIdx.x, view)) SpreadTopP(a, blockIdx.x, row).clear();
}

// Every slice needs the row's maximum, so its warps share the reading.
__device__ uint32_t find_top_level(const SamplerRow& row) {
  __shared__ uint32_t warp_maxima[kSummaryWarps];
  const int share = (row.segments() + warp_count() - 1) / warp_count();
  const int first = warp_index() * share;
  const uint32_t maximum = maximum_of(row.maxima() + first, min(share, row.segments() - first));
  if (lane_index() == 0) warp_maxima[warp_index()] = maximum;
  __syncthreads();
  return maximum_of(warp_maxima, warp_count());
}

__global__ void weigh_segments(const __grid_constant__ SamplerArguments a) {
  const auto view = static_cast<View>(blockIdx.z);
  if (!is_needed(a, blockIdx.x, view)) return;
  if (view == View::kPenalised && is_greedy(a, blockIdx.x)) return;
  const SamplerRow row(a, blockIdx.x, view);
  const uint32_t top_level = find_top_level(row);
  if (status_of(top_level) == RowStatus::kInvalid) return;
  const Weigher weigher = row.weigher(top_level);
  if (spreads_top_p(a, blockIdx.x, view)) return SpreadTopP(a, blockIdx.x, row).fill_bins(weigher);
  for_each_segment_of_slice(row, [&](int segment) {
    const uint64_t weight = warp_sum(lane_sum(kept_weights(row, segment, weigher, kLeastRank)));
    if (lane_index() == 0) row.weights()[segment] = weight;
  });
}

__global__ void mark_top_p_candidates(const __grid_constant__ SamplerArguments a) {
  if (!is_live(a, blockIdx.x) || !spreads_top_p(a, blockIdx.x, View::kPenalised)) return;
  const SamplerRow row(a, blockIdx.x, View::kPenalised);
  const uint32_t top_level = find_top_level(row);
  if (status_of(top_level) == RowStatus::kInvalid) return;
  SpreadTopP(a, blockIdx.x, row).mark_candidates(row.weigher(top_level));
}

// ---- Selection. The grid is the rows. ----

// The segments' weights, then their maxima.
extern __shared__ uint64_t shared_summaries[];

__device__ RankedRow stage_maxima(const SamplerRow& row) {
  auto* maxima = reinterpret_cast<uint32_t*>(shared_summaries + row.segments());
  for (int i = threadIdx.x; i < row.segments(); i += blockDim.x) maxima[i] = row.maxima()[i];
  __syncthreads();
  return {row, maxima, maximum_of(maxima, row.segments())};
}

__device__ int best_token(const RankedRow& ranked) {
  int segment = lane_index();
  while (segment < ranked.row.segments() && ranked.maxima[segment] != ranked.top_level) {
    segment += kWarpSize;
  }
  segment = __reduce_min_sync(kAllLanes, segment);
  const SamplerRow::Levels levels = ranked.row.levels(segment);
  int id = model::kMaxVocabulary;
#pragma unroll
  for (int i = kLaneTokens - 1; i >= 0; --i) {
    if (levels.at[i] == ranked.top_level) id = SamplerRow::first_id(segment) + i;
  }
  return __reduce_min_sync(kAllLanes, id);
}

// Takes the tokens below a new cut out of the segments' weights.
__device__ void reweigh(const RankedRow& ranked, const Weigher& weigher, uint64_t cut,
                        uint64_t* weights) {
  for (int segment = threadIdx.x; segment < ranked.row.segments(); segment += blockDim.x) {
    if (ranked.maxima[segment] < rank_level(cut)) weights[segment] = 0;
  }
  ranked.for_each_segment_from(rank_level(cut), [&](int segment) {
    const uint64_t weight = warp_sum(lane_sum(kept_weights(ranked.row, segment, weigher, cut)));
    if (lane_index() == 0) weights[segment] = weight;
  });
  __syncthreads();
}

// A rank below which no token weighs more than `weight`, which must be less than the unit. Weights
// rise with the level, so bisection on the level's leading bits finds one.
__device__ uint64_t rank_below_weight(const Weigher& weigher, uint32_t top_level, uint64_t weight) {
  constexpr uint32_t kPrecision = 1U << 16;
  uint32_t low = kMinusInfiniteLevel;
  for (uint32_t high = top_level; high - low > kPrecision;) {
    const uint32_t middle = low + (high - low) / 2;
    (weigher(middle) <= weight ? low : high) = middle;
  }
  return uint64_t{low} << kIdBits;
}

// Applies top-k and top-p to the segments' weights, and returns their cut.
__device__ uint64_t filter(const RankedRow& ranked, const Weigher& weigher, int top_k, float top_p,
                           uint64_t* weights) {
  __shared__ Histogram histogram;
  const int vocabulary = ranked.row.vocabulary();
  uint64_t cut = kLeastRank;
  if (top_k > 0 && top_k < vocabulary) {
    cut = ranked.cut_by_count(histogram, top_k);
    reweigh(ranked, weigher, cut, weights);
  }
  if (top_p < 1.0F) {
    const uint64_t total = sum_of(weights, ranked.row.segments());
    const uint64_t target = top_p_target(total, top_p);
    // The last token kept and those after it weigh more than total - target, and it weighs the
    // most.
    const uint64_t too_light = (total - target) >> (32 - __clz(vocabulary));
    cut = max(cut, rank_below_weight(weigher, ranked.top_level, too_light));
    cut = ranked.cut_by_weight(histogram, weigher, cut, target);
    reweigh(ranked, weigher, cut, weights);
  }
  return cut;
}

// By one warp.
__device__ int draw_token(const SamplerRow& row, const Weigher& weigher, uint64_t cut,
                          const uint64_t* segment_weights, uint64_t draw) {
  uint64_t limit = __umul64hi(draw, sum_of(segment_weights, row.segments()));
  const Crossing segment = cross_array(segment_weights, row.segments(), limit);
  limit -= segment.before;
  const auto weights = kept_weights(row, segment.index, weigher, cut);
  const Crossing lane = cross_lanes(lane_sum(weights), limit);

  int id = SamplerRow::first_id(segment.index);
  uint64_t running = lane.before;
#pragma unroll
  for (const uint64_t weight : weights.at) {
    running += weight;
    if (running <= limit) ++id;
  }
  return __shfl_sync(kAllLanes, id, lane.index);
}

// The whole block calls it, and the first warp gets the token.
__device__ int choose_token(const SamplerArguments& a, int index, const RankedRow& ranked) {
  if (is_greedy(a, index)) return warp_index() == 0 ? best_token(ranked) : 0;
  const SamplerRow& row = ranked.row;
  uint64_t* weights = shared_summaries;
  for (int i = threadIdx.x; i < row.segments(); i += blockDim.x) weights[i] = row.weights()[i];
  __syncthreads();
  const Weigher weigher = row.weigher(ranked.top_level);
  const uint64_t cut =
      spreads_top_p(a, index, View::kPenalised)
          ? SpreadTopP(a, index, row).cut(weigher, weights)
          : filter(ranked, weigher, a.filters.top_k[index], a.filters.top_p[index], weights);
  return warp_index() == 0 ? draw_token(row, weigher, cut, weights, a.filters.draws[index]) : 0;
}

__global__ void __launch_bounds__(kMaxSelectWarps* kWarpSize, 1)
    select_tokens(const __grid_constant__ SamplerArguments a) {
  const int index = blockIdx.x;
  int token = 0;
  RowStatus status = RowStatus::kOk;
  if (is_live(a, index)) {
    const SamplerRow row(a, index, View::kPenalised);
    const RankedRow ranked = stage_maxima(row);
    status = status_of(ranked.top_level);
    if (status != RowStatus::kInvalid) token = choose_token(a, index, ranked);
    if (a.penalties.counts != nullptr && a.penalties.count_sampled) {
      __syncthreads();  // Every lane has finished reading the counts.
      if (threadIdx.x == 0) ++a.penalties.counts[int64_t{index} * a.vocabulary + token];
    }
  }
  if (threadIdx.x != 0) return;
  a.tokens[index] = token;
  a.statuses[index] = status;
}

// The whole block calls it. Thread i, for i below `count`, gets the rank of the i-th best token.
__device__ uint64_t find_top_ranks(const RankedRow& ranked, int count) {
  __shared__ Histogram histogram;
  __shared__ uint64_t found[kMaxTopLogprobs];
  __shared__ uint64_t sorted[kMaxTopLogprobs];
  __shared__ uint32_t found_count;
  if (threadIdx.x == 0) found_count = 0;
  const RankRange best = {ranked.cut_by_count(histogram, count), rank_of(ranked.top_level, 0)};
  ranked.for_each_in(best, [&](uint64_t rank) { found[atomicAdd(&found_count, 1)] = rank; });
  __syncthreads();
  const bool has_token = static_cast<int>(threadIdx.x) < count;
  if (has_token) {
    int place = 0;
    for (int i = 0; i < count; ++i) place += found[i] > found[threadIdx.x] ? 1 : 0;
    sorted[place] = found[threadIdx.x];
  }
  __syncthreads();
  return has_token ? sorted[threadIdx.x] : 0;
}

__global__ void __launch_bounds__(kMaxSelectWarps* kWarpSize, 1)
    report_logprobs(const __grid_constant__ SamplerArguments a) {
  const int index = blockIdx.x;
  const int place = threadIdx.x;
  const bool wanted = is_needed(a, index, View::kRaw);
  const int count = wanted ? min(a.logprobs.wanted[index], a.vocabulary) : 0;
  float sampled = 0.0F;
  int top_token = 0;
  float top_logprob = 0.0F;

  if (wanted && a.statuses[index] == RowStatus::kInvalid) {
    sampled = top_logprob = nanf("");
    top_token = place;
  } else if (wanted) {
    const SamplerRow row(a, index, View::kRaw);
    const RankedRow ranked = stage_maxima(row);
    const uint64_t rank = count > 0 ? find_top_ranks(ranked, count) : 0;
    if (warp_index() != 0) return;
    const float total = __ull2float_rn(sum_of(row.weights(), row.segments())) * (1 / kUnitWeight);
    const float log_total = contract_ln(total);
    const Weigher weigher = row.weigher(ranked.top_level);
    sampled =
        weigher.distance(a.logits[int64_t{index} * a.vocabulary + a.tokens[index]]) - log_total;
    top_token = rank_id(rank);
    top_logprob = weigher.distance(logit_of(rank_level(rank))) - log_total;
  }

  if (place == 0) a.logprobs.sampled[index] = sampled;
  if (place >= kMaxTopLogprobs) return;
  a.logprobs.top_tokens[index * kMaxTopLogprobs + place] = place < count ? top_token : 0;
  a.logprobs.top_logprobs[index * kMaxTopLogprobs + place] = place < count ? top_logprob : 0.0F;
}

size_t summary_count(int32_t rows, int32_t vocabulary) {
  return size_t{2} * rows * divide_up(vocabulary, kSegmentTokens);
}

constexpr size_t kSummaryBytes = sizeof(uint64_t) + sizeof(uint32_t);

// The workspace starts with these.
size_t top_p_bytes(int32_t rows, int32_t vocabulary) {
  if (vocabulary <= kSliceTokens) return 0;
  return rows * (sizeof(TopPState) + divide_up(vocabulary, kSegmentTokens) * sizeof(CandidateMask));
}

SamplerArguments lay_out_workspace(const SamplerParams& params) {
  SamplerArguments arguments{params};
  arguments.segments = divide_up(params.vocabulary, kSegmentTokens);
  const size_t skipped = top_p_bytes(params.rows, params.vocabulary);
  if (skipped > 0) {
    arguments.top_p_states = static_cast<TopPState*>(params.workspace);
    arguments.candidates = reinterpret_cast<CandidateMask*>(arguments.top_p_states + params.rows);
  }
  arguments.segment_weights =
      reinterpret_cast<uint64_t*>(static_cast<char*>(params.workspace) + skipped);
  arguments.segment_maxima = reinterpret_cast<uint32_t*>(
      arguments.segment_weights + summary_count(params.rows, params.vocabulary));
  return arguments;
}

}  // namespace

size_t sampler_workspace_bytes(int32_t rows, int32_t vocabulary) {
  const size_t bytes =
      top_p_bytes(rows, vocabulary) + summary_count(rows, vocabulary) * kSummaryBytes;
  return divide_up(bytes, size_t{128}) * 128;
}

void launch_sampler(const SamplerParams& params, cudaStream_t stream) {
  if (params.rows == 0) return;
  require(params.vocabulary > 0 && params.vocabulary <= model::kMaxVocabulary,
          "the vocabulary must have from 1 to 262144 tokens");
  require(params.workspace != nullptr && is_vector_aligned(params.workspace),
          "the sampler needs a workspace, aligned to 16 bytes");

  const SamplerArguments arguments = lay_out_workspace(params);
  const bool logprobs = params.logprobs.wanted != nullptr;
  const int warps = divide_up(arguments.segments, kWarpSegments);
  const dim3 slices(params.rows, divide_up(warps, kSummaryWarps), logprobs ? 2 : 1);
  const int slice_threads = std::min(warps, kSummaryWarps) * kWarpSize;
  const int select_threads = std::min(warps, kMaxSelectWarps) * kWarpSize;
  const size_t shared_bytes = arguments.segments * kSummaryBytes;

  find_segment_maxima<<<slices, slice_threads, 0, stream>>>(arguments);
  check(cudaGetLastError(), "launching the sampler's maxima");
  if (params.filters.top_k != nullptr || logprobs) {
    weigh_segments<<<slices, slice_threads, 0, stream>>>(arguments);
    check(cudaGetLastError(), "launching the sampler's weights");
  }
  if (params.filters.top_k != nullptr && arguments.top_p_states != nullptr) {
    mark_top_p_candidates<<<dim3(slices.x, slices.y), slice_threads, 0, stream>>>(arguments);
    check(cudaGetLastError(), "launching the sampler's candidates");
  }
  select_tokens<<<params.rows, select_threads, shared_bytes, stream>>>(arguments);
  check(cudaGetLastError(), "launching the sampler's selection");
  if (!logprobs) return;
  report_logprobs<<<params.rows, select_threads, shared_bytes, stream>>>(arguments);
  check(cudaGetLastError(), "launching the sampler's logprobs");
}

}  // namespace lockstep::device
