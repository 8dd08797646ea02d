#include "properties/properties.h"

#include <algorithm>

#include "properties/choices.h"
#include "properties/generators.h"

namespace lockstep::properties {
namespace {

template <traces::Trace (*kGenerator)(uint64_t), uint64_t kSalt>
traces::Trace seeded(uint64_t seed, uint64_t ordinal) {
  return generate(mix(mix(seed, kSalt), ordinal), [=] { return kGenerator(ordinal); });
}

constexpr Property kProperties[] = {
    {"scenario", "requests over slots: admit, step, remap, update, preempt, warm up, graphs", 120,
     seeded<serving_scenario, 1>},
    {"cache", "tiny pools: share, fork, evict, cancel, offload and restore", 120,
     seeded<cache_scenario, 2>},
    {"attention", "append and attention calls: any shape, page table, cache type and values", 480,
     seeded<attention_call, 3>},
    {"long-context", "attention over histories that split, up to 131,072 tokens", 40,
     seeded<long_attention_call, 4>},
    {"sampling", "sampler calls: ties, penalties, masks, logprobs and extreme draws", 320,
     seeded<sampling_call, 5>},
    {"vocabulary", "sampler calls on vocabularies of up to 262,144 tokens", 20,
     seeded<large_sampling_call, 6>},
    {"product", "matrix products, with their norms and gates: any tile, idle rows, overflow", 60,
     seeded<product_call, 8>},
    {"transfer", "pitched copies of pinned and pageable slices, across streams", 40,
     seeded<transfer_call, 7>},
};

constexpr uint64_t total_share() {
  uint64_t total = 0;
  for (const Property& property : kProperties) total += property.share;
  return total;
}
static_assert(total_share() == kDefaultCases);

}  // namespace

std::span<const Property> all() { return kProperties; }

const Property* find(std::string_view name) {
  const auto* found = std::ranges::find(kProperties, name, &Property::name);
  return found == std::end(kProperties) ? nullptr : found;
}

Campaign::Campaign(std::span<const Property* const> chosen, uint64_t seed) : seed_(seed) {
  for (const Property* property : chosen) {
    for (int ordinal = 0; ordinal < property->share; ++ordinal) {
      round_.push_back({property, static_cast<uint64_t>(ordinal)});
    }
  }
  // Spreads each property evenly over the round, so that any stretch of it is a fair sample.
  std::ranges::stable_sort(round_, [](const Turn& a, const Turn& b) {
    return a.ordinal * b.property->share < b.ordinal * a.property->share;
  });
}

const Property& Campaign::property(uint64_t index) const {
  return *round_[index % round_.size()].property;
}

traces::Trace Campaign::trace(uint64_t index) const {
  const Turn& turn = round_[index % round_.size()];
  return turn.property->generate(seed_,
                                 index / round_.size() * turn.property->share + turn.ordinal);
}

}  // namespace lockstep::properties
