#include "harness/simulator/control/control.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <stdexcept>

namespace lockstep::sim::control {
namespace {

void check_range(const char* what, int value, int least, int most) {
  if (value < least || value > most) {
    throw std::invalid_argument(
        fmt::format("the simulator's {} must be from {} to {}, not {}", what, least, most, value));
  }
}

}  // namespace

void validate(const Settings& settings) {
  check_range("multiprocessor count", settings.multiprocessor_count, 0, 132);
  check_range("device count", settings.device_count, 1, kMostDevices);
}

Simulator* simulator() {
  const auto entry = reinterpret_cast<Simulator* (*)()>(dlsym(RTLD_DEFAULT, "lockstep_simulator"));
  return entry == nullptr ? nullptr : entry();
}

}  // namespace lockstep::sim::control
