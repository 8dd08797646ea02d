#include "harness/simulator/host/work/dependent_launches.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace lockstep::sim::host {
namespace {

// A card holds only so many grids at once.
constexpr size_t kMostOverlapping = 128;

}  // namespace

void DependentLaunches::on_queue(const Operation& operation, KernelWork& work) {
  in_use_ = in_use_ || work.is_dependent;
  work.known_ticks = queue_.known()[operation.epoch.track];
}

void DependentLaunches::on_begin(const Operation& operation) {
  if (latest_ != nullptr) keep_threads(*std::exchange(latest_, nullptr));
  const auto* kernel = std::get_if<KernelWork>(&operation.work);
  if (kernel == nullptr || !kernel->is_dependent) kept_[operation.epoch.track].clear();
  for (auto& [track, kernels] : kept_) {
    for (Kept& kept : kernels) {
      if (track == operation.epoch.track || operation.after[track] < kept.tick) break;
      kept.followers.try_emplace(operation.epoch.track, operation.epoch.tick);
    }
  }
}

// Copying is dear, and most programs never need it.
void DependentLaunches::keep_threads(Kept& kept) const {
  for (Footprint& footprint : kept.footprints) {
    for (const auto& [use, bytes] : StreamRaces::kFootprintUses) {
      const FirstTouches*& threads = (footprint.*bytes).threads;
      if (threads == nullptr) continue;
      threads = in_use_ ? kept.threads.emplace_back(std::make_unique<FirstTouches>(*threads)).get()
                        : nullptr;
    }
  }
}

void DependentLaunches::on_kernel_end(const Operation& operation, const KernelWork& work,
                                      const Overlap& overlap, std::vector<Footprint> footprints) {
  std::vector<Kept>& kernels = kept_[operation.epoch.track];
  // A graph's launch, and anything else between two kernels, waits for the end of the first.
  if (!kernels.empty() && (kernels.back().tick + 1 != operation.epoch.tick ||
                           kernels.back().origin.in_graph != operation.origin.in_graph)) {
    kernels.clear();
  }
  std::erase_if(kernels, [&](const Kept& kept) {
    return kept.tick <= work.known_ticks || kept.tick + kMostOverlapping <= operation.epoch.tick ||
           std::ranges::any_of(kept.followers, [&](const auto& follower) {
             return operation.after.covers({follower.first, follower.second});
           });
  });
  for (const Kept& kept : kernels) {
    for (const Footprint& early : overlap.early)
      check(operation, early, kept, "before cudaGridDependencySynchronize (griddepcontrol.wait)");
    for (const Footprint& loads : overlap.non_coherent) {
      check(operation, loads, kept,
            "by a read-only load (__ldg, or a const __restrict__ pointer), which the compiler may "
            "move before griddepcontrol.wait");
    }
  }
  if (overlap.awaits_before_release) kernels.clear();

  latest_ = &kernels.emplace_back(Kept{.tick = operation.epoch.tick,
                                       .origin = operation.origin,
                                       .releases_early = overlap.releases_early,
                                       .footprints = std::move(footprints)});
  latest_->serials.reserve(latest_->footprints.size());
  for (const Footprint& each : latest_->footprints) {
    latest_->serials.push_back(each.allocation->serial);
  }
}

void DependentLaunches::check(const Operation& operation, const Footprint& early, const Kept& kept,
                              const char* how) {
  const Allocation& buffer = *early.allocation;
  const auto found = std::ranges::find(kept.footprints, &buffer, &Footprint::allocation);
  if (found == kept.footprints.end()) return;
  if (kept.serials[found - kept.footprints.begin()] != buffer.serial) return;
  for (const auto& [earlier_use, earlier_bytes] : StreamRaces::kFootprintUses) {
    // With no release, its blocks have ended, and only their writes may not be visible yet.
    if (StreamRaces::only_reads(earlier_use) && !kept.releases_early) continue;
    for (const auto& [use, bytes] : StreamRaces::kFootprintUses) {
      if (!StreamRaces::conflict(use, earlier_use)) continue;
      const TouchedBytes& ours = early.*bytes;
      const TouchedBytes& theirs = (*found).*earlier_bytes;
      const std::optional<ByteRange> shared = first_shared(ours.ranges, theirs.ranges);
      if (!shared) continue;
      Finding finding =
          StreamRaces::race({operation.origin, use, ours.threads},
                            {kept.origin, earlier_use, theirs.threads}, buffer, *shared, *shared);
      finding.cause = finding.message =
          fmt::format("{} is a dependent launch, and uses bytes of {} {}",
                      operation.origin.subject(), kept.origin.subject(), how);
      findings_.add(std::move(finding));
    }
  }
}

}  // namespace lockstep::sim::host
