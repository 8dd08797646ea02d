#include "device/kernels/cuda_error.h"
#include "device/kernels/product.h"
#include "device/kernels/product/plan.h"

namespace lockstep::device {

void launch_product(const DeviceInfo& device, const ProductParams& params, cudaStream_t stream) {
  if (params.rows == 0 || params.columns == 0) return;
  require(params.weights.inputs > 0 && params.weights.inputs % 8 == 0,
          "a matrix's inputs must be a multiple of 8");
  require(params.first_column >= 0 && params.columns > 0 &&
              params.columns <= params.weights.outputs - params.first_column,
          "a product's columns must lie within its matrix");
  require(params.output_stride >= params.columns, "a product's output rows must not overlap");
  require((params.input == nullptr) != (params.element_input == nullptr),
          "a product takes exactly one input");
  require(is_vector_aligned(params.input) && is_vector_aligned(params.element_input) &&
              is_vector_aligned(params.weights.data),
          "a product's operands must be aligned to 16 bytes");
  if (params.profile == model::Profile::kMma16) {
    require(params.input == nullptr, "a product of the mma16 profile takes 16-bit activations");
    product::launch_mma(device, params, stream);
  } else {
    product::launch_fp32(params, stream);
  }
}

}  // namespace lockstep::device
