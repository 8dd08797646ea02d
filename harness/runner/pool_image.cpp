#include "harness/runner/pool_image.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <cstring>
#include <numeric>

#include "device/cache/transfer.h"

namespace lockstep::runner {

void fill_with_junk(std::span<std::byte> bytes, uint64_t seed) {
  constexpr uint64_t kNans = 0x7fff'7fff'7fff'7fff;
  uint64_t state = seed;
  const auto fill_word = [&](std::byte* word, size_t size_bytes) {
    state = state * 6364136223846793005 + 1442695040888963407;
    const uint64_t if_nans = 0 - (state >> 63);  // A branch here could never be predicted.
    const uint64_t bits = (kNans & if_nans) | ((state ^ (state >> 29)) & ~if_nans);
    std::memcpy(word, &bits, size_bytes);
  };
  for (; bytes.size() >= sizeof state; bytes = bytes.subspan(sizeof state))
    fill_word(bytes.data(), sizeof state);
  if (!bytes.empty()) fill_word(bytes.data(), bytes.size());
}

bool is_huge(const device::PoolShape& shape) { return shape.total_bytes() > size_t{128} << 20; }

std::vector<int32_t> pages_to_watch(const device::PoolShape& shape, std::span<const int32_t> used) {
  std::vector<int32_t> pages(is_huge(shape) ? 1 : shape.pages);
  std::iota(pages.begin(), pages.end(), 0);
  if (!is_huge(shape)) return pages;

  for (const int32_t page : used) {
    pages.insert(pages.end(), {std::max(page - 1, 0), page, std::min(page + 1, shape.pages - 1)});
    // Offsets may be counted in bytes or in 16-bit elements, and signed or not.
    for (const int bits : {31, 32, 33}) {
      const uint64_t wrapped = page * shape.page_bytes() % (uint64_t{1} << bits);
      pages.push_back(static_cast<int32_t>(wrapped / shape.page_bytes()));
    }
  }
  std::ranges::sort(pages);
  pages.erase(std::unique(pages.begin(), pages.end()), pages.end());
  return pages;
}

PoolImage::PoolImage(const device::PoolViews<device::DeviceView>& pool, std::vector<int32_t> pages,
                     uint64_t junk_seed)
    : pool_(pool),
      pages_(std::move(pages)),
      bytes_(2 * pages_.size() * pool.shape.layers * pool.shape.page_bytes()) {
  fill_with_junk(bytes_, junk_seed);
}

size_t PoolImage::offset(Side side, int32_t layer, size_t index) const {
  const size_t row = static_cast<size_t>(side) * pool_.shape.layers + layer;
  return (row * pages_.size() + index) * pool_.shape.page_bytes();
}

std::span<std::byte> PoolImage::token(Side side, int32_t page, int32_t slot) {
  const auto found = std::ranges::lower_bound(pages_, page);
  assert(found != pages_.end() && *found == page);
  const size_t token_bytes = pool_.shape.token_bytes;
  return {&bytes_[offset(side, 0, found - pages_.begin()) + slot * token_bytes], token_bytes};
}

template <typename Copy>
void PoolImage::for_each_run(const Copy& copy) {
  const size_t page_bytes = pool_.shape.page_bytes();
  for (size_t first = 0, end = 1; first < pages_.size(); first = end++) {
    while (end < pages_.size() && pages_[end] == pages_[end - 1] + 1) ++end;
    const size_t run_bytes = (end - first) * page_bytes;
    const auto run = pool_.all.columns(pages_[first] * page_bytes, run_bytes);
    for (const Side side : {Side::kKeys, Side::kValues}) {
      const device::HostView host{{.data = &bytes_[offset(side, 0, first)],
                                   .rows = static_cast<size_t>(pool_.shape.layers),
                                   .row_bytes = run_bytes,
                                   .pitch_bytes = pages_.size() * page_bytes}};
      copy(side == Side::kKeys ? run.keys : run.values, host);
    }
  }
}

void PoolImage::upload(const device::Stream& stream) {
  for_each_run([&](const device::DeviceView& run, const device::HostView& host) {
    device::upload_blocking(run, host, stream);
  });
}

PoolImage PoolImage::download(const device::Stream& stream) const {
  // Other junk, so that a copy that did nothing cannot look like untouched memory.
  PoolImage image(pool_, pages_, /*junk_seed=*/bytes_.size());
  image.for_each_run([&](const device::DeviceView& run, const device::HostView& host) {
    device::download_blocking(host, run, stream);
  });
  return image;
}

void PoolImage::expect_untouched(const PoolImage& device, std::vector<int32_t> owned,
                                 Judge& judge) const {
  std::ranges::sort(owned);
  const device::PoolShape& shape = pool_.shape;
  for (size_t index = 0; index < pages_.size(); ++index) {
    if (std::ranges::binary_search(owned, pages_[index])) continue;
    for (const Side side : {Side::kKeys, Side::kValues}) {
      for (int32_t layer = 0; layer < shape.layers; ++layer) {
        const size_t start = offset(side, layer, index);
        const auto before = std::span(bytes_).subspan(start, shape.page_bytes());
        const auto after = std::span(device.bytes_).subspan(start, shape.page_bytes());
        if (std::memcmp(before.data(), after.data(), after.size()) == 0) continue;
        judge.compare_bytes(
            "cache memory that nothing should write",
            [&] {
              return fmt::format("the {} of layer {}, page {}",
                                 side == Side::kKeys ? "keys" : "values", layer, pages_[index]);
            },
            before, after);
        return;
      }
    }
  }
}

}  // namespace lockstep::runner
