// Remembers the size that each block of malloc was asked for, so that a copy can be held to it.
//
// The table forgets a block when another lands in its slot, but never gives a wrong one. It is kept
// only for glibc's own malloc: with any other, a block may be freed by a call that we do not see.
#include <emmintrin.h>
#include <malloc.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "harness/simulator/control/exec_hook/host_hooks.h"
#include "harness/simulator/control/exec_hook/original.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void* __libc_malloc(size_t size);

namespace lockstep::sim::control {
namespace {

constinit Original<void*(size_t) noexcept> next_malloc("malloc");
constinit Original<void*(size_t, size_t) noexcept> next_calloc("calloc");
constinit Original<void*(void*, size_t) noexcept> next_realloc("realloc");
constinit Original<void*(size_t, size_t) noexcept> next_aligned_alloc("aligned_alloc");
constinit Original<int(void**, size_t, size_t) noexcept> next_posix_memalign("posix_memalign");
constinit Original<void(void*) noexcept> next_free("free");
constinit Original<size_t(void*) noexcept> next_usable_size("malloc_usable_size");

// A block of 16^n to 16^(n+1) bytes is filed under its address in units of 16^n. So no two share a
// key, and any of its bytes is at most 16 units past its key.
constexpr unsigned kLevelBits = 4;
constexpr unsigned kLevels = 10;
constexpr unsigned kSlotBits = 16;

// Processors with AVX load and store an aligned 16 bytes at once, so threads need no lock.
struct Slot {
  volatile __m128i bits;
};
std::array<Slot, size_t{1} << kSlotBits> slots;

Slot& slot_of(uint64_t unit, unsigned level) {
  // Neighbours stay neighbours, which is kind to the cache.
  const uint64_t scattered = ((unit >> 8) + level) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits);
  return slots[(scattered + unit % 256) % slots.size()];
}

HeapBlock block_in(const Slot& slot) { return std::bit_cast<HeapBlock>(__m128i{slot.bits}); }

// Any other allocator gets a tail call: LeakSanitizer knows the loader's blocks by their caller.
bool is_glibcs() { return next_malloc.get() == __libc_malloc; }

// Null if the block is not one to file.
[[gnu::always_inline]] inline Slot* slot_of(void* block) {
  if (block == nullptr || !is_glibcs()) return nullptr;
  const unsigned level = (std::bit_width(next_usable_size.get()(block) | 16) - 1) / kLevelBits;
  return &slot_of(reinterpret_cast<uint64_t>(block) >> level * kLevelBits, level);
}

[[gnu::always_inline]] inline void* remember(void* block, size_t size) {
  if (Slot* slot = slot_of(block)) {
    slot->bits = std::bit_cast<__m128i>(HeapBlock{static_cast<char*>(block), size});
  }
  return block;
}

[[gnu::always_inline]] inline void forget(void* block) {
  Slot* slot = slot_of(block);
  if (slot != nullptr && block_in(*slot).first == block) slot->bits = __m128i{};
}

// dlsym frees the message of an earlier failure, so `free` must be found before there can be one.
__attribute__((constructor)) void find_allocator() {
  next_free.get();
  next_usable_size.get();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
#pragma GCC visibility push(default)
extern "C" {

void* malloc(size_t size) noexcept {
  next_free.get();
  if (!is_glibcs()) return next_malloc.get()(size);
  return remember(next_malloc.get()(size), size);
}

void* calloc(size_t count, size_t size) noexcept {
  if (!is_glibcs()) return next_calloc.get()(count, size);
  return remember(next_calloc.get()(count, size), count * size);
}

void* realloc(void* block, size_t size) noexcept {
  if (!is_glibcs()) return next_realloc.get()(block, size);
  forget(block);
  return remember(next_realloc.get()(block, size), size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return remember(next_aligned_alloc.get()(alignment, size), size);
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  const int error = next_posix_memalign.get()(block, alignment, size);
  if (error == 0) remember(*block, size);
  return error;
}

void free(void* block) noexcept {
  if (block == nullptr) return;
  forget(block);
  next_free.get()(block);
}

// A program that asks may use all that it is told of.
size_t malloc_usable_size(void* block) noexcept {
  forget(block);
  return next_usable_size.get()(block);
}

void lockstep_find_heap_block(const void* byte, HeapBlock* block) {
  const auto address = reinterpret_cast<uint64_t>(byte);
  for (unsigned level = 1; level <= kLevels; ++level) {
    for (uint64_t back = 0; back <= 1U << kLevelBits; ++back) {
      *block = block_in(slot_of((address >> level * kLevelBits) - back, level));
      if (address - reinterpret_cast<uint64_t>(block->first) < block->size_bytes) return;
    }
  }
  *block = {};
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace lockstep::sim::control
