#pragma once

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "harness/simulator/checkers/footprint.h"
#include "harness/simulator/exec/launch.h"
#include "harness/simulator/runtime/vector_clock.h"

namespace lockstep::sim::runtime {

// Rows of bytes. Work holds addresses rather than buffers, since it may outlive them.
struct Region {
  uint64_t address = 0;
  uint64_t width_bytes = 0;
  uint64_t height = 1;
  uint64_t pitch_bytes = 0;

  static Region linear(const void* pointer, uint64_t size_bytes) {
    return {reinterpret_cast<uint64_t>(pointer), size_bytes, 1, size_bytes};
  }
  [[nodiscard]] uint64_t size_bytes() const { return width_bytes * height; }
  [[nodiscard]] uint64_t extent_bytes() const { return (height - 1) * pitch_bytes + width_bytes; }
  [[nodiscard]] ByteRange row(uint64_t index) const {
    return {address + index * pitch_bytes, address + index * pitch_bytes + width_bytes};
  }
};

struct KernelWork {
  Kernel* kernel = nullptr;
  Launch launch;  // without its parameters, seed and observer
  std::vector<std::byte> parameters;
};

struct CopyWork {
  Region destination;
  Region source;
  std::vector<std::byte> staged;  // if not empty, the source's rows as they were at the call
  // Whether each end was pinned when the copy was queued, and so is under the PinnedGuard.
  bool destination_pinned = false;
  bool source_pinned = false;
};

struct FillWork {
  Region destination;
  uint8_t value = 0;
  bool destination_pinned = false;
};

struct HostWork {
  std::function<void(cudaError_t status)> function;
};

// The points in a stream between which memory from cudaMallocAsync may be used.
struct AllocateWork {
  uint64_t address = 0;
};
struct FreeWork {
  uint64_t address = 0;
};

using Work = std::variant<KernelWork, CopyWork, FillWork, HostWork, AllocateWork, FreeWork>;

// What findings call an operation.
struct Origin {
  static constexpr int kDefaultStream = 0;
  static constexpr int kPerThreadStream = -1;
  static constexpr int kNoStream = -2;

  const char* call = "";
  const std::string* kernel = nullptr;  // demangled; the registry keeps it for good
  int stream = kNoStream;               // created streams count from 1
  bool in_graph = false;

  // Such as "cudaMemcpyAsync" or "kernel scale".
  [[nodiscard]] std::string subject() const;
  // Such as "stream 2".
  [[nodiscard]] std::string actor() const;
  // Such as "cudaMemcpyAsync in a graph on stream 2".
  [[nodiscard]] std::string describe() const;
};

struct Operation {
  Work work;
  Origin origin;
  int device = 0;
  Epoch epoch;
  VectorClock after;  // everything that it is ordered after
};

}  // namespace lockstep::sim::runtime
