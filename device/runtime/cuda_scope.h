// Scopes and destructors that make CUDA calls.
#pragma once

#include <exception>

namespace lockstep::device {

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
