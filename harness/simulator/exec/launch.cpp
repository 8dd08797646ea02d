#include "harness/simulator/exec/launch.h"

#include <fmt/format.h>
#include <xmmintrin.h>

#include <algorithm>
#include <cassert>
#include <utility>

#include "harness/simulator/events/thread_party.h"
#include "harness/simulator/exec/kernel.h"
#include "harness/simulator/exec/machine/async_operations.h"
#include "harness/simulator/exec/machine/interpreter.h"
#include "harness/simulator/exec/machine/watchdog.h"

namespace lockstep::sim {
namespace exec {
namespace {

// Long turns and few resident blocks keep registers in the cache. Races are found by
// happens-before, so a finer interleaving would find no more of them.
constexpr uint32_t kMinResidentBlocks = 2;
constexpr uint32_t kMaxResidentBlocks = 4;
constexpr uint32_t kMaxPassesPerRound = 8;
constexpr uint32_t kPollsForARest = 2;
constexpr uint32_t kLongestRest = 128;  // in rounds
constexpr uint32_t kMinQuantum = 64;
constexpr uint32_t kMaxQuantum = 4096;
// All that a matrix descriptor can name. The gaps between variables count against it.
constexpr uint32_t kDescribedSharedBytes = 256 << 10;

// The program under test may have chosen to flush subnormals, or another rounding mode.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() { _mm_setcsr(_MM_MASK_MASK); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
};

// Starts clusters in index order, and gives their warps turns in an order that the seed chooses.
class GridRunner {
 public:
  explicit GridRunner(Context& context)
      : context_(context),
        pool_(context.blocks),
        watchdog_(context),
        random_state_(context.launch.seed) {}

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
        run_turn(context_, block, *warp, between(kMinQuantum, kMaxQuantum));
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

void record_executions(Kernel& kernel) {
  const Program& program = kernel.program;
  std::vector<uint64_t>& executions = program.info->executions;
  executions.resize(program.info->sites.size());
  for (size_t i = 0; i < program.basic_blocks.size(); ++i) {
    const uint64_t count = std::exchange(kernel.basic_block_counts[i], 0);
    if (count == 0) continue;
    const BasicBlock& block = program.basic_blocks[i];
    for (uint64_t& total : std::span(executions).subspan(block.first_site, block.site_count)) {
      total += count;
    }
  }
}

uint32_t shared_bytes_of(const KernelInfo& info, uint32_t dynamic_bytes) {
  const bool unused = info.shared_variables.empty() && dynamic_bytes == 0;
  return unused ? 0 : info.dynamic_shared_offset + dynamic_bytes;
}

struct GridRun {
  LaunchOutcome outcome;
  bool can_be_undone;
};

GridRun run_grid(Kernel& kernel, const Launch& launch, const LaunchEvent& shape) {
  const Program& program = kernel.program;
  MarksInTransit marks;
  Context context{.program = program,
                  .launch = launch,
                  .shape = shape,
                  .memory = kernel.memory,
                  .observer = launch.observer,
                  .constants_end = reinterpret_cast<const std::byte*>(program.constants.data() +
                                                                      program.constants.size()),
                  .shared_bytes = shared_bytes_of(*program.info, launch.dynamic_shared_bytes),
                  .basic_block_counts = kernel.basic_block_counts.data(),
                  .marks = marks,
                  .blocks = kernel.blocks,
                  .cluster_size = static_cast<uint32_t>(shape.cluster.volume())};
  LaunchOutcome outcome{.inexact = program.inexact, .modelled = program.modelled};
  try {
    const DefaultFloatEnvironment environment;
    GridRunner(context).run(outcome);
  } catch (const Fault& fault) {
    outcome.status = fault.status;
    outcome.message = fault.message;
    outcome.parties = {thread_party(shape, context.block->index,
                                    context.warp->id.index * kWarpSize + fault.lane, fault.site,
                                    "stops the kernel")};
  }
  outcome.printed = std::move(context.printed);
  outcome.thread_instructions = context.thread_instructions;
  outcome.warp_instructions = context.warp_instructions;
  return {std::move(outcome), !context.used_heap};
}

LaunchOutcome execute(Kernel& kernel, const Launch& launch) {
  const std::array<uint32_t, 3> cluster = launch.cluster.value_or(std::array{1U, 1U, 1U});
  const LaunchEvent shape{.kernel = kernel.program.info,
                          .grid = {launch.grid[0], launch.grid[1], launch.grid[2]},
                          .block = {launch.block[0], launch.block[1], launch.block[2]},
                          .dynamic_shared_bytes = launch.dynamic_shared_bytes,
                          .is_dependent = launch.is_dependent,
                          .cluster = {cluster[0], cluster[1], cluster[2]}};
  Observer* const observer = launch.observer;
  kernel.memory.retire_freed_heap_blocks();
  if (observer != nullptr) observer->on_launch_begin(shape);
  GridRun first = run_grid(kernel, launch, shape);
  record_executions(kernel);
  if (observer != nullptr) {
    const LaunchStatus status = first.outcome.status;
    if (first.can_be_undone && status != LaunchStatus::kTimeout && observer->begin_replay()) {
      run_grid(kernel, launch, shape);
      std::ranges::fill(kernel.basic_block_counts, 0);
    }
    if (first.can_be_undone && status != LaunchStatus::kOk && launch.is_all_or_nothing)
      observer->undo_launch();
    observer->on_launch_end();
  }
  if (kernel.blocks.size() > kMaxResidentBlocks) kernel.blocks.resize(kMaxResidentBlocks);
  return std::move(first.outcome);
}

}  // namespace
}  // namespace exec

LaunchOutcome run(Kernel& kernel, const Launch& launch) {
  assert(launch.parameters.size() >= kernel.attributes.parameter_bytes);
  std::vector<std::string> unsupported = kernel.program.unsupported;
  const KernelInfo& info = *kernel.program.info;
  if (info.has_agents &&
      exec::shared_bytes_of(info, launch.dynamic_shared_bytes) > exec::kDescribedSharedBytes) {
    unsupported.emplace_back("wgmma or bulk copies beside so many shared variables");
  }
  if (unsupported.empty()) return exec::execute(kernel, launch);
  return {.status = LaunchStatus::kUnsupported,
          .message = fmt::format("the simulator cannot run {}", fmt::join(unsupported, ", ")),
          .unsupported = unsupported};
}

}  // namespace lockstep::sim
