#pragma once

#include <driver_types.h>

#include <array>
#include <cstdint>

#include "harness/simulator/runtime/device_model.h"

namespace lockstep::sim::runtime {

// It has no destructor, since the program's own destructors still call the runtime.
struct ThreadState {
  uint64_t case_number = 0;  // a new case starts each thread afresh
  int device = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  std::array<cudaStream_t, kMostDevices> own_streams = {};  // what cudaStreamPerThread stands for
};

inline ThreadState& this_thread() {
  static thread_local ThreadState state;
  return state;
}

inline bool& in_host_function() {
  static thread_local bool inside = false;
  return inside;
}

}  // namespace lockstep::sim::runtime
