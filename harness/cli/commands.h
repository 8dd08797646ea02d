// One function, in one file, for each subcommand. Each throws an exception for bad input.
#pragma once

#include "harness/cli/options.h"

namespace lockstep::cli {

ExitCode check(const Options& options);
ExitCode replay(const Options& options);
ExitCode minimise(const Options& options);
ExitCode simulate(const Options& options);
ExitCode check_engine(const Options& options);
ExitCode write_witness(const Options& options);
ExitCode list(const Options& options);
ExitCode merge(const Options& options);
ExitCode memory(const Options& options);
ExitCode benchmark(const Options& options);
ExitCode qualify_card(const Options& options);

// The life of a worker of `qualify`.
ExitCode serve_qualifying(const Options& options);

}  // namespace lockstep::cli
