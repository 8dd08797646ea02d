#include "harness/qualify/card.h"

#include <cuda_runtime_api.h>

#include "device/kernels/cuda_error.h"

namespace lockstep::qualify {

bool names_the_simulator(const std::string& name) { return name.starts_with("lockstep simulator"); }

Card current_card() {
  cudaDeviceProp properties{};
  device::check(cudaGetDeviceProperties(&properties, 0), "ask what the device is");
  int mode = cudaComputeModeDefault;
  device::check(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, 0), "ask for its mode");
  const bool is_simulated = names_the_simulator(properties.name);
  return {.name = properties.name,
          .architecture = 10 * properties.major + properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .is_rehearsal = is_simulated,
          .is_scaled_down = is_simulated,
          .takes_one_process = mode != cudaComputeModeDefault};
}

std::optional<sim::DeviceId> model_of(const Card& card) {
  return sim::find_device(
      [&](const sim::DeviceSpec& spec) { return spec.capability == card.architecture; });
}

sim::control::Settings settings_like(const Card& card) {
  const sim::DeviceId nearest = card.architecture >= 90 ? sim::kH100 : sim::kA100;
  return {.model = model_of(card).value_or(nearest), .multiprocessor_count = card.multiprocessors};
}

}  // namespace lockstep::qualify
