#pragma once

#include <driver_types.h>

#include <string>

namespace lockstep::sim::runtime {

// Thrown anywhere below an API call, which then returns `code`.
struct ApiError {
  cudaError_t code;
};

// Like ApiError, for what hardware would do and the simulator cannot: the run is undecided.
struct Unsupported {
  std::string what;
  cudaError_t code = cudaErrorNotSupported;
};

inline void require(bool holds, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!holds) throw ApiError{otherwise};
}

// The place where an API call puts a result.
template <typename T>
T& output(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

}  // namespace lockstep::sim::runtime
