#include "harness/simulator/events/kernel_info.h"

#include <cxxabi.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>

namespace lockstep::sim {

std::vector<SourceFrame> source_chain(const KernelInfo& kernel, SiteId site) {
  std::vector<SourceFrame> chain;
  uint32_t next = kernel.sites.at(site).location;
  // The bound on the length ends a chain that malformed PTX has bent into a loop.
  while (next < kernel.locations.size() && chain.size() < kernel.locations.size()) {
    const SourceLocation& location = kernel.locations[next];
    if (location.file < kernel.files.size()) {
      chain.push_back({kernel.files[location.file], location.line, location.column});
    } else {
      chain.push_back({"?", location.line, location.column});
    }
    next = location.inlined_at;
  }
  return chain;
}

std::string resolve_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(path, error);
  return error ? path : resolved.string();
}

std::string demangle(const std::string& name) {
  // Without the prefix, a kernel named "f" would be read as the type float.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return plain ? plain.get() : name;
}

}  // namespace lockstep::sim
