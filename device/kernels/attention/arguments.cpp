#include "device/kernels/attention/arguments.h"

#include <algorithm>

namespace lockstep::device::attention {

int32_t block_threads(model::Profile profile, int32_t heads) {
  const bool mma = profile == model::Profile::kMma;
  return kWarpSize * (mma ? divide_up(heads, kTeamHeads) * kTeamWarps : heads);
}

SharedLayout lay_out_shared(const BlockShape& shape) {
  constexpr int32_t kFloat = sizeof(float);
  constexpr int32_t kOffsets = sizeof(TileOffsets);
  constexpr int32_t kTeamScratch = sizeof(TeamScratch);
  const bool mma = shape.profile == model::Profile::kMma;
  const int32_t padded_row = 2 * (shape.head_size + kRowPadding);
  const int32_t tile = kTileTokens * (shape.element_bytes * shape.head_size + kPaddingBytes);
  const bool widens = !mma && shape.element_bytes == 1;
  const int32_t query_row = mma ? padded_row : kFloat * shape.head_size;
  const int32_t scratch =
      mma ? divide_up(shape.heads, kTeamHeads) * kTeamScratch : shape.heads * kTileTokens * kFloat;
  // Each thread of a head stacks its own copy of the maximum and the denominator.
  const int32_t head_threads = mma ? kTeamWarps * kWarpSize / kTeamHeads : kWarpSize;
  const int32_t level = shape.heads * (shape.head_size + 2 * head_threads) * kFloat;
  const int32_t bundle_level =
      block_threads(shape.profile, shape.heads) * (kMergeColumns + 2) * kFloat;

  SharedLayout layout;
  layout.values = kOffsets + tile;
  layout.widened = layout.values + tile;
  layout.queries = layout.widened + (widens ? kTileTokens * padded_row : 0);
  layout.scratch = layout.queries + shape.query_sets * shape.heads * query_row;
  layout.stack = layout.scratch + scratch;
  // The block that merges the splits has finished with all of it, and stacks from the start.
  layout.total =
      std::max(layout.stack + shape.tile_levels * level, shape.bundle_levels * bundle_level);
  return layout;
}

}  // namespace lockstep::device::attention
