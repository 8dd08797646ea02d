// What the host works out for an attention kernel: its geometry, its shared memory, its workspace.
#pragma once

#include <cstdint>

#include "device/kernels/attention.h"
#include "device/kernels/launch.h"

namespace lockstep::device::attention {

inline constexpr int kTileShift = 6;
inline constexpr int kTileTokens = 1 << kTileShift;

inline constexpr int kMaxMicroBatch = 144;

// A split spans 128 positions or more. Each costs a partial result in the workspace, so one below
// 512 is *short*, and serves only to fill a device that would otherwise have room.
inline constexpr int kLeastSplitShift = 7;
inline constexpr int kLongSplitShift = 9;

// A thread that merges splits has this many columns, and loads a *bundle* of eight splits at once.
inline constexpr int kMergeColumns = 4;
inline constexpr int kBundleShift = 3;

// Rows in shared memory are padded by one vector, so that 8 rows in a column cover all the banks.
inline constexpr int kPaddingBytes = 16;
inline constexpr int kRowPadding = kPaddingBytes / 2;

// In the mma profile, four warps share up to eight heads.
inline constexpr int kTeamWarps = 4;
inline constexpr int kTeamHeads = 8;

// Shared memory starts with this, and then a tile of keys.
struct alignas(16) TileOffsets {
  int64_t bytes[2][kTileTokens];  // Of each token in the pools, for even and odd steps; or -1.
};

// What one team's warps exchange.
struct alignas(16) TeamScratch {
  float maxima[kTeamHeads][kTeamWarps];
  uint16_t weights[kTeamHeads][kTileTokens + kRowPadding];
};

// Where the rest of shared memory starts, in bytes.
struct SharedLayout {
  int32_t values = 0;
  int32_t widened = 0;  // A tile of 16-bit rows, for the fp32 profile over an 8-bit cache.
  int32_t queries = 0;
  int32_t scratch = 0;
  int32_t stack = 0;
  int32_t total = 0;
};

struct BlockShape {
  model::Profile profile = model::Profile::kFp32;
  int32_t head_size = 0;
  int32_t element_bytes = 2;  // Of the cache.
  int32_t heads = 0;
  int32_t query_sets = 1;     // Two if the sinks have queries of their own.
  int32_t tile_levels = 0;    // Of the tree over one split's tiles.
  int32_t bundle_levels = 0;  // Of the tree over the bundles of splits.
};

int32_t block_threads(model::Profile profile, int32_t heads);
SharedLayout lay_out_shared(const BlockShape& shape);

// What the rows of a micro-batch may be split into. They get the shortest span that it allows.
struct SplitBudget {
  int32_t slots = 0;
  int32_t short_slots = 0;
  int32_t row_splits = 1;

  [[nodiscard]] __host__ __device__ bool allows(int shift, int splits, int most_in_a_row) const {
    return splits <= (shift < kLongSplitShift ? short_slots : slots) && most_in_a_row <= row_splits;
  }
};

// An entry of the work list. A row's visible splits take consecutive slots, in ascending order.
struct alignas(16) Split {
  int32_t row = -1;      // Negative in a slot that is not used.
  int32_t position = 0;  // The row's, which saves a dependent load.
  int32_t number = 0;
  int32_t first_slot = 0;  // The row's.
};

// The grid is (blocks of heads, slots + rows of the micro-batch). A slot's blocks take its split,
// and a row's take the whole row unless it is split.
struct Arguments : AttentionParams {
  int32_t micro_batch = 0;
  int32_t micro_batch_rows = 0;
  int32_t group_size = 0;
  int32_t heads_per_block = 0;
  int32_t longest_shift = 0;  // No split has more than 2^longest_shift positions.
  int32_t element_bytes = 0;
  int64_t capacity = 0;
  float score_scale = 0;
  SharedLayout shared;
  SplitBudget budget;
  int32_t* split_shifts = nullptr;  // [micro-batches]
  Split* work_list = nullptr;       // [micro-batches, slots]
  uint32_t* arrivals = nullptr;     // [rows, blocks of heads]
  float2* split_totals = nullptr;   // [slots, query_heads]: the maximum and the denominator.
  float* split_sums = nullptr;      // [slots, query_heads, head_size]
};

// Splits the rows of every micro-batch by their positions, and zeroes the split rows' arrivals.
void launch_work_list(const Arguments& arguments, cudaStream_t stream);

using Kernel = void (*)(Arguments);

// Null for a head size that was not compiled.
Kernel fp32_kernel(model::ElementType element, int32_t head_size);
Kernel mma_kernel(model::ElementType element, int32_t head_size);

}  // namespace lockstep::device::attention
