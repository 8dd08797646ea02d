#include <fmt/core.h>

#include <algorithm>

#include "harness/cli/commands.h"
#include "properties/properties.h"

namespace lockstep::cli {

ExitCode list(const Options& /*options*/) {
  size_t width = 0;
  for (const properties::Property& property : properties::all()) {
    width = std::max(width, property.name.size());
  }
  for (const properties::Property& property : properties::all()) {
    fmt::print("{:<{}}  {:>4} cases  {}\n", property.name, width, property.share,
               property.description);
  }
  return ExitCode::kHeld;
}

}  // namespace lockstep::cli
