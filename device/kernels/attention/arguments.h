// What the host works out for an attention kernel: its geometry, its shared memory, its workspace.
#pragma once

#include <cstdint>

#include "device/kernels/attention.h"
#include "device/kernels/launch.h"

namespace lockstep::device::attention {

inline constexpr int kTileShift = 6;
inline constexpr int kTileTokens = 1 << kTileShift;

// Rows in shared memory are padded by one vector, so that 8 rows in a column cover all the banks.
inline constexpr int kRowPadding = 8;

// In the mma profile, four warps share up to eight heads.
inline constexpr int kTeamWarps = 4;
inline constexpr int kTeamHeads = 8;

// Shared memory starts with this, and then room for two tiles of padded 16-bit rows.
struct TileOffsets {
  int64_t bytes[2][kTileTokens];  // Of each token in the pools, for even and odd steps; or -1.
};

// What one team's warps exchange.
struct alignas(16) TeamScratch {
  float maxima[kTeamHeads][kTeamWarps];
  uint16_t weights[kTeamHeads][kTileTokens + kRowPadding];
};

// Where the rest of shared memory starts, in bytes.
struct SharedLayout {
  int32_t queries = 0;
  int32_t scratch = 0;
  int32_t stack = 0;
  int32_t total = 0;
};

struct BlockShape {
  model::Profile profile = model::Profile::kFp32;
  int32_t head_size = 0;
  int32_t heads = 0;
  int32_t query_sets = 1;    // Two if the sinks have queries of their own.
  int32_t tile_levels = 0;   // Of the tree over one split's tiles.
  int32_t split_levels = 0;  // Of the tree over the splits.
};

int32_t block_threads(model::Profile profile, int32_t heads);
SharedLayout lay_out_shared(const BlockShape& shape);

// The grid is (splits, blocks of heads, rows of the micro-batch).
struct Arguments : AttentionParams {
  int32_t first_row = 0;
  int32_t group_size = 0;
  int32_t heads_per_block = 0;
  int32_t split_shift = 0;  // A split has 2^split_shift positions.
  int32_t element_bytes = 0;
  int64_t capacity = 0;
  float score_scale = 0;
  SharedLayout shared;
  uint32_t* arrivals = nullptr;    // [rows, blocks of heads]
  float2* split_totals = nullptr;  // [rows, query_heads, splits]: the maximum and the denominator.
  float* split_sums = nullptr;     // [rows, query_heads, splits, head_size]
};

using Kernel = void (*)(Arguments);

// Null for a head size that was not compiled.
Kernel fp32_kernel(model::ElementType element, int32_t head_size);
Kernel mma_kernel(model::ElementType element, int32_t head_size);

}  // namespace lockstep::device::attention
