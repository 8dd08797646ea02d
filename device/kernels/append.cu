#include "device/kernels/append.h"
#include "device/kernels/cache_view.cuh"
#include "device/kernels/cuda_error.h"
#include "device/kernels/elements.cuh"
#include "device/kernels/math.cuh"

namespace lockstep::device {
namespace {

constexpr int kQuad = 4;

struct AppendArguments : AppendParams {
  int32_t first_head = 0;   // Counting the query heads, then the key heads, then the value heads.
  int32_t rotary_size = 0;  // 0 without rotary positions.
  float key_reciprocal = 1;
  float value_reciprocal = 1;
};

// A thread's four elements of a head, as two vectors. They are two rotary pairs, or do not rotate.
struct Quad {
  float2 first;
  float2 second;
};

struct QuadPlace {
  int first = 0;
  int second = 0;
};

__device__ bool is_half_split(const AppendArguments& a) {
  return a.config.position.scheme == model::PositionScheme::kRotaryHalf;
}

__device__ QuadPlace place_quad(const AppendArguments& a, int index) {
  if (is_half_split(a) && index * kQuad < a.rotary_size) {
    return {2 * index, 2 * index + a.rotary_size / 2};
  }
  return {kQuad * index, kQuad * index + 2};
}

__device__ float2 load_biased(const AppendArguments& a, const float* row, int column) {
  const float2 x = *reinterpret_cast<const float2*>(row + column);
  if (a.bias == nullptr) return x;
  const Floats<2> bias = load_wide<2>(a.config.element, a.bias + column);
  return {x.x + bias.at[0], x.y + bias.at[1]};
}

// The angle is reduced in integers, so it is as accurate at any position as at the first.
__device__ float2 rotate_pair(float x, float y, uint64_t turns, int position) {
  const auto phase = static_cast<uint32_t>(static_cast<uint64_t>(position) * turns >> 32);
  const uint32_t quadrant = (phase + (1U << 29)) >> 30;
  const auto rest = static_cast<int32_t>(phase - (quadrant << 30));
  const float angle = static_cast<float>(rest) * 1.4629180792671596e-9F;
  const float square = angle * angle;
  const float c = horner(square, 1.0F, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320);
  const float tail = horner(square, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const float s = fmaf(angle * square, tail, angle);

  const float2 upper = quadrant % 2 == 0 ? float2{c, s} : float2{-s, c};
  const float cosine = quadrant < 2 ? upper.x : -upper.x;
  const float sine = quadrant < 2 ? upper.y : -upper.y;
  return {fmaf(x, cosine, -(y * sine)), fmaf(y, cosine, x * sine)};
}

// Swaps between two vectors of neighbours and two half-split pairs.
__device__ Quad transpose(const Quad& quad) {
  return {{quad.first.x, quad.second.x}, {quad.first.y, quad.second.y}};
}

__device__ Quad rotate(const AppendArguments& a, const Quad& quad, int index, int position) {
  if (index * kQuad >= a.rotary_size) return quad;
  const Quad pairs = is_half_split(a) ? transpose(quad) : quad;
  const Quad turned = {
      rotate_pair(pairs.first.x, pairs.first.y, a.rotary_turns[2 * index], position),
      rotate_pair(pairs.second.x, pairs.second.y, a.rotary_turns[2 * index + 1], position)};
  return is_half_split(a) ? transpose(turned) : turned;
}

__device__ void store_elements(ElementType element, uint16_t* head, QuadPlace place,
                               const Quad& quad) {
  *reinterpret_cast<uint32_t*>(head + place.first) = round_pair(element, quad.first);
  *reinterpret_cast<uint32_t*>(head + place.second) = round_pair(element, quad.second);
}

__device__ void store_codes(model::CacheType type, float reciprocal, uint8_t* head, QuadPlace place,
                            const Quad& quad) {
  const auto encode = [=](float2 pair) {
    const float2 scaled = {pair.x * reciprocal, pair.y * reciprocal};
    return type == model::CacheType::kInt8 ? encode_int8_pair(scaled) : encode_fp8_pair(scaled);
  };
  *reinterpret_cast<uint16_t*>(head + place.first) = encode(quad.first);
  *reinterpret_cast<uint16_t*>(head + place.second) = encode(quad.second);
}

// A block stays within one head, so its warps never part between queries, keys and values.
__global__ void append_rows(const AppendArguments a) {
  const model::AttentionConfig& config = a.config;
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= a.rows.count) return;
  const int position = a.rows.positions[row];
  if (position < 0) return;

  const int index = threadIdx.x;
  const QuadPlace place = place_quad(a, index);
  const int head = a.first_head + blockIdx.z;
  const int column = head * config.head_size;
  const float* projected =
      a.projected + int64_t{row} * ((config.query_heads + 2 * config.kv_heads) * config.head_size);
  const Quad raw = {load_biased(a, projected, column + place.first),
                    load_biased(a, projected, column + place.second)};
  const bool is_key_or_query = head < config.query_heads + config.kv_heads;
  const Quad quad = is_key_or_query ? rotate(a, raw, index, position) : raw;

  if (head < config.query_heads) {
    const int64_t offset = int64_t{row} * (config.query_heads * config.head_size) + column;
    store_elements(config.element, a.queries + offset, place, quad);
    if (a.sink_queries == nullptr) return;
    const int shifted = min(position, config.sinks + config.window - 1);
    store_elements(config.element, a.sink_queries + offset, place, rotate(a, raw, index, shifted));
    return;
  }

  const int kv_head = head - config.query_heads - (is_key_or_query ? 0 : config.kv_heads);
  const int64_t offset = cache_offset(a.cache, sequence_of(a.rows, row), position, kv_head);
  void* pool = is_key_or_query ? a.cache.keys : a.cache.values;
  if (config.cache == model::CacheType::kElement) {
    store_elements(config.element, static_cast<uint16_t*>(pool) + offset, place, quad);
  } else {
    store_codes(config.cache, is_key_or_query ? a.key_reciprocal : a.value_reciprocal,
                static_cast<uint8_t*>(pool) + offset, place, quad);
  }
}

}  // namespace

void launch_append(const AppendParams& params, cudaStream_t stream) {
  if (params.rows.count == 0) return;
  const model::AttentionConfig& config = params.config;
  model::validate(config);
  validate(params.cache);
  const bool rotary = model::is_rotary(config.position);
  require(!rotary || params.rotary_turns != nullptr, "rotary positions need their table of turns");
  const bool second_query = params.queries != nullptr && needs_sink_queries(config);
  require(!second_query || params.sink_queries != nullptr, "position shift needs sink_queries");

  AppendArguments arguments{params};
  arguments.first_head = params.queries == nullptr ? config.query_heads : 0;
  arguments.rotary_size = rotary ? model::rotary_size(config) : 0;
  arguments.key_reciprocal = 1 / config.key_scale;
  arguments.value_reciprocal = 1 / config.value_scale;
  if (!second_query) arguments.sink_queries = nullptr;

  RowGrid shape = row_grid(params.rows.count, config.head_size / kQuad);
  shape.grid.z = config.query_heads + 2 * config.kv_heads - arguments.first_head;
  append_rows<<<shape.grid, shape.block, 0, stream>>>(arguments);
  check(cudaGetLastError(), "launching the append");
}

}  // namespace lockstep::device
