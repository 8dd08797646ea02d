#include "device/cache/kv_pool.h"

namespace lockstep::device {
namespace {

Extent layer_rows(const PoolShape& shape) {
  return {.rows = static_cast<size_t>(shape.layers),
          .row_bytes = shape.layer_bytes(),
          .pitch_bytes = shape.layer_bytes()};
}

}  // namespace

PoolShape pool_shape(const model::ModelConfig& model, int32_t pages, int32_t page_size) {
  const size_t token_elements = model::kv_width(model.attention);
  return {.layers = model.layers,
          .pages = pages,
          .page_size = page_size,
          .token_bytes = token_elements * model::cache_element_bytes(model.attention)};
}

DevicePool::DevicePool(const PoolShape& shape, Allocator& allocator)
    : keys_(shape.total_bytes() / 2, allocator),
      values_(shape.total_bytes() / 2, allocator),
      views_{shape, {view_of(keys_, layer_rows(shape)), view_of(values_, layer_rows(shape))}} {}

HostPool::HostPool(const PoolShape& shape, Allocator& allocator)
    : keys_(shape.total_bytes() / 2, HostMemory::kPinned, allocator),
      values_(shape.total_bytes() / 2, HostMemory::kPinned, allocator),
      views_{shape, {keys_.view(layer_rows(shape)), values_.view(layer_rows(shape))}} {}

}  // namespace lockstep::device
