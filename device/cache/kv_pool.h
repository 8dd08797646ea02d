// The memory behind the pages, on the device or pinned on the host.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/cache/views.h"
#include "model/config.h"

namespace lockstep::device {

// Keys and values each take one array of [layers, pages, tokens, KV heads, head size].
struct PoolShape {
  int32_t layers = 0;
  int32_t pages = 0;
  int32_t page_size = 0;   // Tokens.
  size_t token_bytes = 0;  // One token's keys, or its values, in one layer.

  [[nodiscard]] size_t page_bytes() const { return token_bytes * page_size; }
  [[nodiscard]] size_t layer_bytes() const { return page_bytes() * pages; }
  // Keys and values together.
  [[nodiscard]] size_t total_bytes() const { return 2 * layer_bytes() * layers; }
};

PoolShape pool_shape(const model::ModelConfig& model, int32_t pages, int32_t page_size);

// Each view has one row for each layer.
template <typename View>
struct KvViews {
  View keys;
  View values;

  [[nodiscard]] KvViews columns(size_t first_byte, size_t byte_count) const {
    return {keys.columns(first_byte, byte_count), values.columns(first_byte, byte_count)};
  }
};

template <typename View>
struct PoolViews {
  PoolShape shape;
  KvViews<View> all;

  // `token_count` tokens from the start of the page, across all layers: a strided slice.
  [[nodiscard]] KvViews<View> tokens(int32_t page, int64_t token_count) const {
    return all.columns(page * shape.page_bytes(), token_count * shape.token_bytes);
  }
  [[nodiscard]] KvViews<View> page(int32_t page) const { return tokens(page, shape.page_size); }
};

// Neither pool is ever cleared.
class DevicePool {
 public:
  explicit DevicePool(const PoolShape& shape, Allocator& allocator = cuda_allocator());
  [[nodiscard]] const PoolViews<DeviceView>& views() const { return views_; }

 private:
  DeviceBuffer<std::byte> keys_;
  DeviceBuffer<std::byte> values_;
  PoolViews<DeviceView> views_;
};

class HostPool {
 public:
  explicit HostPool(const PoolShape& shape, Allocator& allocator = cuda_allocator());
  [[nodiscard]] const PoolViews<HostView>& views() const { return views_; }

 private:
  HostBuffer keys_;
  HostBuffer values_;
  PoolViews<HostView> views_;
};

}  // namespace lockstep::device
