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
  // After the launch. `launch` has what else is known of it.
  void add_launch(const LaunchCounts& counts, Quantities launch);

  // Since construction.
  [[nodiscard]] Profile profile() const;

 private:
  struct Requests {
    uint64_t count = 0;
    Traffic traffic;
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

    [[nodiscard]] Quantities by_name(const Site& site) const;
  };

  struct KernelTotals {
    KernelProfile launches;  // with no lines
    std::vector<SiteTotals> sites;
  };

  std::map<std::shared_ptr<const KernelInfo>, KernelTotals> kernels_;
  KernelTotals* running_ = nullptr;
  std::unordered_map<uint64_t, Traffic> traffic_of_shape_;  // by fingerprint
};

}  // namespace lockstep::sim
