// Two ways to keep address arithmetic out of the loop over tiles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace lockstep::device::attention {

// Hides where a value came from. nvcc would otherwise save its register by working it out again in
// every tile, and shared memory limits these kernels long before registers do.
template <typename Word>
__device__ Word kept(Word value) {
  asm("" : "+r"(value));
  return value;
}

__device__ inline size_t kept_address(const void* global) {
  size_t address = __cvta_generic_to_global(global);
  asm("" : "+l"(address));
  return address;
}

// Calls `body.operator()<i>()` for each i below kCount. So i can be part of an instruction.
template <int kCount, typename Body>
__device__ void unrolled(const Body& body) {
  [&]<int... kIndices>(std::integer_sequence<int, kIndices...>) {
    (body.template operator()<kIndices>(), ...);
  }
  (std::make_integer_sequence<int, kCount>());
}

}  // namespace lockstep::device::attention
