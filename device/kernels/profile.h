// Chooses the numerics profile of a model on a device.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>
#include <string>

#include "device/kernels/device_info.h"
#include "model/config.h"

namespace lockstep::device {

// Runs a few tensor-core steps on the current device, and names the family that gives those bits,
// if one does. It is for start-up: unlike the launchers, it allocates and waits for `stream`.
std::optional<model::TensorCoreFamily> probe_tensor_cores(cudaStream_t stream);

struct ProfileRequest {
  model::AttentionConfig config;
  int32_t beam_width = 1;
  std::optional<model::Profile> named;            // By the model's configuration.
  std::optional<model::TensorCoreFamily> family;  // From probe_tensor_cores().
};

struct ProfileChoice {
  model::Profile profile = model::Profile::kFp32;
  std::string fallback;  // For the user: why tensor cores are not used. Empty if nothing fell back.
};

// The named profile, or else `mma`. One with tensor cores falls back to `fp32` if the kernel table
// lacks its kernel or the family is unknown.
ProfileChoice choose_profile(const DeviceInfo& device, const ProfileRequest& request);

}  // namespace lockstep::device
