// The bytes that one instruction of a warp touches, line by line. It holds no address, so all the
// accesses that differ by whole lines share one, and what depends on it alone is worked out once.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "harness/simulator/events/lane_masks.h"

namespace lockstep::sim {

// Shadow state is kept for aligned lines of this size, as a mask with one bit for each byte.
inline constexpr uint64_t kLineBytes = 64;
using ByteMask = uint64_t;

// The start of the line that an access's first lane touches. Its shape is relative to that.
constexpr uint64_t anchor_of(uint64_t first_address) { return first_address & ~(kLineBytes - 1); }

// All of an access but its addresses.
struct AccessForm {
  LaneMask active = 0;
  uint32_t size_bytes = 0;
  uint32_t used_bytes = kAllBytes;

  bool operator==(const AccessForm&) const = default;
};

// Each lane's address less the first active lane's, and 0 for a lane that is not active.
using LaneDistances = std::array<int64_t, kWarpSize>;

// Capped, so that wild addresses cannot wrap it round to a small number.
constexpr uint64_t spread_of(int64_t lowest, int64_t highest) {
  return std::min(static_cast<uint64_t>(highest) - static_cast<uint64_t>(lowest),
                  uint64_t{1} << 62);
}

struct AccessShape {
  // The part of the access that falls in one line.
  struct Piece {
    int64_t line;
    ByteMask bytes;
    LaneMask lanes;
  };

  // `phase` is the first lane's place in its line.
  AccessShape(const AccessForm& form, const LaneDistances& distances, uint64_t phase);

  // What an active lane touches in its line.
  [[nodiscard]] ByteMask bytes_of(uint32_t lane) const {
    return lane_bytes << (offsets[lane] % kLineBytes);
  }

  // The first of `lanes` that touches any of `bytes`, which one must.
  [[nodiscard]] uint32_t lane_touching(LaneMask lanes, ByteMask bytes) const;

  mutable uint32_t holders = 0;  // SharedShapes
  bool aligned = true;
  bool lanes_overlap = false;
  int64_t begin = 0;          // of the lowest byte used
  uint64_t span_bytes = 0;    // from there to the end of the highest
  std::vector<Piece> pieces;  // one for each line; empty unless aligned
  LaneMask active;
  uint32_t size_bytes;
  ByteMask lane_bytes;                           // of a lane at the start of a line
  uint64_t fingerprint = 0;                      // equal for equal shapes, in any run
  std::array<uint64_t, kWarpSize> offsets = {};  // they wrap for lanes below the anchor
};

// Histories hold millions of these, so it is half a shared_ptr's size, and has no atomic count.
class SharedShape {
 public:
  SharedShape() = default;
  SharedShape(const AccessForm& form, const LaneDistances& distances, uint64_t phase)
      : shape_(new AccessShape(form, distances, phase)) {
    shape_->holders = 1;
  }
  SharedShape(const SharedShape& other) : shape_(other.shape_) {
    if (shape_ != nullptr) ++shape_->holders;
  }
  SharedShape(SharedShape&& other) noexcept : shape_(std::exchange(other.shape_, nullptr)) {}
  SharedShape& operator=(SharedShape other) noexcept {
    std::swap(shape_, other.shape_);
    return *this;
  }
  ~SharedShape() {
    if (shape_ != nullptr && --shape_->holders == 0) destroy(shape_);
  }

  explicit operator bool() const { return shape_ != nullptr; }
  const AccessShape& operator*() const { return *shape_; }
  const AccessShape* operator->() const { return shape_; }

 private:
  static void destroy(const AccessShape* shape);

  const AccessShape* shape_ = nullptr;
};

}  // namespace lockstep::sim
