// FlashInfer's softmax, then its joint top-k and top-p sampler.
#include <lockstep/variant.h>

#include <flashinfer/sampling.cuh>

namespace {

// The scratch holds the softmax's workspace, the probabilities, and a flag for each row.
constexpr size_t kWorkspaceBytes = size_t{1} << 20;

lockstep_status query(const lockstep_sampling_shape* shape, lockstep_needs* needs) {
  needs->scratch_bytes =
      kWorkspaceBytes + shape->rows * (shape->vocabulary * sizeof(float) + sizeof(bool));
  return (shape->features & LOCKSTEP_MIN_P) == 0 ? LOCKSTEP_OK : LOCKSTEP_UNSUPPORTED;
}

lockstep_status run(const lockstep_sampling_call* call) {
  const size_t rows = call->shape->rows;
  const uint32_t vocabulary = call->shape->vocabulary;
  const lockstep_resources& resources = *call->resources;
  float* probabilities = static_cast<float*>(resources.scratch) + kWorkspaceBytes / sizeof(float);
  auto* valid = reinterpret_cast<bool*>(probabilities + rows * vocabulary);

  cudaError_t status = flashinfer::sampling::OnlineSoftmax(
      const_cast<float*>(call->logits), probabilities, rows, vocabulary,
      const_cast<float*>(call->temperatures), 1.0F, resources.scratch, kWorkspaceBytes,
      /*enable_pdl=*/false, resources.stream);
  if (status != cudaSuccess) return LOCKSTEP_FAILED;

  // It takes one seed and offset for the whole batch, and gives each row a subsequence of that.
  status = flashinfer::sampling::TopKTopPSamplingFromProb<float, int32_t>(
      probabilities, const_cast<int32_t*>(call->top_k), const_cast<float*>(call->top_p),
      call->tokens, valid, /*indices=*/nullptr, rows, 0, 0, vocabulary, /*deterministic=*/true,
      nullptr, call->host_seeds[0], nullptr, call->host_positions[0], resources.stream);
  return status == cudaSuccess ? LOCKSTEP_OK : LOCKSTEP_FAILED;
}

}  // namespace

const lockstep_variant* lockstep_get_variant() {
  static const lockstep_sampler sampler{sizeof(lockstep_sampler),
                                        LOCKSTEP_KEEPS_TIES | LOCKSTEP_JOINT_FILTERS, query, run};
  static lockstep_variant variant{sizeof(lockstep_variant), LOCKSTEP_VARIANT_VERSION};
  variant.promises = LOCKSTEP_REPEATABLE;
  variant.sampler = &sampler;
  return &variant;
}
