#include "harness/simulator/exec/instructions/matrix_descriptor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "harness/simulator/exec/machine/access.h"
#include "harness/simulator/exec/machine/async_operations.h"
#include "harness/simulator/exec/tensor_map.h"

namespace lockstep::sim::exec {
namespace {

constexpr uint32_t kGroupRows = 2 * kTileSize;

class Descriptor {
 public:
  explicit Descriptor(const SharedFactor& factor)
      : start_(field(factor.descriptor)),
        leading_(field(factor.descriptor >> 16)),
        stride_(field(factor.descriptor >> 32)),
        first_row_(factor.descriptor >> 49 & 7),
        span_(std::array{16U, 128U, 64U, 32U}[factor.descriptor >> 62]),
        is_transposed_(factor.is_transposed) {}

  // Of the eight rows of 16 bytes that make one half of a group.
  void locate_tile(uint32_t group, uint32_t half, uint64_t* rows) const {
    const uint32_t first = start_ + offset_of(group, half);
    for (uint32_t row = 0; row < kTileSize; ++row)
      rows[row] = swizzled(first + row * span_, span_, first_row_);
  }

 private:
  static uint32_t field(uint64_t bits) { return (bits & 0x3fff) << 4; }

  [[nodiscard]] uint32_t offset_of(uint32_t group, uint32_t half) const {
    if (span_ == kTileRowBytes) return group * stride_ + half * leading_;
    if (!is_transposed_) return group * stride_ + half * kTileRowBytes;
    const uint32_t abreast = span_ / kTileRowBytes;
    return group % abreast * kTileRowBytes + group / abreast * leading_ + half * stride_;
  }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t first_row_;
  uint32_t span_;
  bool is_transposed_;
};

void add_marks(const AccessMarks& loaded, bool is_transposed, std::span<FactorGroup> groups) {
  for (const uint32_t lane : LanesOf(loaded.lanes())) {
    for (uint32_t byte = 0; byte < kTileRowBytes; ++byte) {
      groups[lane / kGroupRows].marks[is_transposed ? byte / 2 : lane % kTileSize].add(
          LaneMark::of_byte(loaded.at(lane, byte), 0));
    }
  }
}

}  // namespace

bool read_factor(Context& context, const Instruction& instruction, const SharedFactor& factor,
                 std::span<FactorGroup> groups) {
  const Descriptor descriptor(factor);
  const MemoryRequest request = {
      .space = AddressSpace::kShared,
      .size_bytes = kTileRowBytes,
      .operation = committed_groups(*context.warp, Completion::kProductGroup)[0],
      .agent = product_agent(*context.warp),
      .owner = context.block};
  bool has_marks = false;
  for (uint32_t first = 0; first < groups.size(); first += kWarpSize / kGroupRows) {
    const auto tiles = static_cast<uint32_t>(std::min<size_t>(4, 2 * (groups.size() - first)));
    Row<uint64_t> addresses;
    for (uint32_t tile = 0; tile < tiles; ++tile)
      descriptor.locate_tile(factor.first_group + first + tile / 2, tile % 2,
                             &addresses[tile * kTileSize]);
    Places places;
    locate_for_agent(context, instruction, request, kAllLanes >> (kWarpSize - tiles * kTileSize),
                     addresses, places);
    for (uint32_t index = 0; index < tiles; ++index) {
      Tile& tile = groups[first + index / 2].tiles[index % 2];
      for (size_t row = 0; row < kTileSize; ++row)
        std::memcpy(&tile[row * kTileSize], places[index * kTileSize + row], kTileRowBytes);
      if (factor.is_transposed) tile = transposed(tile);
    }
    if (context.marks.loaded.lanes() == 0) continue;
    if (!std::exchange(has_marks, true)) {
      for (FactorGroup& group : groups) group.marks = {};
    }
    add_marks(context.marks.loaded, factor.is_transposed, groups.subspan(first));
  }
  return has_marks;
}

}  // namespace lockstep::sim::exec
