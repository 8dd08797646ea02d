// `lockstep bench`, whose figures lie beside the recording. The simulator has no times to compare.
#include <fmt/core.h>

#include <fstream>
#include <sstream>

#include "harness/qualify/child.h"
#include "harness/qualify/recording.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

namespace fs = std::filesystem;

Facts digests_in(const fs::path& folder) {
  const fs::path file = folder / kBenchFile;
  std::ostringstream text;
  if (!is_regular_file(file) || !(text << std::ifstream(file).rdbuf())) {
    throw Unobserved(fmt::format("{} is missing or empty", kBenchFile));
  }
  return {{"digest", to_hex(Words{digest_of_all(text.str())})}};
}

// What a run that was cut short has measured is kept too.
Observation observe(const Context& context) {
  Command command = {own_program("lockstep"), "bench", "--backend",
                     backend_name(),          "--out", context.scratch};
  if (context.card.is_scaled_down) command.emplace_back("--small");
  const Ended ended = run_child(command, context.deadline - Clock::now(), context);
  for (const char* name : {kBenchFile, kPlotFile}) {
    if (exists(context.scratch / name))
      fs::copy_file(context.scratch / name, context.folder / name);
  }
  if (ended.code != 0) give_up_on("lockstep bench", ended);
  return {.facts = digests_in(context.folder)};
}

void compare(const Observation& recorded, const Context& context, Comparison& result) {
  if (recorded.facts != digests_in(context.folder)) {
    result.unchecked.push_back(fmt::format("{} is not the one that was recorded", kBenchFile));
  }
}

}  // namespace

std::vector<Probe> speed_probes(const Card& /*card*/) {
  return {{.name = "bench", .observe = observe, .compare = compare, .calls_cuda = false}};
}

}  // namespace lockstep::qualify
