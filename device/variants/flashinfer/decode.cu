// FlashInfer's paged decode, on CUDA cores.
#include <flashinfer/attention/decode.cuh>
#include <flashinfer/attention/default_decode_params.cuh>

#include "paged.cuh"

namespace flashinfer::adapter {

using Params = BatchDecodeParams<half, half, half, int32_t>;

lockstep_status query(const lockstep_attention_shape* shape, lockstep_needs* needs) {
  const int32_t group = shape->query_heads / shape->kv_heads;
  return group <= 4 || group == 8 ? query_paged(shape, needs) : LOCKSTEP_UNSUPPORTED;
}

lockstep_status run(const lockstep_attention_call* call) {
  const lockstep_attention_shape& shape = *call->shape;
  const lockstep_resources& resources = *call->resources;
  DecodePlanInfo plan;
  cudaError_t status = cudaSuccess;
  DISPATCH_GQA_GROUP_SIZE(shape.query_heads / shape.kv_heads, kGroup, {
    status = DecodePlan<kHeadSize, kNoPositions, Windowed, Params>(
        partials_at<void>(*call, 0), kPartialBytes, resources.scratch, resources.pinned, kPlanBytes,
        plan, const_cast<int32_t*>(call->host_page_starts), shape.rows, shape.query_heads,
        shape.page_size, /*enable_cuda_graph=*/false, resources.stream,
        BatchDecodeWithPagedKVCacheWorkEstimationDispatched<kGroup, kHeadSize, kNoPositions,
                                                            Windowed, Params>);
  });
  if (status != cudaSuccess) return LOCKSTEP_FAILED;

  status = BatchDecodeWithPagedKVCacheDispatched<kHeadSize, kNoPositions, Windowed>(
      paged_params<Params>(*call, plan),
      plan.split_kv ? partials_at<half>(*call, plan.v_offset) : nullptr,
      plan.split_kv ? partials_at<float>(*call, plan.s_offset) : nullptr, /*enable_pdl=*/false,
      resources.stream);
  return status == cudaSuccess ? LOCKSTEP_OK : LOCKSTEP_FAILED;
}

}  // namespace flashinfer::adapter

const lockstep_variant* lockstep_get_variant() {
  using namespace flashinfer::adapter;
  return paged_variant(LOCKSTEP_FP32, query, run);
}
