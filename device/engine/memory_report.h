// Where an engine's device memory goes, and how large its KV cache can be.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "device/engine/settings.h"
#include "model/config.h"

namespace lockstep::device {

inline constexpr double kDefaultUtilization = 0.9;

struct EngineDescription {
  model::ModelConfig model;
  model::Profile profile = model::Profile::kFp32;
  EngineSettings settings;
  std::vector<int> devices = {0};
  bool observe = false;
};

// What the driver takes on top of the bytes that are asked for.
struct DriverOverhead {
  uint64_t graph_bytes = 0;     // Of every graph that the engine could capture.
  uint64_t rounding_bytes = 0;  // At most, from rounding allocations up.
};

// Allocates a little on the current device, and captures a graph of a narrow model of equal depth.
DriverOverhead measure_overhead(const EngineDescription& engine);

// Of the first device, which holds the KV cache.
struct MemoryReport {
  uint64_t device_bytes = 0;
  uint64_t weight_bytes = 0;
  uint64_t activation_bytes = 0;
  uint64_t buffer_bytes = 0;   // The engine's workspace, tables and sampler state.
  uint64_t outside_bytes = 0;  // In use before the engine starts, or lost to rounding.
  uint64_t graph_bytes = 0;
  uint64_t page_bytes = 0;  // Keys and values of one page, in all layers.
  int32_t pages = 0;
  uint64_t pinned_bytes = 0;  // Kept on the host: the offload pool and staging buffers.

  [[nodiscard]] uint64_t kv_cache_bytes() const { return page_bytes * pages; }
  // Exactly what the engine's constructor asks the device for.
  [[nodiscard]] uint64_t engine_bytes() const {
    return weight_bytes + activation_bytes + buffer_bytes + kv_cache_bytes();
  }
  // The largest cache, in whole pages, that keeps everything within this share of the device.
  [[nodiscard]] uint64_t cache_bytes_within(double utilization) const;
};

// For an engine that has not been made yet. It allocates nothing; the first device must be current.
MemoryReport plan_memory(const EngineDescription& engine, const DriverOverhead& overhead);

// The values of --kv-cache-memory and --gpu-memory-utilization. The first wins.
struct CacheSize {
  std::optional<uint64_t> bytes;
  double utilization = kDefaultUtilization;
};

// The number of pages to give EngineSettings. Throws std::invalid_argument, and says what would
// fit, if the size is too large for the device or too small for a cache.
int32_t choose_pages(const MemoryReport& report, const CacheSize& size);

// Such as "`--kv-cache-memory=58969782886` (54.92 GiB)".
std::string kv_cache_flag(uint64_t size_bytes);

// A table in GiB, and two sizes to paste: one for this share of the device, and one to fill it.
std::string describe(const MemoryReport& report, double utilization = kDefaultUtilization);

}  // namespace lockstep::device
