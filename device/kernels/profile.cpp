#include "device/kernels/profile.h"

#include <fmt/core.h>

#include <array>
#include <memory>

#include "device/kernels/attention/kernel_table.h"
#include "device/kernels/cuda_error.h"
#include "device/kernels/tensor_core_probe.h"

namespace lockstep::device {
namespace {

using model::Profile;
using model::TensorCoreFamily;

struct ProbeCase {
  ProbeStep step;
  float ampere = 0;
  float hopper = 0;
};

// Each result follows from the contract's rule by hand.
constexpr std::array kProbeCases = {
    // Terms of 2^-24 beside 1 are kept by both, and those of 2^-26 by neither.
    ProbeCase{{1, 0x1p-12F, 0x1p-12F, 0, 8}, 1 + 0x1p-21F, 1 + 0x1p-21F},
    ProbeCase{{1, 0x1p-13F, 0x1p-13F, 0, 16}, 1, 1},
    // Terms of 2^-25 tell 24 fraction bits from 25.
    ProbeCase{{1, 0x1p-12F, 0x1p-13F, 0, 8}, 1, 1 + 0x1p-22F},
    // Two half ulps make a whole one only if they are in one block.
    ProbeCase{{1, 0x1p-12F, 0x1p-12F, 7, 2}, 1, 1 + 0x1p-23F},
    // A sum is cut toward zero, where rounding to even would go up.
    ProbeCase{{1, 0x1p-12F, 0x1p-12F, 8, 3}, 1 + 0x1p-23F, 1 + 0x1p-23F},
    ProbeCase{{-1, -0x1p-12F, 0x1p-12F, 8, 3}, -1 - 0x1p-23F, -1 - 0x1p-23F},
    // A term is cut toward zero too, whatever its sign.
    ProbeCase{{1, -0x1p-13F, 0x1p-13F, 0, 1}, 1, 1},
};

using ProbeResults = std::array<std::array<float, 2>, kProbeCases.size()>;

ProbeResults run_probe(cudaStream_t stream) {
  void* pinned = nullptr;
  check(cudaMallocHost(&pinned, sizeof(ProbeResults)), "pinning the probe's results");
  std::unique_ptr<ProbeResults, cudaError_t (*)(void*)> results(static_cast<ProbeResults*>(pinned),
                                                                cudaFreeHost);
  for (size_t i = 0; i < kProbeCases.size(); ++i) {
    launch_probe_step(kProbeCases[i].step, (*results)[i].data(), stream);
  }
  check(cudaStreamSynchronize(stream), "waiting for the tensor-core probe");
  const ProbeResults copy = *results;
  check(cudaFreeHost(results.release()), "freeing the probe's results");
  return copy;
}

bool matches(const ProbeResults& results, float ProbeCase::*family) {
  for (size_t i = 0; i < kProbeCases.size(); ++i) {
    for (const float result : results[i]) {
      if (result != kProbeCases[i].*family) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<TensorCoreFamily> probe_tensor_cores(cudaStream_t stream) {
  const ProbeResults results = run_probe(stream);
  if (matches(results, &ProbeCase::hopper)) return TensorCoreFamily::kHopper;
  if (matches(results, &ProbeCase::ampere)) return TensorCoreFamily::kAmpere;
  return std::nullopt;
}

ProfileChoice choose_profile(const DeviceInfo& device, const ProfileRequest& request) {
  if (request.named == Profile::kFp32) return {};
  const auto key = attention::key_of(Profile::kMma, request.config, request.beam_width);
  if (attention::KernelTable::of(device, request.config.element).find(key) == nullptr) {
    return {.fallback =
                fmt::format("sm_{} has no tensor-core kernel for this model, so it uses fp32",
                            device.architecture)};
  }
  if (!request.family) {
    return {.fallback = "this GPU's tensor cores match no known family, so the model uses fp32"};
  }
  return {.profile = request.named.value_or(Profile::kMma)};
}

}  // namespace lockstep::device
