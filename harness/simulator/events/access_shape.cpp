#include "harness/simulator/events/access_shape.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <functional>
#include <limits>
#include <string_view>

namespace lockstep::sim {
namespace {

void cut_into_pieces(AccessShape& shape) {
  std::array<AccessShape::Piece, kWarpSize> pieces;
  size_t count = 0;
  int64_t highest = std::numeric_limits<int64_t>::min();
  for (const uint32_t lane : LanesOf(shape.active)) {
    const int64_t line = static_cast<int64_t>(shape.offsets[lane]) >> std::countr_zero(kLineBytes);
    size_t after = line > highest ? 0 : count;
    while (after > 0 && pieces[after - 1].line != line) --after;
    if (after == 0) {
      pieces[count++] = {.line = line, .bytes = 0, .lanes = 0};
      after = count;
      highest = std::max(highest, line);
    }
    AccessShape::Piece& piece = pieces[after - 1];
    shape.lanes_overlap |= (piece.bytes & shape.bytes_of(lane)) != 0;
    piece.bytes |= shape.bytes_of(lane);
    piece.lanes |= lane_bit(lane);
  }
  shape.pieces.assign(pieces.begin(), pieces.begin() + count);
}

}  // namespace

AccessShape::AccessShape(const AccessForm& form, const LaneDistances& distances, uint64_t phase)
    : active(form.active),
      size_bytes(form.size_bytes),
      lane_bytes(bit_range(0, form.size_bytes) & form.used_bytes) {
  assert(active != 0 && std::has_single_bit(size_bytes) && size_bytes <= 32);
  int64_t lowest = std::numeric_limits<int64_t>::max();
  int64_t highest = std::numeric_limits<int64_t>::min();
  uint64_t all_bits = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    offsets[lane] = phase + distances[lane];
    lowest = std::min(lowest, static_cast<int64_t>(offsets[lane]));
    highest = std::max(highest, static_cast<int64_t>(offsets[lane]));
    all_bits |= offsets[lane];
  }
  aligned = (all_bits & (size_bytes - 1)) == 0;
  fingerprint = std::hash<std::string_view>()(
                    {reinterpret_cast<const char*>(offsets.data()), sizeof offsets}) *
                    (2 * size_bytes + 1) +
                (uint64_t{active} << 32 | lane_bytes);
  if (lane_bytes == 0) return;
  begin = lowest + std::countr_zero(lane_bytes);
  span_bytes =
      spread_of(lowest, highest) + std::bit_width(lane_bytes) - std::countr_zero(lane_bytes);
  if (aligned) cut_into_pieces(*this);
}

uint32_t AccessShape::lane_touching(LaneMask lanes, ByteMask bytes) const {
  for (const uint32_t lane : LanesOf(lanes)) {
    if ((bytes_of(lane) & bytes) != 0) return lane;
  }
  assert(false && "no lane touches these bytes");
  return first_lane(lanes);
}

void SharedShape::destroy(const AccessShape* shape) { delete shape; }

}  // namespace lockstep::sim
