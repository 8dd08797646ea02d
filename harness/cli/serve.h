#pragma once

#include "harness/cli/options.h"

namespace lockstep::cli {

// The life of a worker process: it runs the jobs that its parent sends, until there are no more.
ExitCode serve_jobs(const Options& options);

}  // namespace lockstep::cli
