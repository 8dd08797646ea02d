#include <algorithm>

#include "device/kernels/launch.h"
#include "device/kernels/product.h"

namespace lockstep::device {

std::vector<uint16_t> pack_matrix(std::span<const uint16_t> matrix, int32_t inputs) {
  constexpr size_t kRun = 8;
  require(inputs > 0 && inputs % kRun == 0, "a matrix's inputs must be a multiple of 8");
  require(matrix.size() % inputs == 0, "a matrix must have whole rows");
  const size_t outputs = matrix.size() / inputs;
  std::vector<uint16_t> packed(matrix.size());
  for (size_t output = 0; output < outputs; ++output) {
    for (size_t run = 0; run < inputs / kRun; ++run) {
      std::copy_n(&matrix[output * inputs + run * kRun], kRun,
                  &packed[(run * outputs + output) * kRun]);
    }
  }
  return packed;
}

}  // namespace lockstep::device
