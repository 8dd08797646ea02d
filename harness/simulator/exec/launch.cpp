#include "harness/simulator/exec/launch.h"

#include <fmt/format.h>
#include <xmmintrin.h>

#include <algorithm>
#include <cassert>
#include <utility>

#include "harness/simulator/events/thread_party.h"
#include "harness/simulator/exec/kernel.h"
#include "harness/simulator/exec/machine/grid.h"
#include "harness/simulator/exec/machine/interpreter.h"

namespace lockstep::sim {
namespace exec {
namespace {

constexpr uint32_t kPatternBits = 11;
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

void count_block(const BasicBlock& block, const SiteCounts& ran, LaunchCounts& counts) {
  for (SiteCounts& site : std::span(counts.sites).subspan(block.first_site, block.site_count)) {
    site.warps = ran.warps;
    site.lanes = ran.lanes;
  }
  if (block.site_count != 0)
    counts.sites[block.first_site + block.site_count - 1].partings = ran.partings;
}

// Returns the thread-instructions that were run.
uint64_t record_executions(Kernel& kernel, LaunchCounts* counts) {
  const Program& program = kernel.program;
  std::vector<uint64_t>& executions = program.info->executions;
  executions.resize(program.info->sites.size());
  uint64_t thread_instructions = 0;
  for (size_t i = 0; i < program.basic_blocks.size(); ++i) {
    if (kernel.basic_block_counts[i].warps == 0) continue;
    const SiteCounts ran = std::exchange(kernel.basic_block_counts[i], {});
    const BasicBlock& block = program.basic_blocks[i];
    for (uint64_t& total : std::span(executions).subspan(block.first_site, block.site_count)) {
      total += ran.warps;
    }
    thread_instructions += ran.lanes * block.site_count;
    if (counts != nullptr) count_block(block, ran, *counts);
  }
  return thread_instructions;
}

uint32_t shared_bytes_of(const KernelInfo& info, uint32_t dynamic_bytes) {
  const bool unused = info.shared_variables.empty() && dynamic_bytes == 0;
  return unused ? 0 : info.dynamic_shared_offset + dynamic_bytes;
}

struct GridRun {
  LaunchOutcome outcome;
  bool can_be_undone;
};

GridRun run_grid(Kernel& kernel, const Launch& launch, const LaunchEvent& shape,
                 LaunchCounts* counts) {
  const Program& program = kernel.program;
  auto* const constants_end =
      reinterpret_cast<std::byte*>(kernel.program.constants.data() + program.constants.size());
  static PatternCache patterns(kPatternBits);
  MarksInTransit marks;
  Context context{.program = program,
                  .launch = launch,
                  .shape = shape,
                  .memory = kernel.memory,
                  .observer = launch.observer,
                  .constants_end = constants_end,
                  .shared_bytes = shared_bytes_of(*program.info, launch.dynamic_shared_bytes),
                  .basic_block_counts = kernel.basic_block_counts.data(),
                  .counts = counts,
                  .marks = marks,
                  .blocks = kernel.blocks,
                  .patterns = patterns,
                  .cluster_size = static_cast<uint32_t>(shape.cluster.volume())};
  LaunchOutcome outcome{.inexact = program.inexact, .modelled = program.modelled};
  try {
    const DefaultFloatEnvironment environment;
    run_prologue(context, constants_end);
    run_blocks(context, outcome);
  } catch (const Fault& fault) {
    outcome.status = fault.status;
    outcome.message = fault.message;
    outcome.parties = {thread_party(shape, context.block->index,
                                    context.warp->id.index * kWarpSize + fault.lane, fault.site,
                                    "stops the kernel")};
  }
  outcome.printed = std::move(context.printed);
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
  if (launch.counts != nullptr)
    *launch.counts = {std::vector<SiteCounts>(shape.kernel->sites.size())};
  GridRun first = run_grid(kernel, launch, shape, launch.counts);
  first.outcome.thread_instructions = record_executions(kernel, launch.counts);
  if (observer != nullptr) {
    const LaunchStatus status = first.outcome.status;
    if (first.can_be_undone && status != LaunchStatus::kTimeout && observer->begin_replay()) {
      run_grid(kernel, launch, shape, nullptr);
      std::ranges::fill(kernel.basic_block_counts, SiteCounts{});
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
