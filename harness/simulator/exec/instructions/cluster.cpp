// barrier.cluster, and the addresses of a peer's shared memory.
#include "harness/simulator/exec/machine/cluster.h"

#include <algorithm>

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/machine/calls.h"
#include "harness/simulator/exec/marks/following.h"

namespace lockstep::sim::exec {
namespace {

// `variant` is the ClusterStep.
void arrive(Context& context, const Instruction& instruction, LaneMask lanes) {
  Warp& warp = *context.warp;
  if (const LaneMask again = lanes & (warp.at_cluster_barrier | warp.past_cluster_barrier)) {
    throw Fault{LaunchStatus::kTrap,
                "a thread arrives at its cluster's barrier twice, with no barrier.cluster.wait "
                "between",
                instruction.site, first_lane(again)};
  }
  warp.at_cluster_barrier |= lanes;
  context.changed = true;
  if (context.observer != nullptr) {
    context.observer->on_cluster_barrier({.warp = warp.id,
                                          .site = instruction.site,
                                          .lanes = lanes,
                                          .barrier = kClusterBarrier,
                                          .waits = false,
                                          .call = call_place_of(warp, first_lane(lanes))},
                                         static_cast<ClusterStep>(instruction.variant));
  }
  update_cluster_barrier(context);
}

void wait(Context& context, const Instruction& instruction, LaneMask lanes) {
  Warp& warp = *context.warp;
  if ((lanes & ~warp.past_cluster_barrier) != 0) return context.block_at(instruction);
  warp.past_cluster_barrier &= ~lanes;
  if (context.observer != nullptr)
    context.observer->on_cluster_barrier({.warp = warp.id, .lanes = lanes},
                                         ClusterStep::kWaitSucceeded);
}

// A generic address keeps its window. Compilers may compute one that is never used, so a rank that
// the cluster lacks is left to fail at an access.
void map_address(Context& context, const Instruction& instruction, LaneMask lanes) {
  constexpr uint32_t kNoRank = 126;
  Row<uint64_t> addresses = context.source<uint64_t>(instruction, 0);
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint32_t rank = std::min(context.source<uint32_t>(instruction, 1)[lane], kNoRank);
    addresses[lane] &= ~uint64_t{~kSharedOffsetMask};
    if (rank != context.block->rank) addresses[lane] |= (rank + 1) << kPeerShift;
  }
  context.set_result(instruction, 0, addresses, lanes);
}

void get_rank(Context& context, const Instruction& instruction, LaneMask lanes) {
  Row<uint32_t> ranks;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    ranks[lane] = shared_place(context, context.source<uint64_t>(instruction, 0)[lane]).owner->rank;
  context.set_result(instruction, 0, ranks, lanes);
}

void mix_sources(Context& context, const Instruction& instruction, LaneMask lanes,
                 ResultMarks& results) {
  for (size_t source = 0; source < instruction.source_count; ++source) {
    for (const uint32_t lane : LanesOf(lanes))
      results.add(0, lane, mark_of(context, instruction, source, lane).mixed());
  }
}

Value read_shared_address(Builder& builder) {
  builder.opcode.take("shared::cluster");
  return builder.resize(builder.read(1, builder.opcode.take_type().width()), Width::k64);
}

}  // namespace

void decode_cluster_barrier(Builder& builder) {
  Opcode& opcode = builder.opcode;
  builder.draft().program.has_cluster_barrier = true;
  if (opcode.take_all("cluster.wait.acquire?.aligned?")) {
    builder.emit(wait).step = Step::kAwait;
    return;
  }
  const ClusterStep step =
      opcode.has("relaxed") ? ClusterStep::kArriveRelaxed : ClusterStep::kArrive;
  if (!opcode.take_all("cluster.arrive.release|relaxed?.aligned?")) throw Unsupported{};
  builder.emit(arrive).variant = static_cast<uint8_t>(step);
}

void decode_mapa(Builder& builder) {
  builder.emit(map_address, {read_shared_address(builder), builder.read(2, Width::k32)}).mark_rule =
      mix_sources;
  builder.write(0, builder.result(Width::k64));
}

void decode_getctarank(Builder& builder) {
  builder.emit(get_rank, {read_shared_address(builder)}).mark_rule = mix_sources;
  builder.write(0, builder.result(Width::k32));
}

}  // namespace lockstep::sim::exec
