#include "device/runtime/cuda_error.h"

#include <fmt/core.h>

#include <cstdio>

namespace lockstep::device {

CudaError::CudaError(cudaError_t code, std::string_view action)
    : std::runtime_error(fmt::format("cannot {}: {} ({})", action, cudaGetErrorString(code),
                                     cudaGetErrorName(code))),
      code_(code) {}

void check_cuda(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw CudaError(status, action);
}

void report_unthrowable(const std::exception& error) noexcept {
  std::fprintf(stderr, "lockstep: while cleaning up: %s\n", error.what());
}

int current_device() {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "ask for the current device");
  return device;
}

DeviceScope::DeviceScope(int device) : previous_(current_device()), switched_(device != previous_) {
  if (switched_) check_cuda(cudaSetDevice(device), "select a device");
}

DeviceScope::~DeviceScope() {
  if (!switched_) return;
  finish_quietly([this] { check_cuda(cudaSetDevice(previous_), "restore the current device"); });
}

}  // namespace lockstep::device
