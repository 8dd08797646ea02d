#include "device/kernels/cuda_error.h"

#include <fmt/core.h>

namespace lockstep::device {

CudaError::CudaError(cudaError_t code, std::string_view action)
    : std::runtime_error(fmt::format("{} failed: {} ({})", action, cudaGetErrorString(code),
                                     cudaGetErrorName(code))),
      code_(code) {}

void check(cudaError_t result, std::string_view action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  throw CudaError(result, action);
}

}  // namespace lockstep::device
