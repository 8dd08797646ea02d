#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/simulator/devices/devices.h"
#include "harness/simulator/events/events.h"
#include "harness/simulator/events/launch_counts.h"
#include "harness/simulator/exec/module.h"
#include "harness/verdict/finding.h"

namespace lockstep::sim {

// The caller has checked the shape against the device's limits.
struct Launch {
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  std::optional<std::array<uint32_t, 3>> cluster;  // in blocks; it divides the grid
  uint32_t dynamic_shared_bytes = 0;
  std::span<const std::byte> parameters;  // laid out as KernelAttributes says
  uint64_t seed = 0;                      // chooses the schedule and the junk in shared memory
  DeviceDescription device;
  int device_ordinal = 0;                   // whose heap malloc uses
  uint64_t heap_bytes = uint64_t{8} << 20;  // cudaLimitMallocHeapSize
  uint64_t stack_bytes = 1024;              // cudaLimitStackSize
  // How many blocks fit on the device at once. A few run together; more start, up to that many,
  // when those wait for blocks that have not started. The exact count can be slow to find, so it is
  // asked for only when a lower bound will not do.
  uint32_t surely_resident_blocks = 132;
  std::function<uint32_t()> count_resident_blocks;  // null if the bound is exact
  // Only a cooperative launch has one, and all its blocks start together.
  uint64_t grid_barrier_address = 0;
  bool is_dependent = false;  // as in LaunchEvent
  // A launch times out after this many warp instructions in which no block finished.
  uint64_t patience_instructions = uint64_t{1} << 30;
  // If it stops short, what it wrote is put back, so that no later test finds a job half done.
  bool is_all_or_nothing = false;
  // Past this, the launch is given up as unsupported.
  std::optional<std::chrono::steady_clock::time_point> deadline;
  Observer* observer = nullptr;    // null runs it unchecked
  LaunchCounts* counts = nullptr;  // filled in, if set
};

enum class LaunchStatus : uint8_t {
  kOk,
  kTrap,            // cudaErrorLaunchFailure
  kAssert,          // cudaErrorAssert
  kIllegalAddress,  // cudaErrorIllegalAddress
  kMisaligned,      // cudaErrorMisalignedAddress
  kDeadlock,
  kTimeout,
  kUnsupported,  // nothing ran, or the kernel reached something that is not modelled
};

struct LaunchOutcome {
  LaunchStatus status = LaunchStatus::kOk;
  std::string message;                   // unless kOk: what happened, in one sentence
  std::vector<Party> parties;            // the threads that it happened to, and where they were
  std::vector<std::string> unsupported;  // every distinct instruction that we cannot run
  std::string printed;                   // by printf, for stdout
  uint64_t thread_instructions = 0;
  uint64_t warp_instructions = 0;
  // The kernel holds `.approx` instructions, or float adds or multiplies that ptxas may fuse, so a
  // GPU need not give the same bits.
  bool inexact = false;
  bool modelled = false;  // It holds instructions whose results no recording of a card confirms.
};

// Runs a kernel to its end. Not thread-safe: one launch at a time in a process.
LaunchOutcome run(Kernel& kernel, const Launch& launch);

}  // namespace lockstep::sim
