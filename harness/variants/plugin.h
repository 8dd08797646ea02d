// A variant's shared library, loaded. It stays loaded until the process ends.
#pragma once

#include <lockstep/variant.h>

#include <cstdint>
#include <filesystem>
#include <optional>

#include "model/config.h"

namespace lockstep::variants {

struct Plugin {
  uint32_t promises = 0;
  model::Profile profile = model::Profile::kFp32;
  std::optional<lockstep_attention> attention;
  std::optional<lockstep_sampler> sampler;
};

// Throws std::invalid_argument, saying what is wrong with the file or with what it declares.
Plugin load_plugin(const std::filesystem::path& file);

}  // namespace lockstep::variants
