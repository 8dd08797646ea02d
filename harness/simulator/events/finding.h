// What the simulator reports, and the list that folds repeats into one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "harness/simulator/events/events.h"

namespace lockstep::sim {

enum class FindingKind : uint8_t {
  kOutOfBounds,
  kMisaligned,
  kUseAfterFree,
  kUninitialisedRead,
  kSharedRace,
  kGlobalRace,
  kBarrierDivergence,
  kDeadlock,
  kStreamRace,
  kPinnedOverwrite,
  kPageableCopy,
  kLeak,
  kCrash,
  kTimeout,
};

enum class Severity : uint8_t { kWarning, kError };

// The names that reports use: "out-of-bounds", "warning".
std::string_view name_of(FindingKind kind);
std::string_view name_of(Severity severity);

// One party to a finding: a thread at an instruction, or a host call.
struct Actor {
  std::string action;  // "4-byte store", "waits at barrier 0", "cudaMemcpyAsync on stream 2"
  std::optional<Dim3> block = {};
  std::optional<Dim3> thread = {};
  std::string opcode = {};
  uint32_t ptx_line = 0;
  std::vector<SourceFrame> source = {};  // innermost first
};

// `thread` is linear in the block: 32 * warp + lane.
Actor thread_actor(const LaunchEvent& launch, uint64_t block, uint32_t thread, SiteId site,
                   std::string action);

struct Finding {
  FindingKind kind = FindingKind::kCrash;
  Severity severity = Severity::kError;
  std::string message = {};        // one sentence
  std::string kernel = {};         // demangled; empty for the host
  std::string buffer = {};         // "allocation 3 (4096 bytes at 0x7f0000)"
  std::vector<Actor> actors = {};  // for a race: the later access, then the earlier
  uint64_t count = 1;              // how many were folded into this one
};

// Several lines for a person, ending in a newline.
std::string describe(const Finding& finding);

class Findings {
 public:
  // Past this many distinct findings, a new one is counted with the last of its kind and severity.
  static constexpr size_t kMaxDistinct = 1000;

  // When strict, warnings are recorded as errors.
  explicit Findings(bool strict = false) : strict_(strict) {}
  void set_strict(bool strict) { strict_ = strict; }

  // Findings fold when they share kind, severity, kernel and their actors' source lines. With no
  // instruction to go by, they must share the message. Returns the position in all().
  size_t add(Finding finding);

  // Counts one more of a finding that add() returned since the last take().
  void repeat(size_t position) { ++findings_[position].count; }

  [[nodiscard]] const std::vector<Finding>& all() const { return findings_; }
  [[nodiscard]] bool has_error() const;

  // Empties the list. Not to be called during a launch.
  std::vector<Finding> take();

 private:
  bool strict_;
  std::vector<Finding> findings_;
  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace lockstep::sim
