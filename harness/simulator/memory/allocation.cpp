#include "harness/simulator/memory/allocation.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "harness/simulator/memory/large_pages.h"
#include "harness/simulator/memory/twin_pages.h"

namespace lockstep::sim {
namespace {

// Up to this size the heap is cheaper, since it reuses pages that are already faulted in.
constexpr uint64_t kLargestOnHeap = 16 << 20;

// Large pages need to be aligned to their size.
std::align_val_t alignment_for(uint64_t size) {
  return std::align_val_t{size >= kLargePageBytes ? kLargePageBytes : 512};
}

std::byte* reserve(uint64_t size) {
  if (size <= kLargestOnHeap) {
    return static_cast<std::byte*>(operator new(size, alignment_for(size), std::nothrow));
  }
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<std::byte*>(pages);
}

void unreserve(std::byte* data, uint64_t size) {
  if (size <= kLargestOnHeap) {
    operator delete(data, alignment_for(size));
  } else {
    munmap(data, size);
  }
}

const char* noun(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::kDevice:
      return "device buffer";
    case MemoryKind::kVariable:
      return "device variable";
    case MemoryKind::kConstant:
      return "constant variable";
    case MemoryKind::kHeap:
      return "heap block";
    case MemoryKind::kPinned:
      return "pinned buffer";
    case MemoryKind::kRegistered:
      return "registered host buffer";
    case MemoryKind::kManaged:
      return "managed buffer";
  }
  return "buffer";
}

}  // namespace

bool Allocation::acquire(const Junk& junk) {
  // calloc, because it leaves the table of a huge pool unfaulted.
  chunks_ = static_cast<uint16_t*>(std::calloc(chunk_count(), sizeof(uint16_t)));
  if (chunks_ == nullptr) return false;
  if (!is_host_visible(kind)) {
    data_ = reserve(size_bytes);
  } else if (const TwinPages pages = take_twin_pages(size_bytes + 2 * guard_bytes());
             pages.ours != nullptr) {
    data_ = pages.ours + guard_bytes();
    address = reinterpret_cast<uint64_t>(pages.programs + guard_bytes());
  }
  if (data_ == nullptr) {
    std::free(std::exchange(chunks_, nullptr));
    return false;
  }
  absent_chunks_ = chunk_count();
  live_bytes_ = size_bytes;
  junk_ = &junk;
  return true;
}

void Allocation::borrow(std::byte* host_bytes) {
  data_ = host_bytes;
  live_bytes_ = size_bytes;
}

void Allocation::release() {
  if (chunks_ != nullptr && is_host_visible(kind)) {
    give_back_twin_pages(
        {reinterpret_cast<std::byte*>(address - guard_bytes()), data_ - guard_bytes()},
        size_bytes + 2 * guard_bytes());
  } else if (chunks_ != nullptr) {
    unreserve(data_, size_bytes);
  }
  std::free(chunks_);
  chunks_ = nullptr;
  data_ = nullptr;
  live_bytes_ = 0;
  absent_chunks_ = 0;
  shadow.reset();
}

void Allocation::make_resident(uint64_t offset, uint64_t size) {
  assert(chunks_ != nullptr && offset <= size_bytes && size <= size_bytes - offset);
  if (!is_host_visible(kind)) prefer_large_pages({data_ + offset, size});

  for (uint64_t chunk = offset / kChunkBytes; chunk * kChunkBytes < offset + size; ++chunk) {
    if (chunks_[chunk] == kResident) continue;
    const uint64_t start = chunk * kChunkBytes;
    const std::span<std::byte> contents(data_ + start, std::min(kChunkBytes, size_bytes - start));
    if (chunks_[chunk] == kJunk) {
      junk_->fill(contents, scramble(serial) + chunk);
    } else {
      std::memset(contents.data(), chunks_[chunk] - kFilled, contents.size());
    }
    chunks_[chunk] = kResident;
    assert(absent_chunks_ > 0);
    --absent_chunks_;
  }
}

void Allocation::fill(uint64_t first, uint64_t size, uint8_t value) {
  assert(size == 0 || contains(first, size));
  const uint64_t end = first - address + size;
  for (uint64_t offset = first - address; offset < end;) {
    const uint64_t part = std::min(end - offset, kChunkBytes - offset % kChunkBytes);
    if (part == kChunkBytes && !resident() && chunks_[offset / kChunkBytes] != kResident) {
      chunks_[offset / kChunkBytes] = kFilled + value;
    } else {
      std::memset(bytes(address + offset, part), value, part);
    }
    offset += part;
  }
}

std::string Allocation::name() const {
  if (!title.empty()) return fmt::format("{} ({} bytes)", title, size_bytes);
  if (serial == 0) return fmt::format("{} '{}' ({} bytes)", noun(kind), label, size_bytes);
  if (label.empty()) return fmt::format("{} #{} ({} bytes)", noun(kind), serial, size_bytes);
  return fmt::format("{} #{} '{}' ({} bytes)", noun(kind), serial, label, size_bytes);
}

Resource Allocation::resource() const {
  return {name(), made_by ? made_by() : HostCall{}, freed_by ? freed_by() : HostCall{}};
}

}  // namespace lockstep::sim
