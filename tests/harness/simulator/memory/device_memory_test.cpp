#include "harness/simulator/memory/device_memory.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace lockstep::sim {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

std::vector<uint32_t> words_of(Allocation& buffer, uint64_t offset, size_t count) {
  std::vector<uint32_t> words(count);
  std::memcpy(words.data(), buffer.bytes(buffer.address + offset, 4 * count), 4 * count);
  return words;
}

long peak_resident_kib() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST(DeviceMemory, BlamesAMissOnTheNearestBuffer) {
  DeviceMemory memory;
  memory.allocate(MemoryKind::kDevice, 64);
  Allocation* buffer = memory.allocate(MemoryKind::kDevice, 100);
  memory.allocate(MemoryKind::kDevice, 64);
  EXPECT_TRUE(buffer->contains(buffer->address + 96, 4));
  EXPECT_FALSE(buffer->contains(buffer->address + 97, 4));
  EXPECT_FALSE(buffer->contains(buffer->address - 1, 1));
  EXPECT_FALSE(buffer->contains(buffer->address + 1, UINT64_MAX));
  EXPECT_EQ(memory.find(buffer->address - 16 * kGiB), buffer);
  EXPECT_EQ(memory.find(buffer->address + 16 * kGiB), buffer);
  EXPECT_EQ(memory.find(0), nullptr);
  EXPECT_EQ(memory.find(UINT64_MAX), nullptr);
}

TEST(DeviceMemory, TheHostCannotDereferenceADeviceAddress) {
  DeviceMemory memory;
  const uint64_t address = memory.allocate(MemoryKind::kDevice, 64)->address;
  EXPECT_EXIT(*reinterpret_cast<volatile int*>(address) = 1, testing::KilledBySignal(SIGSEGV), "");
}

TEST(DeviceMemory, JunkHoldsNansAndFollowsTheSeedAlone) {
  DeviceMemory memory(7);
  const auto first = words_of(*memory.allocate(MemoryKind::kDevice, 16384), 0, 4096);
  const auto nans =
      std::ranges::count_if(first, [](uint32_t word) { return (word & 0x7fc07fc0) == 0x7fc07fc0; });
  EXPECT_NEAR(static_cast<double>(nans), 1024, 200);

  memory.reset(7);
  Allocation& again = *memory.allocate(MemoryKind::kDevice, 16384);
  words_of(again, 8192, 1);  // The order of touching changes nothing.
  EXPECT_EQ(words_of(again, 0, 4096), first);
  memory.reset(8);
  EXPECT_NE(words_of(*memory.allocate(MemoryKind::kDevice, 16384), 0, 4096), first);
}

TEST(DeviceMemory, AHugePoolCostsOnlyWhatIsTouched) {
  const long before = peak_resident_kib();
  DeviceMemory memory;
  Allocation& pool = *memory.allocate(MemoryKind::kDevice, 16 * kGiB);
  const uint32_t junk = words_of(pool, 0, 1)[0];
  pool.fill(pool.address + 4, 16 * kGiB - 8, 0x5a);
  EXPECT_EQ(words_of(pool, 0, 2), (std::vector<uint32_t>{junk, 0x5a5a5a5a}));
  EXPECT_EQ(words_of(pool, 9 * kGiB - 4, 2), (std::vector<uint32_t>{0x5a5a5a5a, 0x5a5a5a5a}));
  EXPECT_NE(words_of(pool, 16 * kGiB - 4, 1)[0], 0x5a5a5a5aU);
  EXPECT_LT(peak_resident_kib() - before, 32 * 1024);
}

TEST(DeviceMemory, ANearMissOfAHostBufferIsBlamedOnIt) {
  DeviceMemory memory;
  for (const MemoryKind kind : {MemoryKind::kPinned, MemoryKind::kManaged}) {
    for (const Allocation* buffer : {memory.allocate(kind, 4096), memory.allocate(kind, 4096)}) {
      for (const int offset : {-32768, -1, 4096, 4096 + 32767}) {
        EXPECT_EQ(memory.find(buffer->address + offset), buffer) << offset;
      }
    }
  }
}

TEST(DeviceMemory, FreedBuffersKeepTheirNamesAndAddresses) {
  DeviceMemory memory;
  for (const MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kPinned}) {
    Allocation& buffer = *memory.allocate(kind, 256);
    memory.free(buffer);
    for (int i = 0; i < 500; ++i) {
      Allocation& later = *memory.allocate(kind, 256);
      ASSERT_NE(later.address, buffer.address);
      memory.free(later);
    }
    EXPECT_EQ(memory.find(buffer.address), &buffer);
    EXPECT_TRUE(buffer.freed());
    EXPECT_FALSE(buffer.contains(buffer.address, 1));
  }
  EXPECT_TRUE(memory.live().empty());
}

TEST(DeviceMemory, RegisteredRangesMayTouchButNotOverlap) {
  DeviceMemory memory;
  std::array<std::byte, 96> bytes = {};
  const std::span<std::byte> all(bytes);
  Allocation* middle = memory.register_host(all.subspan(32, 32));
  EXPECT_EQ(memory.register_host(all.first(33)), nullptr);
  EXPECT_EQ(memory.register_host(all.last(33)), nullptr);
  EXPECT_NE(memory.register_host(all.first(32)), nullptr);
  EXPECT_EQ(middle->bytes(middle->address, 32), &bytes[32]);
}

}  // namespace
}  // namespace lockstep::sim
