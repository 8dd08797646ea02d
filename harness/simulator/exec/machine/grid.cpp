#include "harness/simulator/exec/machine/grid.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "harness/simulator/exec/machine/async_operations.h"
#include "harness/simulator/exec/machine/interpreter.h"
#include "harness/simulator/exec/machine/watchdog.h"

namespace lockstep::sim::exec {
namespace {

// Long turns and few resident blocks keep registers in the cache. Races are found by
// happens-before, so a finer interleaving would find no more of them.
constexpr uint32_t kMinResidentBlocks = 2;
constexpr uint32_t kMaxPassesPerRound = 8;
constexpr uint32_t kPollsForARest = 2;
constexpr uint32_t kLongestRest = 128;  // in rounds
constexpr uint32_t kMinQuantum = 64;
constexpr uint32_t kMaxQuantum = 4096;

// Starts clusters in index order, and gives their warps turns in an order that the seed chooses.
class GridRunner {
 public:
  explicit GridRunner(Context& context)
      : context_(context),
        pool_(context.blocks),
        watchdog_(context),
        random_state_(context.launch.seed) {
    resident_.reserve(kMaxResidentBlocks);
  }

  void run(LaunchOutcome& outcome) {
    const Launch& launch = context_.launch;
    const uint32_t first_count = between(kMinResidentBlocks, kMaxResidentBlocks);
    admit_up_to(launch.grid_barrier_address != 0 ? block_count_ : std::min(first_count, room_));
    while (!resident_.empty()) {
      shuffle(resident_.data(), resident_.size());
      for (Block*& block : resident_) {
        if (!run_block(*block)) {
          explain_deadlock(context_, {&block, 1}, outcome);
          return;
        }
      }
      replace_finished_clusters();
      if (launch.deadline && std::chrono::steady_clock::now() > *launch.deadline) {
        outcome.status = LaunchStatus::kUnsupported;
        outcome.message = "the test's time budget ran out";
        return;
      }

      const bool more_can_start =
          next_block_ < block_count_ && (resident_.size() < room_ || !room_is_exact_);
      const Watchdog::Diagnosis diagnosis = watchdog_.after_round(resident_, more_can_start);
      if (diagnosis == Watchdog::Diagnosis::kStartMoreBlocks) {
        if (resident_.size() >= room_ && !std::exchange(room_is_exact_, true)) {
          room_ = in_whole_clusters(launch.count_resident_blocks());
          watchdog_.on_blocks_changed();  // It must look again, now that none may be able to start.
        }
        admit_up_to(std::min<size_t>(4 * resident_.size(), room_));
      } else if (diagnosis != Watchdog::Diagnosis::kCarryOn) {
        std::ranges::sort(resident_, {}, &Block::index);
        explain_timeout(context_, resident_, diagnosis, outcome);
        return;
      }
    }
  }

 private:
  uint32_t between(uint32_t low, uint32_t high) {
    random_state_ = scramble(random_state_);
    return low + static_cast<uint32_t>((random_state_ >> 32) * (high - low + 1) >> 32);
  }

  template <typename T>
  void shuffle(T* items, size_t count) {
    for (uint32_t i = 1; i < count; ++i) std::swap(items[i], items[between(0, i)]);
  }

  [[nodiscard]] uint32_t in_whole_clusters(uint32_t blocks) const {
    return std::max(blocks / context_.cluster_size, 1U) * context_.cluster_size;
  }

  // A finished cluster's slots go straight to the next one, so the slots in use have no gaps for as
  // long as there are blocks to start.
  void admit_up_to(size_t count) {
    while ((resident_.size() < count || next_block_ % context_.cluster_size != 0) &&
           next_block_ < block_count_) {
      const size_t slot = resident_.size();
      if (slot == pool_.size()) pool_.push_back(std::make_unique<Block>());
      pool_[slot]->slot = static_cast<uint32_t>(slot);
      resident_.push_back(pool_[slot].get());
      start_next_block(*resident_.back());
    }
  }

  // `number` counts through one cluster after another.
  void place_in_grid(Block& block, uint64_t number) const {
    const Dim3& grid = context_.shape.grid;
    const Dim3& size = context_.shape.cluster;
    const Dim3 clusters = {grid.x / size.x, grid.y / size.y, grid.z / size.z};
    const Dim3 cluster = clusters.coordinates_of(number / context_.cluster_size);
    block.rank = static_cast<uint32_t>(number % context_.cluster_size);
    const Dim3 within = size.coordinates_of(block.rank);
    const auto [x, y, z] =
        block.coordinates = {cluster.x * size.x + within.x, cluster.y * size.y + within.y,
                             cluster.z * size.z + within.z};
    block.index = (uint64_t{z} * grid.y + y) * grid.x + x;
  }

  void start_next_block(Block& block) {
    const auto threads = static_cast<uint32_t>(context_.shape.block.volume());
    assert(threads > 0 && threads <= kMaxWarps * kWarpSize && next_block_ < block_count_);
    place_in_grid(block, next_block_++);
    block.is_resident = true;
    block.signals.clear();
    block.warp_count = (threads + kWarpSize - 1) / kWarpSize;
    block.live_warps = UINT32_MAX >> (kMaxWarps - block.warp_count);
    block.polled_global_memory = false;
    block.polls_in_a_row = 0;
    block.warp_instructions = 0;
    for (const uint32_t id : SetBits(std::exchange(block.busy_barriers, 0)))
      block.barriers[id] = {};

    const size_t lines = context_.shared_bytes / sizeof(CacheLine) + 1;
    if (block.shared_memory.size() < lines) block.shared_memory.resize(lines);
    context_.memory.junk().fill({block.shared(), context_.shared_bytes},
                                context_.launch.seed + block.index);

    if (context_.observer != nullptr) {
      context_.observer->on_block_begin({block.slot, block.index, block.shared()});
    }
    if (block.warps.size() < block.warp_count) block.warps.resize(block.warp_count);
    for (uint32_t index = 0; index < block.warp_count; ++index) {
      const uint32_t lane_count = std::min(kWarpSize, threads - index * kWarpSize);
      block.warps[index].id = {.slot = block.slot, .index = index};
      start_warp(context_, block, block.warps[index], kAllLanes >> (kWarpSize - lane_count));
    }
    watchdog_.on_blocks_changed();
  }

  // Where many blocks wait for a few, most of the time would go on waiting.
  bool rests(const Block& block) {
    return resident_.size() > kMaxResidentBlocks && !context_.watching &&
           between(0, std::min(block.polls_in_a_row / kPollsForARest, kLongestRest)) != 0;
  }

  // False if its threads all wait for one another.
  bool run_block(Block& block) {
    if (rests(block)) return true;
    bool has_polled = false;
    for (uint32_t passes = between(1, kMaxPassesPerRound); passes > 0 && block.live_warps != 0;
         --passes) {
      if (!block.signals.empty())
        complete_signals(context_, block, between(0, static_cast<uint32_t>(block.signals.size())));
      std::array<Warp*, kMaxWarps> ready;
      size_t count = 0;
      for (const uint32_t index : SetBits(block.live_warps)) {
        if (block.warps[index].ready) ready[count++] = &block.warps[index];
      }
      if (count == 0) return false;
      shuffle(ready.data(), count);
      for (Warp* warp : std::span(ready.data(), count)) {
        const uint64_t before = context_.warp_instructions;
        run_turn(context_, block, *warp, between(kMinQuantum, kMaxQuantum));
        block.warp_instructions += context_.warp_instructions - before;
        watchdog_.after_turn(*warp);
        has_polled = has_polled || context_.polled;
      }
    }
    block.polls_in_a_row = has_polled ? block.polls_in_a_row + 1 : 0;
    return true;
  }

  void replace_finished_clusters() {
    for (const Block* first : resident_) {
      if (first->rank != 0) continue;
      const auto cluster = std::span(pool_).subspan(first->slot, context_.cluster_size);
      if (std::ranges::any_of(cluster, [](const auto& block) { return block->live_warps != 0; }))
        continue;
      for (const std::unique_ptr<Block>& block : cluster) {
        block->is_resident = false;
        if (context_.counts != nullptr)
          context_.counts->block_instructions.push_back(block->warp_instructions);
        if (context_.observer != nullptr) context_.observer->on_block_end(block->slot);
      }
      watchdog_.on_blocks_changed();
      for (const std::unique_ptr<Block>& block : cluster) {
        if (next_block_ < block_count_) start_next_block(*block);
      }
    }
    std::erase_if(resident_, [](const Block* block) { return !block->is_resident; });
  }

  Context& context_;
  BlockPool& pool_;
  Watchdog watchdog_;
  uint64_t random_state_;
  uint64_t block_count_ = context_.shape.grid.volume();
  uint64_t next_block_ = 0;
  uint32_t room_ = in_whole_clusters(context_.launch.surely_resident_blocks);
  bool room_is_exact_ = context_.launch.count_resident_blocks == nullptr;
  std::vector<Block*> resident_;
};

}  // namespace

void run_blocks(Context& context, LaunchOutcome& outcome) { GridRunner(context).run(outcome); }

}  // namespace lockstep::sim::exec
