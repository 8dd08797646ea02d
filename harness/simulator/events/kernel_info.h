// What the checkers know of a kernel: its instructions, their source lines and its variables.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "harness/verdict/finding.h"

namespace lockstep::sim {

// An index into KernelInfo::sites.
using SiteId = uint32_t;

inline constexpr uint32_t kNoLocation = std::numeric_limits<uint32_t>::max();

// One `.loc` directive.
struct SourceLocation {
  uint32_t file = 0;  // an index into KernelInfo::files
  uint32_t line = 0;  // 0 where the compiler could name no single line
  uint32_t column = 0;
  uint32_t inlined_at = kNoLocation;  // an earlier entry of KernelInfo::locations
};

// What an instruction's result can come to, through any arithmetic and by being returned.
struct ValueUse {
  bool steers = false;         // It can decide what runs.
  bool steers_a_wait = false;  // into or out of a loop that polls. Such a branch has this too.
  bool tested_for_equality = false;
  bool is_stored = false;
  bool escapes = false;  // into a call or the thread's own memory, where it may come to anything

  [[nodiscard]] bool may_decide() const { return steers || tested_for_equality || escapes; }
  bool operator==(const ValueUse&) const = default;
};

// The variable that an instruction's address is computed from, where the code shows it.
struct Pointee {
  enum class Kind : uint8_t { kUnknown, kShared, kLocal, kParameter };

  Kind kind = Kind::kUnknown;
  uint32_t offset = 0;  // in shared memory, the function's frame or the kernel's parameters
  uint32_t size_bytes = 0;

  bool operator==(const Pointee&) const = default;
};

// One PTX instruction.
struct Site {
  std::string opcode;  // with its modifiers: "ld.global.nc.v4.u32"
  uint32_t ptx_line = 0;
  uint32_t location = kNoLocation;  // an index into KernelInfo::locations
  ValueUse use = {};
  Pointee pointee = {};
  bool only_selects = false;  // It is a branch around nothing but arithmetic, or its scratch.
  bool falls_through = false;
  std::vector<SiteId> targets = {};  // of a branch
};

// Variables lie at least this far from each other and from offset 0, so that an index that leaves
// one lands in no other. It is a multiple of the 128 bytes that the banks span.
inline constexpr uint32_t kSharedGapBytes = 1024;

struct SharedVariable {
  std::string name;
  uint32_t offset = 0;
  uint32_t size_bytes = 0;
  bool is_reserved = false;  // the driver's, for cooperative groups of more than a warp
};

struct KernelInfo {
  std::string name;  // mangled, as in the PTX
  bool is_triton = false;
  bool is_debug = false;    // built with -G
  bool has_agents = false;  // It has a wgmma, a bulk copy or the like.
  bool is_barrier_free = false;
  std::vector<std::string> files;
  std::vector<SourceLocation> locations;
  std::vector<Site> sites;                       // in program order, then the functions it calls
  std::vector<SharedVariable> shared_variables;  // the static ones, by rising offset
  uint32_t dynamic_shared_offset = 0;            // beyond them all

  // For each site, how often a warp has reached it, over all launches. The executor counts; it is
  // empty for a kernel that never ran.
  mutable std::vector<uint64_t> executions;
};

// The source lines of an instruction, innermost first. Empty without -lineinfo.
std::vector<SourceFrame> source_chain(const KernelInfo& kernel, SiteId site);

// Follows symbolic links, since one header may be included through several. The file need not
// exist.
std::string resolve_path(const std::string& path);

// "ns::kernel<4>(Params)" for a mangled name; any other name is returned as it is.
std::string demangle(const std::string& name);

}  // namespace lockstep::sim
