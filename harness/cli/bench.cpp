#include "harness/bench/bench.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <system_error>

#include "harness/cli/backend.h"
#include "harness/cli/cases.h"
#include "harness/cli/commands.h"

namespace lockstep::cli {

ExitCode benchmark(const Options& options) {
  if (!enter_backend(options)) return ExitCode::kUnchecked;
  const auto print = [](const std::string& lines) {
    fmt::print("{}\n", lines);
    std::fflush(stdout);
  };
  try {
    const bench::Figures figures = bench::run_benchmarks({.small = options.small,
                                                          .variant_folder = variant_folder(),
                                                          .out = options.out,
                                                          .print = print});
    const auto failed = [](const bench::Figure& figure) { return !figure.failure.empty(); };
    return std::ranges::any_of(figures.cases, failed) ? ExitCode::kFinding : ExitCode::kHeld;
  } catch (const std::system_error& error) {
    fmt::print(stderr, "lockstep: {}\n", error.what());
    return ExitCode::kBadInput;
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "lockstep: {}\n", error.what());
    return ExitCode::kFinding;
  }
}

}  // namespace lockstep::cli
