#include <cstddef>
#include <cstdint>

#include "harness/simulator/ptx/parser.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace ptx = lockstep::sim::ptx;
  try {
    const ptx::Unit unit = ptx::parse_unit({reinterpret_cast<const char*>(data), size});
    for (const ptx::Function& function : unit.functions) {
      if (!function.body.empty()) ptx::parse_body(function);
    }
  } catch (const ptx::Error&) {
    return 0;  // the only way in which bad input may end
  }
  return 0;
}
