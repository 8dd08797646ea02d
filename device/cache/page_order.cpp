#include "device/cache/page_order.h"

#include <bit>

namespace lockstep::device {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

uint64_t scramble(uint64_t value) {
  for (int round = 0; round < 2; ++round) value = (value ^ (value >> 31)) * kGoldenRatio;
  return value >> 32;
}

// A Feistel network permutes a power-of-four range. Following its cycle until it comes back into
// [0, count) permutes that range, in fewer than four turns on average.
uint32_t permute(uint32_t index, uint32_t count, uint64_t seed) {
  const int half_bits = static_cast<int>(std::bit_width(count) + 1) / 2;
  const uint32_t half_mask = (1U << half_bits) - 1;
  do {
    for (uint64_t round = 1; round <= 4; ++round) {
      const uint32_t low = index & half_mask;
      const auto noise = static_cast<uint32_t>(scramble(seed + round * kGoldenRatio + low));
      index = (low << half_bits) | ((index >> half_bits) ^ (noise & half_mask));
    }
  } while (index >= count);
  return index;
}

}  // namespace

PageOrder ascending_page_order() {
  return [](int32_t n) { return n + 1; };
}

PageOrder shuffled_page_order(int32_t pages, uint64_t seed) {
  return [pages, seed](int32_t n) -> PageId {
    if (n < 2) return (n + scramble(seed)) % 2 == 0 ? pages - 1 : 1;
    return 2 + static_cast<PageId>(permute(n - 2, pages - 3, seed));
  };
}

}  // namespace lockstep::device
