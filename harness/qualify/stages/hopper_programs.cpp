// The corrected twins and constructs of the simulator's Hopper tests. Each checks its own results
// against the PTX manual, so on a card they test our reading of it.
#include <fmt/core.h>

#include "harness/qualify/child.h"
#include "harness/qualify/stages.h"

namespace lockstep::qualify {
namespace {

constexpr const char* kProgram = "hopper_twins";

Observation observe(const std::string& name, const Context& context) {
  const Ended ended = run_child({own_program(kProgram), name, "corrected"}, Seconds(15), context);
  if (!ended.code) give_up_on(kProgram, ended);
  fmt::print(stderr, "{}", ended.output);
  return {.facts = {{"its exit code", std::to_string(*ended.code)}},
          .failure = ended.code == 0 ? "" : "it failed its own check"};
}

}  // namespace

std::vector<Probe> hopper_program_probes(const Card& card) {
  if (card.architecture != 90) return {};
  std::vector<Probe> probes;
  for (const std::string& line : listed_by(own_program(kProgram))) {
    const std::string name = line.substr(0, line.find(' '));
    probes.push_back(
        {.name = name, .observe = std::bind_front(observe, name), .calls_cuda = false});
  }
  return probes.empty() ? std::vector{unbuilt(kProgram)} : sample_of(probes, card);
}

}  // namespace lockstep::qualify
