// Turns the CUDA runtime's status codes into exceptions.
#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string_view>

namespace lockstep::device {

class CudaError : public std::runtime_error {
 public:
  CudaError(cudaError_t code, std::string_view action);
  [[nodiscard]] cudaError_t code() const { return code_; }

 private:
  cudaError_t code_;
};

// Throws CudaError unless the call succeeded. `action` completes "cannot ...". The runtime's
// pending error is cleared, so that a later launch is not blamed for it.
void check_cuda(cudaError_t status, std::string_view action);

// Logs a failure that cannot be thrown, because a destructor met it.
void report_unthrowable(const std::exception& error) noexcept;

// For destructors. Nobody is left to retry later, so a failure is logged and retried once.
template <typename Action>
void finish_quietly(const Action& action) noexcept {
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      action();
      return;
    } catch (const std::exception& error) {
      report_unthrowable(error);
    }
  }
}

// Makes a device current for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_;
  bool switched_;
};

int current_device();

}  // namespace lockstep::device
