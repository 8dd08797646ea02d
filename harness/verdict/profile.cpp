#include "harness/verdict/profile.h"

#include <nlohmann/json.hpp>
#include <tuple>

namespace lockstep {

uint64_t quantity(const Quantities& quantities, const std::string& name) {
  const auto found = quantities.find(name);
  return found != quantities.end() ? found->second : 0;
}

bool stopped_short(const Quantities& launch) {
  return quantity(launch, "finished_blocks") < quantity(launch, "blocks");
}

void add_quantities(Quantities& total, const Quantities& more) {
  for (const auto& [name, count] : more) total[name] += count;
}

Quantities KernelProfile::totals() const {
  Quantities all;
  for (const auto& [line, quantities] : lines) add_quantities(all, quantities);
  return all;
}

void KernelProfile::add_launches(uint64_t count, const Quantities& largest) {
  launches += count;
  // Ties go by the rest, so that the order of the launches does not matter.
  const auto rank = [](const Quantities& launch) {
    return std::tuple(stopped_short(launch), quantity(launch, "warp_instructions"), launch);
  };
  if (rank(largest) > rank(largest_launch)) largest_launch = largest;
}

void add_profile(Profile& total, const Profile& more) {
  for (const auto& [name, kernel] : more) {
    KernelProfile& sum = total[name];
    sum.add_launches(kernel.launches, kernel.largest_launch);
    for (const auto& [line, quantities] : kernel.lines) add_quantities(sum.lines[line], quantities);
  }
}

void to_json(nlohmann::json& object, const KernelProfile& kernel) {
  object = {{"launches", kernel.launches},
            {"largest_launch", kernel.largest_launch},
            {"lines", nlohmann::json::array()}};
  for (auto [line, counts] : kernel.lines) {
    std::erase_if(counts, [](const auto& named) { return named.second == 0; });
    object["lines"].push_back({{"file", line.first}, {"line", line.second}, {"counts", counts}});
  }
}

void from_json(const nlohmann::json& object, KernelProfile& kernel) {
  object.at("launches").get_to(kernel.launches);
  object.at("largest_launch").get_to(kernel.largest_launch);
  for (const nlohmann::json& line : object.at("lines")) {
    line.at("counts").get_to(kernel.lines[{line.at("file"), line.at("line")}]);
  }
}

}  // namespace lockstep
