#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/simulator/control/settings.h"
#include "harness/verdict/profile.h"
#include "harness/verdict/verdict.h"

struct lockstep_simulator;

namespace lockstep::sim::control {

struct MemoryCounters {
  uint64_t allocations = 0;
  uint64_t frees = 0;
  uint64_t live_bytes = 0;
  uint64_t peak_bytes = 0;
};

struct Transfers {
  uint64_t calls = 0;  // a pitched copy is one call
  uint64_t bytes = 0;
};

struct HostTransfers {
  Transfers pinned;
  Transfers pageable;
};

// Work is counted when it is queued, and a graph's at each of its launches. What a kernel does is
// counted when it runs, so synchronise before reading `thread_instructions` or `kernels`.
struct Counters {
  uint64_t api_calls = 0;
  uint64_t thread_instructions = 0;
  uint64_t warp_instructions = 0;  // one for each PTX instruction, however many lanes run it
  uint64_t launches = 0;           // of kernels, in graphs or not
  uint64_t graph_launches = 0;
  uint64_t graph_instantiations = 0;
  uint64_t synchronisations = 0;  // calls that make the host wait, blocking copies and frees too
  uint64_t streams_created = 0;
  MemoryCounters device;  // of all devices; managed memory too
  MemoryCounters pinned;  // registered memory too
  HostTransfers uploads;
  HostTransfers downloads;
  Transfers device_copies;  // within a device or between two
  Transfers host_copies;
  Transfers memsets;
  std::map<std::string, uint64_t> kernels;  // runs, by demangled name
  // With `count_traffic`: the totals of each kernel's profile, by demangled name.
  std::map<std::string, Quantities> traffic;
  uint64_t modelled_launches = 0;  // that have run with wgmma or tensor copies
};

// The calls that a fault can be injected into, and the error that each then returns. A call that
// fails has no effect. Calls that only read a property or an error, or choose a device, never fail.
enum class CallClass : uint8_t {
  kAllocation,  // cudaMalloc and its relatives: cudaErrorMemoryAllocation
  kPinning,     // cudaMallocHost, cudaHostAlloc, cudaHostRegister: cudaErrorMemoryAllocation
  kLaunch,      // of a kernel or a graph: cudaErrorLaunchOutOfResources
  kFree,        // cudaFree, cudaFreeAsync, cudaFreeHost, cudaHostUnregister: cudaErrorUnknown
  kOther,       // copies, memsets, waits, and making or destroying handles: cudaErrorUnknown
};

// One call fails, once. The error is not sticky, but stays pending for cudaGetLastError.
struct Fault {
  uint64_t nth_call = 1;          // from now; 1 is the next. 0 fails none, and only counts.
  std::optional<CallClass> only;  // count calls of this class alone
};

struct FaultReport {
  uint64_t calls_seen = 0;  // that the fault could have hit
  bool fired = false;
  std::string call;  // such as "cudaMalloc"
  CallClass call_class = CallClass::kOther;
};

// What our own harness and tests need beyond lockstep/simulator.h. It is private to one build.
class Instruments {
 public:
  [[nodiscard]] virtual Settings settings() = 0;
  // How many have not been taken. It runs no queued work.
  [[nodiscard]] virtual size_t finding_count() = 0;
  // Adds a `leak` finding for each live buffer, stream, event and graph.
  virtual void check_leaks() = 0;

  [[nodiscard]] virtual Counters counters() = 0;
  // Since the process started. It parses every kernel, so ask once. It leaves out the kernels of
  // the executable or library that holds the address `except_beside`, if there is one.
  [[nodiscard]] virtual Coverage coverage(const void* except_beside) = 0;
  // Counts what kernels do from now on, through every reset. It leaves out the same kernels.
  virtual void start_profile(const void* except_beside) = 0;
  [[nodiscard]] virtual Profile profile() = 0;
  // The kernels run since the last reset whose bits hardware need not repeat, each with the reason.
  [[nodiscard]] virtual std::map<std::string, std::string> inexact_kernels() = 0;

  virtual void inject_fault(const Fault& fault) = 0;
  [[nodiscard]] virtual FaultReport fault_report() = 0;

 protected:
  ~Instruments() = default;
};

// The preloaded simulator, through its public C functions and its instruments. One thread uses it.
class Simulator final : public Instruments {
 public:
  Simulator(const lockstep_simulator& functions, Instruments& instruments)
      : functions_(functions), instruments_(instruments) {}

  // Starts a case on a fresh machine, so that its results depend on its settings alone. It also
  // drops findings, counters and any fault. Decoded kernels, their attributes and coverage stay.
  // Throws std::invalid_argument for settings out of range.
  void reset(const Settings& settings);
  // Starts a case on the machine as it stands, whose hardware must stay the same.
  void begin_case(const Settings& settings);

  // Both run queued work, and hand over what has come up since they were last called.
  std::vector<Finding> take_findings();
  // Unsupported instructions and calls. While there is one, nothing may be called a pass.
  std::vector<std::string> take_unchecked();

  void name_buffer(const void* pointer, const std::string& name);

  Settings settings() override { return instruments_.settings(); }
  size_t finding_count() override { return findings_.size() + instruments_.finding_count(); }
  void check_leaks() override { instruments_.check_leaks(); }
  Counters counters() override { return instruments_.counters(); }
  Coverage coverage(const void* except_beside) override {
    return instruments_.coverage(except_beside);
  }
  void start_profile(const void* except_beside) override {
    instruments_.start_profile(except_beside);
  }
  Profile profile() override { return instruments_.profile(); }
  std::map<std::string, std::string> inexact_kernels() override {
    return instruments_.inexact_kernels();
  }
  void inject_fault(const Fault& fault) override { instruments_.inject_fault(fault); }
  FaultReport fault_report() override { return instruments_.fault_report(); }

 private:
  void fetch();

  const lockstep_simulator& functions_;
  Instruments& instruments_;
  std::vector<Finding> findings_;
  std::vector<std::string> unchecked_;
};

// Null when the process runs on the real CUDA runtime, or on none.
Simulator* simulator();

}  // namespace lockstep::sim::control
