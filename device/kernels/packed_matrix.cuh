#pragma once

#include <cstdint>

#include "device/kernels/elements.cuh"
#include "device/kernels/product.h"

namespace lockstep::device {

// The weights of one output for inputs 8 * run to 8 * run + 7.
__device__ inline const uint16_t* matrix_run(const PackedMatrix& matrix, int output, int run) {
  return matrix.data + (int64_t{run} * matrix.outputs + output) * kRun;
}

}  // namespace lockstep::device
