// Which cases `lockstep bench` runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "harness/bench/cases.h"

namespace lockstep::bench {

// Every scale has every group of cases. The simulator would take hours over a card's shapes.
enum class Scale : uint8_t { kCard, kSimulator, kSmall };

// The plain copy comes first, and what is most likely to fail or to take long comes last.
std::vector<Case> suite(Scale scale, const std::filesystem::path& variant_folder);

}  // namespace lockstep::bench
