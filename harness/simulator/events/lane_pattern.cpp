#include "harness/simulator/events/lane_pattern.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lockstep::sim {
namespace {

constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
constexpr size_t kOriginsPerPattern = 4;

constexpr std::array<uint32_t, kWarpSize> kLaneFactors = [] {
  std::array<uint32_t, kWarpSize> factors{};
  uint64_t power = 1;
  for (uint32_t& factor : factors) factor = static_cast<uint32_t>((power *= kOdd) >> 32) | 1;
  return factors;
}();

uint64_t hash_of(const AccessForm& form, const LaneDistances& distances) {
  // No lane's term waits for another's, so the loop is vectorised.
  uint64_t sum = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    sum += uint64_t{static_cast<uint32_t>(distances[lane])} * kLaneFactors[lane];
  }
  uint64_t hash = (uint64_t{form.active} << 32 | form.size_bytes) + form.used_bytes * kOdd;
  hash = (hash * kOdd + sum) * kOdd;
  return (hash ^ hash >> 32) * kOdd;
}

}  // namespace

void LanePattern::assign(const AccessForm& new_form, const LaneDistances& new_distances) {
  form = new_form;
  distances = new_distances;
  for (; phases_ != 0; phases_ &= phases_ - 1) shapes_[std::countr_zero(phases_)] = {};

  const int64_t size = form.size_bytes;
  int64_t highest = lowest = 0;
  int64_t all_bits = 0;
  int64_t gaps = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    lowest = std::min(lowest, distances[lane]);
    highest = std::max(highest, distances[lane]);
    all_bits |= distances[lane];
    gaps |= distances[lane] ^ lane * size;
    narrow_distances_[lane] = static_cast<int32_t>(distances[lane]);
    is_active_[lane] = has_lane(form.active, lane) ? -1 : 0;
  }
  aligned = (all_bits & (size - 1)) == 0;
  extent_bytes = spread_of(lowest, highest) + form.size_bytes;
  is_narrow_ = lowest >= INT32_MIN && highest <= INT32_MAX;
  layout = all_bits == 0 ? LaneLayout::kSame
           : gaps == 0   ? LaneLayout::kAdjacent
                         : LaneLayout::kScattered;
}

void LanePattern::add_shape(uint64_t phase) {
  shapes_[phase] = SharedShape(form, distances, phase);
  phases_ |= uint64_t{1} << phase;
}

PatternCache::PatternCache(uint32_t bits)
    : last_of_origin_(kOriginsPerPattern << bits),
      origin_mask_(last_of_origin_.size() - 1),
      bits_(bits),
      by_hash_(size_t{1} << bits) {}

LanePattern& PatternCache::look_up(const AccessForm& form, const uint32_t* addresses) {
  return look_up(form, distances_of(addresses, form.active));
}

LanePattern& PatternCache::look_up(const AccessForm& form, const uint64_t* addresses) {
  return look_up(form, distances_of(addresses, form.active));
}

LanePattern& PatternCache::look_up(const AccessForm& form, const LaneDistances& distances) {
  // Two places for each pattern, so that a pair that collides in a hot loop can both stay.
  const size_t index = hash_of(form, distances) >> (64 - bits_);
  for (const size_t place : {index, index ^ 1}) {
    LanePattern* held = by_hash_[place].get();
    if (held != nullptr && held->form == form && held->distances == distances) return *held;
  }
  if (by_hash_[index]) std::swap(by_hash_[index], by_hash_[index ^ 1]);
  if (!by_hash_[index]) by_hash_[index] = std::make_unique<LanePattern>();
  by_hash_[index]->assign(form, distances);
  return *by_hash_[index];
}

}  // namespace lockstep::sim
