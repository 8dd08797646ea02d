// Exact counts of what kernels did on the simulator. They say nothing of time.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>

namespace lockstep {

// By the names that docs/reference/profile.md gives.
using Quantities = std::map<std::string, uint64_t>;

// 0 for one that is absent.
uint64_t quantity(const Quantities& quantities, const std::string& name);

bool stopped_short(const Quantities& launch);

struct KernelProfile {
  using Line = std::pair<std::string, uint32_t>;  // The file is empty for a line of PTX.

  uint64_t launches = 0;
  Quantities largest_launch;  // by warp instructions, but any that stopped short comes first
  std::map<Line, Quantities> lines;

  [[nodiscard]] Quantities totals() const;
  void add_launches(uint64_t count, const Quantities& largest);
};

// By demangled name.
using Profile = std::map<std::string, KernelProfile>;

void add_quantities(Quantities& total, const Quantities& more);
void add_profile(Profile& total, const Profile& more);

// Counts of 0 are left out of the lines.
void to_json(nlohmann::json& object, const KernelProfile& kernel);
void from_json(const nlohmann::json& object, KernelProfile& kernel);

}  // namespace lockstep
