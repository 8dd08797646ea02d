#include <fmt/core.h>

#include <cstdio>
#include <exception>

#include "harness/cli/backend.h"
#include "harness/cli/options.h"
#include "harness/cli/serve.h"
#include "harness/report/wording.h"

namespace lockstep::cli {
namespace {

ExitCode run(int argc, char** argv) {
  const std::variant<Options, ExitCode> parsed = parse_arguments(argc, argv);
  if (const auto* code = std::get_if<ExitCode>(&parsed)) return *code;
  const auto& options = std::get<Options>(parsed);
  // A worker lets an exception end it, which its parent reports as a crash.
  if (is_worker(options)) return serve_jobs(options);
  try {
    return options.command(options);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "lockstep: {}\n", report::printable(error.what()));
    return ExitCode::kBadInput;
  }
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) { return static_cast<int>(lockstep::cli::run(argc, argv)); }
