#include "harness/qualify/probe.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

constexpr size_t kLongestShown = 60;

// A long fact is a list, and is shown by the first entry that differs.
std::string unequal(const std::string& name, const std::string& recorded,
                    const std::string& simulated) {
  if (std::max(recorded.size(), simulated.size()) <= kLongestShown) {
    return difference(name, recorded, simulated);
  }
  const std::vector<std::string_view> ours = split(simulated);
  const std::vector<std::string_view> theirs = split(recorded);
  const auto [their, our] = std::ranges::mismatch(theirs, ours);
  return difference(fmt::format("entry {} of {}", our - ours.begin(), name),
                    their == theirs.end() ? "missing" : their->substr(0, kLongestShown),
                    our == ours.end() ? "missing" : our->substr(0, kLongestShown));
}

}  // namespace

const std::string& fact(const Facts& facts, const std::string& name) {
  static const std::string none;
  const auto found = facts.find(name);
  return found == facts.end() ? none : found->second;
}

std::string difference(std::string_view what, std::string_view recorded,
                       std::string_view simulated) {
  return fmt::format("{} is {} in the recording, and {} on the simulator", what, recorded,
                     simulated);
}

bool have_same_inputs(const Observation& recorded, const Observation& simulated,
                      Comparison& result) {
  if (recorded.inputs == simulated.inputs) return true;
  result.unchecked.emplace_back("its inputs have changed since the recording");
  return false;
}

void compare_facts(const Facts& recorded, const Facts& simulated, Comparison& result) {
  for (const auto& [name, value] : simulated) {
    if (!recorded.contains(name)) {
      result.unchecked.push_back("the recording lacks " + name);
    } else if (recorded.at(name) != value) {
      result.differences.push_back(unequal(name, recorded.at(name), value));
    }
  }
  for (const auto& [name, value] : recorded) {
    if (!simulated.contains(name)) result.unchecked.push_back("the simulator gives no " + name);
  }
}

void compare_observations(const Observation& recorded, const Observation& simulated,
                          const Card& card, Comparison& result) {
  if (!have_same_inputs(recorded, simulated, result)) return;
  compare_facts(recorded.facts, simulated.facts, result);
  if (card.is_rehearsal) return compare_facts(recorded.kept, simulated.kept, result);
  for (const auto& [name, value] : simulated.kept) {
    if (fact(recorded.kept, name) != value) {
      ++result.remarks["values differ that the simulator does not claim to repeat"];
    }
  }
}

}  // namespace lockstep::qualify
