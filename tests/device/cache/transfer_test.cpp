#include "device/cache/transfer.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "device/cache/page_store.h"
#include "device/kernels/cuda_error.h"
#include "tests/device/cache/simulated.h"

namespace lockstep::device {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Transfers = testing::Simulated;

std::vector<std::byte> pattern(size_t size_bytes, size_t seed) {
  std::vector<std::byte> period(251);
  for (size_t index = 0; index < period.size(); ++index) {
    period[index] = static_cast<std::byte>(index * 7 + seed);
  }
  std::vector<std::byte> bytes(size_bytes);
  for (size_t start = 0; start < size_bytes; start += period.size()) {
    std::copy_n(period.begin(), std::min(period.size(), size_bytes - start), &bytes[start]);
  }
  return bytes;
}

HostView rows_like(std::vector<std::byte>& bytes, const DeviceView& view) {
  return {{bytes.data(), view.rows, view.row_bytes, view.row_bytes}, false};
}

void write_pattern(const DeviceView& view, size_t seed, const Stream& stream) {
  std::vector<std::byte> bytes = pattern(view.size_bytes(), seed);
  upload_blocking(view, rows_like(bytes, view), stream);
}

bool holds_pattern(const DeviceView& view, size_t seed, const Stream& stream) {
  std::vector<std::byte> bytes(view.size_bytes());
  download_blocking(rows_like(bytes, view), view, stream);
  return std::memcmp(bytes.data(), pattern(bytes.size(), seed).data(), bytes.size()) == 0;
}

TEST(HostView, ASliceOfPinnedMemoryStaysPinnedButIsNotContiguous) {
  const HostPool pool({.layers = 3, .pages = 4, .page_size = 2, .token_bytes = 128});
  EXPECT_TRUE(pool.views().all.keys.contiguous());
  const HostView page = pool.views().page(2).keys;
  EXPECT_TRUE(page.pinned);
  EXPECT_FALSE(page.contiguous());
  EXPECT_EQ(page.row(1).data() - pool.views().all.keys.data, (4 + 2) * 2 * 128);
}

TEST(HostView, APackedCopyIsPageableUnlessPinnedIsAskedFor) {
  HostBuffer buffer(12, HostMemory::kPinned);
  std::ranges::copy(pattern(12, 0), buffer.bytes().begin());
  const HostView slice =
      buffer.view({.offset_bytes = 1, .rows = 3, .row_bytes = 2, .pitch_bytes = 4});
  const PackedCopy packed = packed_copy(slice);
  EXPECT_FALSE(packed.view.pinned);
  EXPECT_TRUE(packed.view.contiguous());
  EXPECT_EQ(packed.view.data[5], buffer.bytes()[10]);
  EXPECT_TRUE(packed_copy(slice, HostMemory::kPinned).view.pinned);
}

TEST(HostView, ASliceCannotOverlapOrLeaveItsBuffer) {
  HostBuffer buffer(10, HostMemory::kPageable);
  EXPECT_EQ(buffer.view({0, 3, 2, 4}).size_bytes(), 6);
  EXPECT_THROW((void)buffer.view({1, 3, 2, 4}), std::out_of_range);
  EXPECT_THROW((void)buffer.view({0, 3, 2, 1}), std::out_of_range);
  EXPECT_THROW((void)buffer.view({0, 3, 2, 4}).columns(1, 2), std::out_of_range);
}

TEST(HostView, AQueuedCopyRefusesPageableMemory) {
  const DeviceBuffer<std::byte> device(8);
  HostBuffer host(8, HostMemory::kPageable);
  const Stream stream;
  const Extent all{.row_bytes = 8};
  EXPECT_THAT([&] { upload(view_of(device, all), host.view(all), stream); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("pageable")));
  EXPECT_THROW(download(host.view(all), view_of(device, all), stream), std::invalid_argument);
}

TEST_F(Transfers, TheHostPoolMakesARoundTripWithOnePinnedCopyAPageForKeysAndOneForValues) {
  constexpr int32_t kPages = 16;
  const DevicePool pool(
      {.layers = 8, .pages = kPages, .page_size = 1024, .token_bytes = 8 * 64 * 2});
  const Stream compute;
  PageStore store(pool, kPages, compute);
  std::vector<PageMove> out;
  std::vector<PageMove> back;
  for (int32_t page = 0; page < kPages; ++page) {
    write_pattern(pool.views().page(page).keys, page, compute);
    write_pattern(pool.views().page(page).values, page + kPages, compute);
    out.push_back({.from = page, .to = (page + 5) % kPages, .token_count = 1024});
    back.push_back({.from = out.back().to, .to = kPages - 1 - page, .token_count = 1024});
  }

  const sim::control::Counters before = simulator().counters();
  store.offload(out);
  store.restore(back);
  store.follow_restores();
  const sim::control::Counters after = simulator().counters();
  EXPECT_EQ(after.downloads.pinned.calls - before.downloads.pinned.calls, 2 * kPages);
  EXPECT_EQ(after.uploads.pinned.calls - before.uploads.pinned.calls, 2 * kPages);
  EXPECT_EQ(after.uploads.pinned.bytes, pool.views().shape.total_bytes());
  EXPECT_EQ(after.downloads.pageable.calls, before.downloads.pageable.calls);
  EXPECT_EQ(after.uploads.pageable.calls, before.uploads.pageable.calls);
  EXPECT_EQ(after.synchronisations, before.synchronisations);

  for (int32_t page = 0; page < kPages; ++page) {
    const auto landed = pool.views().page(kPages - 1 - page);
    EXPECT_TRUE(holds_pattern(landed.keys, page, compute)) << page;
    EXPECT_TRUE(holds_pattern(landed.values, page + kPages, compute)) << page;
  }
}

TEST_F(Transfers, APageMovesALayerAtATimeWhenLayersAreFurtherApartThanAPitchMayBe) {
  constexpr int32_t kLast = 1 << 20;
  const DevicePool pool({.layers = 2, .pages = kLast + 1, .page_size = 16, .token_bytes = 128});
  const Stream compute;
  PageStore store(pool, 1, compute);
  write_pattern(pool.views().page(kLast).keys, 1, compute);
  write_pattern(pool.views().page(kLast).values, 2, compute);
  store.offload({{{.from = kLast, .to = 0, .token_count = 16}}});
  store.restore({{{.from = 0, .to = 1, .token_count = 16}}});
  store.follow_restores();
  EXPECT_EQ(simulator().counters().downloads.pinned.calls, 4);
  EXPECT_TRUE(holds_pattern(pool.views().page(1).keys, 1, compute));
  EXPECT_TRUE(holds_pattern(pool.views().page(1).values, 2, compute));
}

TEST_F(Transfers, AFailedPinningSaysSoAndLeavesNoErrorPending) {
  const DevicePool pool({.layers = 1, .pages = 2, .page_size = 1, .token_bytes = 128});
  const Stream compute;
  simulator().inject_fault({.nth_call = 2, .only = sim::control::CallClass::kPinning});
  EXPECT_THAT([&] { PageStore(pool, 3, compute); },
              ThrowsMessage<CudaError>(::testing::AllOf(HasSubstr("pin"), HasSubstr("384"))));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

}  // namespace
}  // namespace lockstep::device
