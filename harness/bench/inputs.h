// Seeded inputs. None is zeros, which would draw less power and flatter the clock.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/runtime/memory.h"
#include "device/runtime/stream.h"
#include "model/config.h"

namespace lockstep::bench {

using device::DeviceBuffer;

inline constexpr int32_t kPageSize = 16;

// `count` elements that repeat `pattern`. Doubling it on the device makes gigabytes quickly.
template <typename T>
DeviceBuffer<T> repeat(const std::vector<T>& pattern, size_t count) {
  DeviceBuffer<T> buffer(count);
  if (count == 0) return buffer;
  const device::PinnedBuffer<T> staging(std::min(count, pattern.size()));
  std::copy_n(pattern.begin(), staging.size(), staging.data());
  const device::Stream stream;
  stream.upload(buffer.data(), staging.data(), staging.size_bytes());
  for (size_t filled = staging.size(); filled < count; filled *= 2) {
    stream.copy(buffer.data() + filled, buffer.data(),
                std::min(filled, count - filled) * sizeof(T));
  }
  stream.synchronize();
  return buffer;
}

template <typename T>
DeviceBuffer<T> upload(const std::vector<T>& values) {
  return repeat(values, values.size());
}

// In fp16, of either sign and from 1/128 to 1/8 in size, so that no layer overflows.
std::vector<uint16_t> small_halves(size_t count);
DeviceBuffer<uint16_t> random_halves(size_t count);
// `elements` finite codes of the cache's type.
DeviceBuffer<uint16_t> random_cache(model::CacheType cache, size_t elements);
// In a bell with a standard deviation of 3.
DeviceBuffer<float> random_floats(size_t count);
std::vector<int32_t> shuffled_pages(size_t count);

const char* name_of(model::Profile profile);

}  // namespace lockstep::bench
