#include "harness/variants/support.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "harness/variants/attention_launch.h"
#include "harness/variants/trials.h"

namespace lockstep::variants {
namespace {

using properties::AttentionShape;
using properties::SamplerShape;

template <typename Kernel, typename Shape>
bool accepts(const Kernel& kernel, const Shape& shape) {
  bool accepted = true;
  call_variant("query", [&] {
    lockstep_needs needs{.size = sizeof(lockstep_needs)};
    const lockstep_status status = kernel.query(&shape, &needs);
    accepted = status != LOCKSTEP_UNSUPPORTED;
    return accepted ? status : LOCKSTEP_OK;
  });
  return accepted;
}

// Lists what some shape of `all` has, and no shape of `accepted`.
template <typename Shape>
class Gaps {
 public:
  Gaps(const std::vector<Shape>& all, const std::vector<Shape>& accepted)
      : all_(all), accepted_(accepted) {}

  void add(const char* name, const std::function<int32_t(const Shape&)>& value) {
    std::set<int32_t> missing;
    for (const Shape& shape : all_) missing.insert(value(shape));
    for (const Shape& shape : accepted_) missing.erase(value(shape));
    if (!missing.empty()) words_.push_back(fmt::format("{} {}", name, fmt::join(missing, ", ")));
  }

  void add_flag(const char* name, const std::function<bool(const Shape&)>& has) {
    if (std::ranges::none_of(accepted_, has)) words_.emplace_back(name);
  }

  [[nodiscard]] std::string words() const { return fmt::to_string(fmt::join(words_, "; ")); }

 private:
  const std::vector<Shape>& all_;
  const std::vector<Shape>& accepted_;
  std::vector<std::string> words_;
};

Support attention_support(const lockstep_attention& kernel) {
  const std::vector<AttentionShape> all = properties::attention_shapes();
  const runner::CaseRow row{.length = 40};
  Support support;
  for (const AttentionShape& shape : all) {
    Batch batch{shape.config, shape.page_size, /*pages=*/64, /*spare_width=*/0, {{&row}}};
    batch.config.window *= 16;
    batch.config.sinks *= 4;
    if (accepts(kernel, shape_of(batch))) support.attention.push_back(shape);
  }

  using model::CacheType;
  Gaps gaps(all, support.attention);
  gaps.add("head size", [](auto& s) { return s.config.head_size; });
  gaps.add("group size", [](auto& s) { return group_size(s.config); });
  gaps.add("KV heads", [](auto& s) { return s.config.kv_heads; });
  gaps.add("page size", [](auto& s) { return s.page_size; });
  gaps.add_flag("fp16", [](auto& s) { return s.config.element == model::ElementType::kFp16; });
  gaps.add_flag("bf16", [](auto& s) { return s.config.element == model::ElementType::kBf16; });
  gaps.add_flag("16-bit cache", [](auto& s) { return s.config.cache == CacheType::kElement; });
  gaps.add_flag("int8 cache", [](auto& s) { return s.config.cache == CacheType::kInt8; });
  gaps.add_flag("fp8 cache", [](auto& s) { return s.config.cache == CacheType::kFp8; });
  gaps.add_flag("windows", [](auto& s) { return s.config.window > 0; });
  gaps.add_flag("sinks", [](auto& s) { return s.config.sinks > 0; });
  gaps.add_flag("ALiBi",
                [](auto& s) { return s.config.position.scheme == model::PositionScheme::kAlibi; });
  support.never = gaps.words();
  return support;
}

Support sampler_support(const lockstep_sampler& kernel) {
  const std::vector<SamplerShape> all = properties::sampler_shapes();
  Support support;
  for (const SamplerShape& shape : all) {
    const model::SamplingParams params{.temperature = shape.greedy ? 0.0F : 1.0F,
                                       .top_k = shape.top_k ? 1 : 0,
                                       .top_p = shape.top_p ? 0.5F : 1.0F,
                                       .min_p = shape.min_p ? 0.5F : 0.0F};
    if (accepts(kernel, shape_of(traces::SamplingCall{shape.vocabulary, {{.sampling = params}}}))) {
      support.sampler.push_back(shape);
    }
  }

  Gaps gaps(all, support.sampler);
  gaps.add("vocabulary", &SamplerShape::vocabulary);
  gaps.add_flag("greedy rows", &SamplerShape::greedy);
  gaps.add_flag("top-k", &SamplerShape::top_k);
  gaps.add_flag("top-p", &SamplerShape::top_p);
  gaps.add_flag("min-p", &SamplerShape::min_p);
  support.never = gaps.words();
  return support;
}

}  // namespace

Support find_support(const Plugin& plugin) {
  return plugin.attention ? attention_support(*plugin.attention) : sampler_support(*plugin.sampler);
}

}  // namespace lockstep::variants
