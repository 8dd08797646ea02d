// An instruction's lanes nearly always lie as far from each other as they did the last time. One
// comparison then stands for 32 checks of bounds and alignment, and gives the access's shape.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "harness/simulator/events/access_shape.h"

namespace lockstep::sim {

enum class LaneLayout : uint8_t {
  kScattered,
  kSame,      // Every active lane has one address.
  kAdjacent,  // All 32 are active, and each follows the one before.
};

// Addresses of 32 bits wrap, as those of shared memory do.
template <typename Address>
LaneDistances distances_of(const Address* addresses, LaneMask active) {
  const Address first = addresses[first_lane(active)];
  LaneDistances distances;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const auto distance = static_cast<std::make_signed_t<Address>>(addresses[lane] - first);
    distances[lane] = distance & -static_cast<int64_t>(has_lane(active, lane));
  }
  return distances;
}

class LanePattern {
 public:
  void assign(const AccessForm& new_form, const LaneDistances& new_distances);

  [[nodiscard]] bool matches(const AccessForm& other, const uint64_t* addresses) const {
    return form == other && has_distances(addresses, distances.data());
  }
  [[nodiscard]] bool matches(const AccessForm& other, const uint32_t* addresses) const {
    return form == other && is_narrow_ && has_distances(addresses, narrow_distances_.data());
  }

  const SharedShape& shape_at(uint64_t first_address) {
    const uint64_t phase = first_address % kLineBytes;
    if (!shapes_[phase]) [[unlikely]] {
      add_shape(phase);
    }
    return shapes_[phase];
  }

  alignas(32) LaneDistances distances = {};
  AccessForm form;
  LaneLayout layout = LaneLayout::kScattered;
  bool aligned = false;       // if the first lane is
  int64_t lowest = 0;         // of the distances
  uint64_t extent_bytes = 0;  // from there to the end of the highest lane

 private:
  template <typename Address, typename Distance>
  [[gnu::always_inline]] bool has_distances(const Address* addresses,
                                            const Distance* expected) const {
    const Address first = addresses[first_lane(form.active)];
    Address differences = 0;
    if (form.active == kAllLanes) {
      for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
        differences |= (addresses[lane] - first) ^ static_cast<Address>(expected[lane]);
      }
      return differences == 0;
    }
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      differences |= ((addresses[lane] - first) ^ static_cast<Address>(expected[lane])) &
                     static_cast<Address>(is_active_[lane]);
    }
    return differences == 0;
  }
  void add_shape(uint64_t phase);

  bool is_narrow_ = false;
  uint64_t phases_ = 0;  // a bit for each shape
  alignas(32) std::array<int32_t, kWarpSize> narrow_distances_ = {};
  std::array<int32_t, kWarpSize> is_active_ = {};  // -1 or 0
  std::array<SharedShape, kLineBytes> shapes_;
};

// The patterns seen lately. A reference that it gives lasts until the next call.
class PatternCache {
 public:
  // It holds 2 to the power of `bits`.
  explicit PatternCache(uint32_t bits);

  // Accesses with one `origin` are likely to have one pattern.
  template <typename Address>
  [[gnu::always_inline]] LanePattern& pattern_of(size_t origin, const AccessForm& form,
                                                 const Address* addresses) {
    LanePattern*& guess = last_of_origin_[origin & origin_mask_];
    if (guess == nullptr || !guess->matches(form, addresses)) [[unlikely]] {
      guess = &look_up(form, addresses);
    }
    return *guess;
  }

 private:
  LanePattern& look_up(const AccessForm& form, const uint32_t* addresses);
  LanePattern& look_up(const AccessForm& form, const uint64_t* addresses);
  LanePattern& look_up(const AccessForm& form, const LaneDistances& distances);

  std::vector<LanePattern*> last_of_origin_;
  size_t origin_mask_;
  uint32_t bits_;
  std::vector<std::unique_ptr<LanePattern>> by_hash_;  // They are reused, and never freed.
};

}  // namespace lockstep::sim
