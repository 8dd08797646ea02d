#include <fmt/core.h>

#include <cstdio>
#include <exception>
#include <map>

#include "harness/cli/backend.h"
#include "harness/cli/chosen_properties.h"
#include "harness/cli/commands.h"
#include "harness/cli/piped_input.h"
#include "harness/cli/serve.h"
#include "harness/report/wording.h"

namespace lockstep::cli {
namespace {

ExitCode run_command(const Options& options) {
  const std::map<std::string_view, ExitCode (*)(const Options&)> commands = {
      {"check", check},           {"replay", replay},       {"minimise", minimise},
      {"sim", simulate},          {"list", list},           {"merge", merge},
      {"memory", memory},         {"bench", benchmark},     {"engine", check_engine},
      {"witness", write_witness}, {"qualify", qualify_card}};
  return commands.at(options.command)(options);
}

ExitCode run_worker(const Options& options) {
  if (options.command == "qualify") return serve_qualifying(options);
  const properties::Campaign campaign(chosen_properties(options), options.seed);
  return serve_jobs(options, {.generate = [&](uint64_t index) { return campaign.trace(index); }});
}

ExitCode run(int argc, char** argv) {
  const std::variant<Options, ExitCode> parsed = parse_arguments(argc, argv);
  if (const auto* code = std::get_if<ExitCode>(&parsed)) return *code;
  const auto& options = std::get<Options>(parsed);
  // A worker lets an exception end it, which its parent reports as a crash.
  if (is_worker(options)) return run_worker(options);
  try {
    keep_piped_input(options);
    return run_command(options);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "lockstep: {}\n", report::printable(error.what()));
    return ExitCode::kBadInput;
  }
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) { return static_cast<int>(lockstep::cli::run(argc, argv)); }
