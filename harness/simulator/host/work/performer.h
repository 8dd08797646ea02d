#pragma once

#include <driver_types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "harness/simulator/checkers/checkers.h"
#include "harness/simulator/checkers/profile/profiler.h"
#include "harness/simulator/exec/launch.h"
#include "harness/simulator/host/ledger.h"
#include "harness/simulator/host/memory/buffers.h"
#include "harness/simulator/host/watch/host_watch.h"
#include "harness/simulator/host/work/dependent_launches.h"
#include "harness/simulator/host/work/stream_races.h"

namespace lockstep::sim::host {

// The devices' side of the machine: it carries out operations, under the checkers.
class Performer {
 public:
  // Calls its argument with the gate open.
  using Outside = std::function<void(const std::function<void()>&)>;

  Performer(const control::Settings& settings, const Card& card, Buffers& buffers, Ledger& ledger,
            WorkQueue& queue);
  void reseed();
  HostWatch& watch() { return watch_; }
  Checkers& checkers() { return *checkers_; }

  // The buffer that holds all of `region`, or null for pageable memory. Anything else is a finding,
  // and throws ApiError.
  Allocation* locate(const Region& region, const Origin& origin);

  void on_queue(Operation& operation);
  void on_begin(const Operation& operation);
  void perform(Operation& operation);
  void call(const Operation& operation, const HostWork& work, const Outside& outside);
  void compute(const Operation& operation, const ComputedWork& work, const Outside& outside);
  void free(const Operation& operation, Allocation& buffer);

  // For computed work while it runs. `open` counts an operand as used, and gives the host address
  // of its first byte. It throws ApiError.
  static const Operation* computed_by_this_thread();
  void* open(const Operation& operation, const ComputedWork::Operand& operand);

  // Kernels that run past this are undecided.
  std::optional<std::chrono::steady_clock::time_point> deadline;

  // Once an operation has failed, later ones do nothing.
  [[nodiscard]] cudaError_t fault() const { return fault_; }
  void stop(cudaError_t fault) { fault_ = fault; }
  void clear_fault() { fault_ = cudaSuccess; }
  // From now on, the program's own memory and functions may be gone.
  void on_exit();

  void add_to(control::Counters& counters) const;
  [[nodiscard]] const std::map<std::string, std::string>& inexact_kernels() const {
    return inexact_kernels_;
  }

 private:
  // Runs device work, unless the device has failed, and records a failure.
  void guarded(const Operation& operation, const std::function<void()>& work);
  void run(const Operation& operation, const KernelWork& work);
  void run(const Operation& operation, const CopyWork& work);
  void run(const Operation& operation, const FillWork& work);
  void run(const Operation& operation, const AllocateWork& work);
  void run(const Operation& operation, const FreeWork& work);

  Launch launch_of(const KernelWork& work, int device);
  LaunchOutcome run_counted(const KernelWork& work, Launch launch);
  void check_footprint(const Operation& operation, const KernelWork& work);
  void check_outcome(const Operation& operation, const LaunchOutcome& outcome);
  // As `locate`, for an operation that is running now.
  Allocation* locate_in_use(const Region& region, const Origin& origin);
  // Each adds a finding and returns false if the operation may not use the buffer.
  bool check_allocated(const Allocation& buffer, const Origin& origin);
  bool check_writable(const Allocation& buffer, const Origin& origin);
  bool check_reachable(const Allocation& buffer, const Operation& operation);
  // Reports the marked values among bytes that the host is given.
  void deliver(const Origin& origin, Allocation& buffer, ByteRange range);
  [[nodiscard]] bool is_gone(const Allocation* buffer) const;

  const control::Settings& settings_;
  const Card& card_;
  Buffers& buffers_;
  DeviceMemory& memory_;
  Ledger& ledger_;
  StreamRaces races_;
  DependentLaunches dependents_;
  HostWatch watch_;
  Profiler traffic_;  // with `count_traffic`
  std::unique_ptr<Checkers> checkers_;
  Allocation* grid_barrier_ = nullptr;  // of cooperative launches
  uint64_t launch_seed_ = 0;
  cudaError_t fault_ = cudaSuccess;
  bool exiting_ = false;
  uint64_t thread_instructions_ = 0;
  uint64_t warp_instructions_ = 0;
  std::unordered_map<const Function*, uint64_t> kernel_runs_;
  uint64_t modelled_launches_ = 0;
  std::map<std::string, std::string> inexact_kernels_;
};

}  // namespace lockstep::sim::host
