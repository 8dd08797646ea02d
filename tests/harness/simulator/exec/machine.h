#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "harness/qualify/ptx/kernel_text.h"
#include "harness/simulator/exec/launch.h"

namespace lockstep::sim::test {

struct Result : LaunchOutcome {
  std::vector<uint32_t> words;
};

// Runs `body` as a kernel over a buffer that starts as `words`, and returns what became of it.
// `qualify::kernel_text` says what the body may use.
Result run_body(std::string_view body, std::vector<uint32_t> words, Launch launch,
                std::string_view declarations = "", MemoryKind kind = MemoryKind::kDevice);

// Zeroed words, one for each thread.
Result run_body(std::string_view body, uint32_t threads = 32, uint32_t blocks = 1,
                std::string_view declarations = "");

using qualify::Operands;

// Runs `code` on each case, 32 to a warp, as `qualify::lanes_body` does. Throws if the launch
// fails.
std::vector<uint64_t> evaluate(std::string_view code, const std::vector<Operands>& cases);

}  // namespace lockstep::sim::test
