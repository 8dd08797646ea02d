// A page fault costs as much as simulating some hundred instructions. Memory that is sure to be
// filled therefore asks for 2 MiB pages, which the system may or may not give.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace lockstep::sim {

inline constexpr size_t kLargePageBytes = size_t{2} << 20;

// Clearing a large page takes about as long as faulting this much in by small ones.
inline constexpr size_t kLongLogBytes = size_t{256} << 10;

// For the whole large pages within these bytes.
void prefer_large_pages(std::span<std::byte> bytes);

void* allocate_log(size_t size_bytes);
void free_log(void* log, size_t size_bytes);

template <typename T>
struct LogAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name

  T* allocate(size_t count) { return static_cast<T*>(allocate_log(count * sizeof(T))); }
  void deallocate(T* log, size_t count) { free_log(log, count * sizeof(T)); }
  bool operator==(const LogAllocator&) const = default;
};

// A vector that may grow by an entry for each instruction.
template <typename T>
using Log = std::vector<T, LogAllocator<T>>;

template <typename T>
[[gnu::noinline]] void grow(Log<T>& log) {
  const size_t doubled = 2 * log.size() + 4;
  log.reserve(doubled * sizeof(T) < kLongLogBytes ? doubled
                                                  : std::max(doubled, kLargePageBytes / sizeof(T)));
}

// The compiler will not inline emplace_back for the sake of its growing, unless the caller is
// flattened.
template <typename T>
[[gnu::always_inline]] inline void append(Log<T>& log, T&& entry) {
  constexpr size_t kAheadBytes = 256;
  if (log.size() == log.capacity()) grow(log);
  if (log.size() == log.capacity()) __builtin_unreachable();
  const T& added = log.emplace_back(std::forward<T>(entry));
  __builtin_prefetch(std::bit_cast<const void*>(std::bit_cast<uintptr_t>(&added) + kAheadBytes));
}

}  // namespace lockstep::sim
