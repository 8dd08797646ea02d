// What is done with a case that failed: its trace is saved and made small, and the user is told.
#pragma once

#include <filesystem>
#include <string>

#include "harness/cli/judge.h"
#include "harness/cli/session.h"
#include "traces/trace.h"

namespace lockstep::cli {

struct Failure {
  traces::Trace trace;
  report::Report result;
};

// Where failing traces go. It is never emptied, since the trace being replayed may lie in it.
std::filesystem::path failures_folder(const Options& options);

// Writes the trace, named after its kind and content, and cites it.
void save(Failure& failure, const Options& options);

// Points the result's errors at a file, and ends their messages with the command that replays it.
void cite(report::Report& result, const std::filesystem::path& file, const Options& options,
          const std::string& flags = "");

// Swaps the errors of a saved failure for those of the smallest trace found that gives an error of
// the first one's kind, and saves that. Candidates run in a worker.
void shrink(Failure& failure, Seconds budget, const ReplyJudge& judge, Session& session,
            const Options& options);

// The first error in full, then the kinds of any others.
std::string describe(const report::Report& result);

}  // namespace lockstep::cli
