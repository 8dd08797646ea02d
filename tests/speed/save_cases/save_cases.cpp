// save_cases DIR: writes the cases of the default check. It builds in every release, so that an old
// one can supply cases that both sides of a comparison read.
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "properties/properties.h"
#include "traces/writer.h"

int main(int argc, char** argv) {
  namespace properties = lockstep::properties;
  if (argc != 2) {
    std::cerr << "usage: save_cases DIR\n";
    return 2;
  }
  std::vector<const properties::Property*> chosen;
  for (const properties::Property& property : properties::all()) chosen.push_back(&property);
  const properties::Campaign campaign(chosen, 0);
  for (uint64_t index = 0; index < campaign.default_cases(); ++index) {
    lockstep::traces::write_trace(
        std::filesystem::path(argv[1]) / (std::to_string(index) + ".jsonl"), campaign.trace(index));
  }
}
