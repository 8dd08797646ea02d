#include <cstddef>
#include <cstdint>

#include "harness/simulator/ptx/fat_binary.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace ptx = lockstep::sim::ptx;
  try {
    ptx::extract_image({reinterpret_cast<const std::byte*>(data), size}, 90);
  } catch (const ptx::Error&) {
    return 0;  // the only way in which bad input may end
  }
  return 0;
}
