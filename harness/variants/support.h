// Which of the shapes that lockstep can generate a variant accepts.
#pragma once

#include <string>
#include <vector>

#include "harness/variants/plugin.h"
#include "properties/variant_calls.h"

namespace lockstep::variants {

struct Support {
  std::vector<properties::AttentionShape> attention;
  std::vector<properties::SamplerShape> sampler;
  std::string never;  // In words, the features that no accepted shape has.

  [[nodiscard]] bool empty() const { return attention.empty() && sampler.empty(); }
};

// Throws std::runtime_error if the variant's `query` fails or throws.
Support find_support(const Plugin& plugin);

}  // namespace lockstep::variants
