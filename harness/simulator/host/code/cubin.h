// A cubin is an ELF file of machine code. The simulator never runs that, and reads the rest.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <string_view>

namespace lockstep::sim::host {

// What ptxas gave each thread of a kernel.
struct KernelResources {
  uint32_t registers = 0;
  uint32_t local_bytes = 0;
  std::optional<uint32_t> spilled_bytes;  // stored by its code; a cubin does not say
};

struct Cubin {
  int architecture = 0;
  std::map<std::string, KernelResources> functions;  // by mangled name
  // With -lineinfo or -G, ptxas keeps its input, less the source lines. Empty otherwise.
  std::string ptx;
};

bool is_cubin(std::string_view bytes);
// The extent of the cubin that starts at `header`.
std::string_view cubin_at(const void* header);
// Throws ptx::Error.
Cubin read_cubin(std::string bytes);

}  // namespace lockstep::sim::host
