#pragma once

#include <cstdint>

namespace lockstep::device {

// What launch planning knows of a device.
struct DeviceInfo {
  int32_t ordinal = 0;
  int32_t architecture = 0;  // 80 for an A100, 90 for an H100.
  int32_t multiprocessors = 0;
  int32_t shared_bytes = 0;  // The most that one block can opt in to.
};

// Describes the current device.
DeviceInfo query_device();

}  // namespace lockstep::device
