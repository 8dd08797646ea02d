#include "harness/variants/plugin.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace lockstep::variants {
namespace {

void require(bool holds, const std::string& fault) {
  if (!holds) throw std::invalid_argument(fault);
}

// Fields that the variant's release lacked are zero, and those that ours lacks are dropped.
template <typename Struct>
Struct widened(const Struct* given) {
  Struct copy{};
  std::memcpy(&copy, given, std::min(given->size, sizeof(copy)));
  return copy;
}

template <typename Kernel>
Kernel kernel_of(const Kernel* given) {
  const Kernel kernel = widened(given);
  require(kernel.query != nullptr && kernel.run != nullptr,
          "its kernel lacks `size`, `query` or `run`");
  return kernel;
}

Plugin describe(const std::filesystem::path& file) {
  void* library = dlopen(std::filesystem::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::invalid_argument(dlerror());
  const auto get =
      reinterpret_cast<decltype(&lockstep_get_variant)>(dlsym(library, "lockstep_get_variant"));
  require(get != nullptr, "it does not export lockstep_get_variant");
  const lockstep_variant* given = get();
  require(given != nullptr, "its lockstep_get_variant returned null");

  const lockstep_variant variant = widened(given);
  require(variant.version == LOCKSTEP_VARIANT_VERSION,
          fmt::format("it has interface version {}, but this lockstep has version {}",
                      variant.version, LOCKSTEP_VARIANT_VERSION));
  require((variant.attention == nullptr) != (variant.sampler == nullptr),
          "it must set exactly one of `attention` and `sampler`");
  require(variant.promises < 2 * LOCKSTEP_BITWISE, "it makes a promise that this lockstep lacks");
  require(variant.profile <= LOCKSTEP_PROFILE_MMA, "its profile is unknown");

  Plugin plugin{.promises = variant.promises,
                .profile = variant.profile == LOCKSTEP_PROFILE_MMA ? model::Profile::kMma
                                                                   : model::Profile::kFp32};
  if (variant.sampler != nullptr) {
    plugin.sampler = kernel_of(variant.sampler);
    require(plugin.sampler->rules < 2 * LOCKSTEP_JOINT_FILTERS, "one of its rules is unknown");
    return plugin;
  }
  const lockstep_attention& attention = plugin.attention.emplace(kernel_of(variant.attention));
  require(attention.layout <= LOCKSTEP_PACKED, "its layout is unknown");
  require(std::max({attention.score_type, attention.weight_type, attention.partial_type}) <=
              LOCKSTEP_BF16,
          "its score, weight and partial types must be fp32, fp16 or bf16");
  return plugin;
}

}  // namespace

Plugin load_plugin(const std::filesystem::path& file) {
  try {
    return describe(file);
  } catch (const std::exception& error) {
    throw std::invalid_argument(
        fmt::format("cannot load the variant {}: {}", file.string(), error.what()));
  }
}

}  // namespace lockstep::variants
