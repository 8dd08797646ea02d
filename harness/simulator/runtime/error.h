#pragma once

#include <driver_types.h>

#include <string>

namespace lockstep::sim::runtime {

// Thrown anywhere below an API call, which then returns `code`.
struct ApiError {
  cudaError_t code;
  std::string why = {};        // where the code alone says too little
  std::string kernel = {};     // of a refused launch
  bool accounted_for = false;  // it has a finding already, or was injected
};

// Like ApiError, for what hardware would do and the simulator cannot: the run is undecided.
struct Unsupported {
  std::string what;
  cudaError_t code = cudaErrorNotSupported;
};

inline void require(bool holds, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!holds) throw ApiError{otherwise};
}

inline void require(bool holds, const char* why) {
  if (!holds) throw ApiError{cudaErrorInvalidValue, why};
}

// The place where an API call puts a result.
template <typename T>
T& output(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

}  // namespace lockstep::sim::runtime
