#include "harness/bench/bench.h"

#include <fmt/core.h>

#include <cstdio>
#include <stdexcept>

#include "harness/cli/backend.h"
#include "harness/cli/commands.h"

namespace lockstep::cli {

ExitCode benchmark(const Options& options) {
  if (!enter_backend(options)) return ExitCode::kUnchecked;
  try {
    bench::run_benchmarks([](const std::string& line) {
      fmt::print("{}\n", line);
      std::fflush(stdout);
    });
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "lockstep: {}\n", error.what());
    return ExitCode::kFinding;
  }
  return ExitCode::kHeld;
}

}  // namespace lockstep::cli
