// What a kernel's developer should look at first. Waste is counted in extra steps: a pass over the
// banks, 128 bytes of sectors, or 32 idle lanes. That puts it in order, and is no time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "harness/verdict/profile.h"

namespace lockstep::report {

struct Hint {
  std::string_view kind;  // "uncoalesced", "bank-conflict" or "idle-lanes"
  KernelProfile::Line line;
  uint64_t extra_steps = 0;
  std::string counts;  // in words

  [[nodiscard]] std::string place() const;
};

struct RankedKernel {
  const std::string* name;
  const KernelProfile* profile;
  Quantities totals;
  std::vector<Hint> hints;  // worst first

  // Phrases about all its launches, and then about the largest.
  [[nodiscard]] std::vector<std::string> facts() const;
};

// Worst first. They point into the profile.
std::vector<RankedKernel> ranked(const Profile& profile);

inline constexpr std::string_view kProfileCaveat =
    "counts of PTX on the simulator, and no measure of time";

// For a terminal: the worst kernels and lines alone.
std::string to_text(const Profile& profile);

}  // namespace lockstep::report
