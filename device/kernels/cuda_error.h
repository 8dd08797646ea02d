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

// Throws a CudaError that names `action`, unless `result` is a success. It first takes the error
// off the thread, or the next launch would be blamed for it.
void check(cudaError_t result, std::string_view action);

}  // namespace lockstep::device
