// Adds up what each instruction of each kernel does, for `--profile` and `lockstep bench`.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "harness/simulator/checkers/profile/traffic.h"
#include "harness/simulator/events/launch_counts.h"
#include "harness/verdict/profile.h"

namespace lockstep::sim {

class Profiler final : public Observer {
 public:
  void on_launch_begin(const LaunchEvent& launch) override;
  void on_memory(const MemoryEvent& event) override;
  void on_bulk_copy() override { end_bulk_copy(); }
  void on_barrier_arrive(const BarrierEvent& event) override {
    ++running_->sites[event.site].barriers;
  }
  void on_launch_end() override { end_bulk_copy(); }
  // After the launch. `launch` has what else is known of it.
  void add_launch(const LaunchCounts& counts, Quantities launch);

  // Since construction.
  [[nodiscard]] Profile profile() const;

 private:
  struct Requests {
    uint64_t count = 0;
    Traffic traffic;

    void add(const Traffic& request);
  };

  // Atomics count as stores. A cp.async is a global load and a shared store.
  struct SiteTotals {
    SiteCounts executed;
    Requests global_loads;
    Requests global_stores;
    Requests shared_loads;
    Requests shared_stores;
    uint32_t load_width = 0;
    uint64_t atomic_repeats = 0;
    uint64_t barriers = 0;

    [[nodiscard]] Quantities by_name() const;
  };

  struct KernelTotals {
    KernelProfile launches;  // with no lines
    std::vector<SiteTotals> sites;
  };

  // A bulk copy is one request, though it is told of in parts, and once for each destination.
  void add_to_bulk_copy(const MemoryEvent& event, Requests& requests);
  void end_bulk_copy();

  std::map<std::shared_ptr<const KernelInfo>, KernelTotals> kernels_;
  KernelTotals* running_ = nullptr;
  std::unordered_map<uint64_t, Traffic> traffic_of_shape_;  // by fingerprint
  std::unordered_map<uint64_t, ByteMask> bulk_lines_;
  Requests* bulk_requests_ = nullptr;
};

}  // namespace lockstep::sim
