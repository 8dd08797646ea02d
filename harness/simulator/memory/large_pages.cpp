#include "harness/simulator/memory/large_pages.h"

#include <sys/mman.h>

#include <array>
#include <memory>
#include <new>

namespace lockstep::sim {
namespace {

// The next launch would clear a new one.
std::array<void*, 8> spare_pages;
size_t spare_count = 0;

}  // namespace

void prefer_large_pages(std::span<std::byte> bytes) {
  void* first = bytes.data();
  size_t size_bytes = bytes.size();
  if (std::align(kLargePageBytes, kLargePageBytes, first, size_bytes) != nullptr) {
    madvise(first, size_bytes / kLargePageBytes * kLargePageBytes, MADV_HUGEPAGE);
  }
}

void* allocate_log(size_t size_bytes) {
  if (size_bytes < kLongLogBytes) return operator new(size_bytes);
  if (size_bytes <= kLargePageBytes && spare_count > 0) return spare_pages[--spare_count];
  size_bytes = (size_bytes + kLargePageBytes - 1) / kLargePageBytes * kLargePageBytes;
  void* log = operator new (size_bytes, std::align_val_t{kLargePageBytes});
  prefer_large_pages({static_cast<std::byte*>(log), size_bytes});
  return log;
}

void free_log(void* log, size_t size_bytes) {
  if (size_bytes < kLongLogBytes) {
    operator delete(log);
  } else if (size_bytes <= kLargePageBytes && spare_count < spare_pages.size()) {
    spare_pages[spare_count++] = log;
  } else {
    operator delete (log, std::align_val_t{kLargePageBytes});
  }
}

}  // namespace lockstep::sim
