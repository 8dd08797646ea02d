#pragma once

#include <cstdint>

namespace lockstep::sim {

// The card decides how `mma` rounds, whichever PTX it runs.
enum class TensorCoreFamily : uint8_t { kAmpere, kHopper };

// What a running kernel can tell about its device. The defaults are an H100's.
struct DeviceDescription {
  uint32_t multiprocessors = 132;
  TensorCoreFamily tensor_cores = TensorCoreFamily::kHopper;
};

}  // namespace lockstep::sim
