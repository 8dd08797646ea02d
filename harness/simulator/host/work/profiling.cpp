#include "harness/simulator/host/work/profiling.h"

#include "harness/simulator/host/calls/loaded_files.h"
#include "harness/simulator/host/code/occupancy.h"
#include "harness/simulator/host/error.h"

namespace lockstep::sim::host {

Profiling::Profiling(const void* except_beside) {
  if (const std::optional<LoadedFile> file = file_holding(except_beside))
    skipped_file_ = file->path;
}

bool Profiling::covers(const KernelWork& work) const {
  return work.function->binary.file() != skipped_file_;
}

const Quantities& Profiling::resources_of(const Card& card, Function& function) {
  const int architecture = card.spec().capability;
  const auto [entry, is_new] = resources_.try_emplace({&function, architecture});
  Quantities& known = entry->second;
  if (!is_new) return known;
  try {
    const KernelResources resources =
        function.binary.resources_of(function.mangled_name, architecture);
    known = {{"registers", resources.registers}, {"local_bytes", resources.local_bytes}};
    known["spilled_bytes"] = function.binary.spilled_bytes_of(function.mangled_name, architecture);
  } catch (const Unsupported&) {
    // What ptxas cannot say is left out. A profile never changes a verdict.
    return known;
  }
  return known;
}

void Profiling::add_launch(const Card& card, const KernelWork& work, const LaunchCounts& counts) {
  Quantities launch = resources_of(card, *work.function);
  const uint64_t block_warps = (volume(work.block) + kWarpSize - 1) / kWarpSize;
  launch["blocks"] = volume(work.grid);
  launch["block_threads"] = volume(work.block);
  launch["shared_bytes"] =
      uint64_t{attributes(*work.kernel).static_shared_bytes} + work.dynamic_shared_bytes;
  if (launch.contains("registers")) {
    const uint64_t resident =
        resident_blocks(card, work, static_cast<uint32_t>(launch["registers"]));
    launch["resident_blocks"] = resident;
    launch["resident_warps"] = resident / card.description().multiprocessors * block_warps;
    launch["most_warps"] = card.spec().threads_per_multiprocessor / kWarpSize;
  }
  profiler_.add_launch(counts, std::move(launch));
}

}  // namespace lockstep::sim::host
