// What FlashInfer's two decode kernels share: fp16, head size 128, and a planner that splits rows.
#pragma once

#include <lockstep/variant.h>

#include <flashinfer/attention/scheduler.cuh>
#include <flashinfer/attention/variants.cuh>
#include <flashinfer/page.cuh>

constexpr uint32_t kHeadSize = 128;
constexpr auto kNoPositions = flashinfer::PosEncodingMode::kNone;
using Windowed = flashinfer::DefaultAttention</*custom mask=*/false, /*sliding window=*/true,
                                              /*soft cap=*/false, /*ALiBi=*/false>;

// The scratch holds the plan, then the splits' partial results.
constexpr size_t kPlanBytes = size_t{128} << 10;
constexpr size_t kPartialBytes = size_t{256} << 20;

inline lockstep_status query_paged(const lockstep_attention_shape* shape, lockstep_needs* needs) {
  needs->scratch_bytes = kPlanBytes + kPartialBytes;
  needs->pinned_bytes = kPlanBytes;
  const bool supported = shape->head_size == kHeadSize && shape->query_type == LOCKSTEP_FP16 &&
                         shape->cache_type == LOCKSTEP_FP16 && shape->sinks == 0 &&
                         shape->alibi == 0;
  return supported ? LOCKSTEP_OK : LOCKSTEP_UNSUPPORTED;
}

template <typename T>
T* plan_at(const lockstep_attention_call& call, int64_t offset_bytes) {
  return reinterpret_cast<T*>(static_cast<char*>(call.resources->scratch) + offset_bytes);
}

template <typename T>
T* partials_at(const lockstep_attention_call& call, int64_t offset_bytes) {
  return plan_at<T>(call, kPlanBytes + offset_bytes);
}

inline int32_t window_left(const lockstep_attention_shape& shape) { return shape.window - 1; }

template <typename Params, typename Plan>
Params paged_params(const lockstep_attention_call& call, const Plan& plan) {
  const lockstep_attention_shape& shape = *call.shape;
  const auto halves = [](const void* data) { return static_cast<half*>(const_cast<void*>(data)); };
  Params params;
  params.q = halves(call.queries);
  params.o = halves(call.output);
  params.paged_kv = flashinfer::paged_kv_t<half, int32_t>(
      shape.kv_heads, shape.page_size, kHeadSize, shape.rows, flashinfer::QKVLayout::kHND,
      halves(call.keys->data), halves(call.values->data), const_cast<int32_t*>(call.page_list),
      const_cast<int32_t*>(call.page_starts), const_cast<int32_t*>(call.last_page_lengths));
  params.num_qo_heads = shape.query_heads;
  params.q_stride_n = shape.query_heads * kHeadSize;
  params.q_stride_h = kHeadSize;
  params.window_left = window_left(shape);
  params.sm_scale = call.score_scale;
  params.request_indices = plan_at<int32_t>(call, plan.request_indices_offset);
  params.kv_tile_indices = plan_at<int32_t>(call, plan.kv_tile_indices_offset);
  params.o_indptr = plan_at<int32_t>(call, plan.o_indptr_offset);
  params.kv_chunk_size_ptr = plan_at<int32_t>(call, plan.kv_chunk_size_ptr_offset);
  params.padded_batch_size = plan.padded_batch_size;
  return params;
}

// Static, or every loaded adapter would share one description.
static const lockstep_variant* paged_variant(lockstep_type weight_type,
                                             decltype(lockstep_attention::query) query,
                                             decltype(lockstep_attention::run) run) {
  static lockstep_attention attention{sizeof(lockstep_attention), LOCKSTEP_HEAD_MAJOR};
  attention.weight_type = weight_type;
  attention.partial_type = LOCKSTEP_FP16;
  attention.query = query;
  attention.run = run;
  static lockstep_variant variant{sizeof(lockstep_variant), LOCKSTEP_VARIANT_VERSION};
  variant.promises = LOCKSTEP_REPEATABLE;
  variant.attention = &attention;
  return &variant;
}
