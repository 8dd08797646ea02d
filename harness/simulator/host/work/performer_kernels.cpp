// The part of the Performer that runs kernels.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "harness/simulator/host/code/occupancy.h"
#include "harness/simulator/host/error.h"
#include "harness/simulator/host/work/performer.h"
#include "harness/simulator/host/work/profiling.h"
#include "harness/verdict/names.h"

namespace lockstep::sim::host {
namespace {

cudaError_t error_of(LaunchStatus status) {
  switch (status) {
    case LaunchStatus::kOk:
      return cudaSuccess;
    case LaunchStatus::kAssert:
      return cudaErrorAssert;
    case LaunchStatus::kIllegalAddress:
      return cudaErrorIllegalAddress;
    case LaunchStatus::kMisaligned:
      return cudaErrorMisalignedAddress;
    case LaunchStatus::kDeadlock:
    case LaunchStatus::kTimeout:
      return cudaErrorLaunchTimeout;
    case LaunchStatus::kUnsupported:
      return cudaErrorNotSupported;
    case LaunchStatus::kTrap:
      break;
  }
  return cudaErrorLaunchFailure;
}

FindingKind kind_of(LaunchStatus status) {
  switch (status) {
    case LaunchStatus::kIllegalAddress:
      return FindingKind::kOutOfBounds;
    case LaunchStatus::kMisaligned:
      return FindingKind::kMisaligned;
    case LaunchStatus::kDeadlock:
      return FindingKind::kDeadlock;
    case LaunchStatus::kTimeout:
      return FindingKind::kTimeout;
    default:
      return FindingKind::kCrash;
  }
}

// In a library's kernel, or with no source lines, the launch is all that the user will recognise.
// A test suite launches one kernel from many lines.
void add_launch_site(Finding& finding, const Origin& origin, bool always) {
  for (Party& party : finding.parties) {
    const bool shows_user_line = std::ranges::any_of(party.source, [](const SourceFrame& frame) {
      return frame.line != 0 && !is_library_file(frame.file);
    });
    if (!shows_user_line || (always && &party == &finding.parties.back()))
      party.call = describe(origin.call);
  }
}

}  // namespace

Launch Performer::launch_of(const KernelWork& work, int device) {
  Launch launch = {.grid = work.grid,
                   .block = work.block,
                   .cluster = work.cluster,
                   .dynamic_shared_bytes = work.dynamic_shared_bytes,
                   .parameters = work.parameters,
                   .seed = work.seed,
                   .device = card_.description(),
                   .device_ordinal = device,
                   .heap_bytes = work.heap_bytes,
                   .stack_bytes = work.stack_bytes,
                   .surely_resident_blocks = surely_resident_blocks(card_, work),
                   .is_dependent = work.is_dependent,
                   .is_all_or_nothing = settings_.for_framework,
                   .deadline = deadline,
                   .observer = checkers_.get()};
  launch.count_resident_blocks = [this, &work] {
    try {
      return resident_blocks(card_, work);
    } catch (const Unsupported& unsupported) {
      ledger_.add_unchecked(unsupported.what);
      return resident_blocks(card_, work, /*registers=*/0);
    }
  };
  if (settings_.launch_instruction_limit != 0) {
    launch.patience_instructions = settings_.launch_instruction_limit;
  }
  if (work.cooperative) {
    // Cooperative groups count arrivals in the second of two words.
    constexpr uint64_t kBarrierBytes = 8;
    if (grid_barrier_ == nullptr) {
      grid_barrier_ =
          &memory_.allocate_variable(MemoryKind::kVariable, kBarrierBytes, "the grid's barrier");
    }
    grid_barrier_->fill(grid_barrier_->address, kBarrierBytes, 0);
    launch.grid_barrier_address = grid_barrier_->address;
  }
  return launch;
}

LaunchOutcome Performer::run_counted(const KernelWork& work, Launch launch) {
  Profiling* const profiling =
      ledger_.profiling && ledger_.profiling->covers(work) ? ledger_.profiling.get() : nullptr;
  Profiler* const profiler = profiling != nullptr      ? &profiling->profiler()
                             : settings_.count_traffic ? &traffic_
                                                       : nullptr;
  checkers_->set_profiler(profiler);
  LaunchCounts counts;
  if (profiler != nullptr) launch.counts = &counts;
  LaunchOutcome outcome = sim::run(*work.kernel, launch);
  if (counts.sites.empty()) return outcome;
  if (profiling != nullptr) {
    profiling->add_launch(card_, work, counts);
  } else {
    traffic_.add_launch(counts, {});
  }
  return outcome;
}

void Performer::run(const Operation& operation, const KernelWork& work) {
  FindingList& findings = ledger_.findings();
  const size_t first_new = findings.all().size();
  const LaunchOutcome outcome = run_counted(work, launch_of(work, operation.device));
  check_outcome(operation, outcome);
  for (size_t index = first_new; index < findings.all().size(); ++index) {
    if (!findings.all()[index].kernel.empty())
      add_launch_site(findings.at(index), operation.origin, settings_.for_framework);
  }

  std::fwrite(outcome.printed.data(), 1, outcome.printed.size(), stdout);
  thread_instructions_ += outcome.thread_instructions;
  warp_instructions_ += outcome.warp_instructions;
  if (outcome.modelled) ++modelled_launches_;
  if (++kernel_runs_[work.function] == 1 && outcome.inexact) {
    inexact_kernels_[work.function->name()] =
        "it has .approx instructions, or float adds or multiplies without .rn";
  }
  check_footprint(operation, work);
}

void Performer::check_outcome(const Operation& operation, const LaunchOutcome& outcome) {
  fault_ = error_of(outcome.status);
  if (outcome.status == LaunchStatus::kOk) return;
  const std::string& kernel = operation.origin.kernel->name();
  if (outcome.status == LaunchStatus::kUnsupported) {
    ledger_.add_unchecked(
        fmt::format("kernel {} could not be run: {}", brief_name(kernel), outcome.message));
    return;
  }
  const bool bad_access = fault_ == cudaErrorIllegalAddress || fault_ == cudaErrorMisalignedAddress;
  const auto says_more = [&](const Finding& finding) {
    return finding.kernel == kernel &&
           (finding.kind == kind_of(outcome.status) || finding.kind == FindingKind::kUseAfterFree);
  };
  if (bad_access && std::ranges::any_of(ledger_.findings().all(), says_more)) return;
  ledger_.findings().add({.kind = kind_of(outcome.status),
                          .message = outcome.message,
                          .kernel = kernel,
                          .parties = outcome.parties});
}

void Performer::check_footprint(const Operation& operation, const KernelWork& work) {
  std::vector<Footprint> footprints = checkers_->take_footprint();
  // On a card, each launch has its own.
  std::erase_if(footprints, [&](const Footprint& of) { return of.allocation == grid_barrier_; });
  for (const Footprint& footprint : footprints) {
    const Allocation& buffer = *footprint.allocation;
    const bool writes = !footprint.writes.ranges.empty() || !footprint.atomics.ranges.empty();
    if (!check_reachable(buffer, operation) || !check_allocated(buffer, operation.origin) ||
        (writes && !check_writable(buffer, operation.origin))) {
      fault_ = cudaErrorIllegalAddress;
    }
    if (buffer.freed()) {  // A heap block that the kernel freed.
      races_.on_free(operation, buffer);
      continue;
    }
    watch_.on_footprint(operation, work, footprint);
    races_.on_footprint(operation, footprint);
  }
  dependents_.on_kernel_end(operation, work, checkers_->take_overlap(), std::move(footprints));
}

}  // namespace lockstep::sim::host
