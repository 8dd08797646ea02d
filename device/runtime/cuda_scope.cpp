#include "device/runtime/cuda_scope.h"

#include <cstdio>

#include "device/kernels/cuda_error.h"

namespace lockstep::device {

void report_unthrowable(const std::exception& error) noexcept {
  std::fprintf(stderr, "lockstep: while cleaning up: %s\n", error.what());
}

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "asking for the current device");
  return device;
}

DeviceScope::DeviceScope(int device) : previous_(current_device()), switched_(device != previous_) {
  if (switched_) check(cudaSetDevice(device), "selecting a device");
}

DeviceScope::~DeviceScope() {
  if (!switched_) return;
  finish_quietly([this] { check(cudaSetDevice(previous_), "restoring the current device"); });
}

}  // namespace lockstep::device
