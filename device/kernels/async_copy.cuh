// Copies from global to shared memory that do not pass through registers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lockstep::device {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Writes 16 bytes: the source's, or zeros without reading it.
__device__ inline void copy_async(uint32_t destination, const void* source, bool read) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination),
               "l"(__cvta_generic_to_global(source)), "r"(read ? 16 : 0)
               : "memory");
}

// Copies 16 bytes from a global address, to kOffset bytes past the destination.
template <int kOffset = 0>
__device__ void copy_async(uint32_t destination, size_t source) {
  asm volatile("cp.async.cg.shared.global [%0 + %2], [%1], 16;" ::"r"(destination), "l"(source),
               "n"(kOffset)
               : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// For all of this thread's groups but the newest kInFlight.
template <int kInFlight>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kInFlight) : "memory");
}

}  // namespace lockstep::device
