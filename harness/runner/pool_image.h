// What some pages of a KV pool should hold, kept on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "device/cache/kv_pool.h"
#include "device/runtime/stream.h"
#include "harness/runner/judge.h"

namespace lockstep::runner {

enum class Side : uint8_t { kKeys, kValues };

// NaN in every cache type, mixed with random bits.
void fill_with_junk(std::span<std::byte> bytes, uint64_t seed);

// Every page of a small pool. Of a huge one: page 0, the pages in use, their neighbours, and those
// that an offset would land on if it wrapped at 32 bits.
std::vector<int32_t> pages_to_watch(const device::PoolShape& shape, std::span<const int32_t> used);

// Whether the pool is too large to watch whole.
bool is_huge(const device::PoolShape& shape);

class PoolImage {
 public:
  // The pages, which must ascend, start as junk.
  PoolImage(const device::PoolViews<device::DeviceView>& pool, std::vector<int32_t> pages,
            uint64_t junk_seed);

  // One token of the first layer. Its page must be in the image.
  [[nodiscard]] std::span<std::byte> token(Side side, int32_t page, int32_t slot);

  void upload(const device::Stream& stream);
  // The same pages, as the device now holds them.
  [[nodiscard]] PoolImage download(const device::Stream& stream) const;

  // Reports the first byte that `device` changed, outside the `owned` pages.
  void expect_untouched(const PoolImage& device, std::vector<int32_t> owned, Judge& judge) const;

 private:
  template <typename Copy>
  void for_each_run(const Copy& copy);
  [[nodiscard]] size_t offset(Side side, int32_t layer, size_t index) const;

  device::PoolViews<device::DeviceView> pool_;
  std::vector<int32_t> pages_;
  std::vector<std::byte> bytes_;  // [side, layers, pages of the image, page bytes]
};

}  // namespace lockstep::runner
