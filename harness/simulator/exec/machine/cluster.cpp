#include "harness/simulator/exec/machine/cluster.h"

#include <utility>

namespace lockstep::sim::exec {
namespace {

template <typename Visit>
void for_each_live_warp(const Context& context, const Visit& visit) {
  for (uint32_t rank = 0; rank < context.cluster_size; ++rank) {
    Block& block = context.peer(rank);
    for (const uint32_t index : SetBits(block.live_warps)) visit(block.warps[index]);
  }
}

}  // namespace

SharedPlace shared_place_of(const Context& context, const std::byte* byte) {
  for (uint32_t rank = 0; rank < context.cluster_size; ++rank) {
    Block& block = context.peer(rank);
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(byte) - reinterpret_cast<uintptr_t>(block.shared());
    if (offset < context.shared_bytes) return {&block, static_cast<uint32_t>(offset)};
  }
  return {};
}

void update_cluster_barrier(Context& context) {
  LaneMask missing = 0;
  for_each_live_warp(context,
                     [&](Warp& warp) { missing |= warp.alive & ~warp.at_cluster_barrier; });
  if (missing != 0) return;
  for_each_live_warp(context, [](Warp& warp) {
    warp.past_cluster_barrier = std::exchange(warp.at_cluster_barrier, 0);
  });
  if (context.observer != nullptr)
    context.observer->on_cluster_barrier({.warp = context.warp->id}, ClusterStep::kComplete);
}

}  // namespace lockstep::sim::exec
