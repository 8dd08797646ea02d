#include "harness/simulator/checkers/profile/traffic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>

namespace lockstep::sim {
namespace {

constexpr uint64_t kSectorBytes = 32;
constexpr uint64_t kBanks = 32;
constexpr uint64_t kBankBytes = 4;

// A pass serves one word of each bank, to any number of lanes.
uint64_t passes_for(const AccessShape& shape, LaneMask lanes) {
  std::set<uint64_t> words;
  for (const uint32_t lane : LanesOf(lanes)) {
    for (uint64_t byte = 0; byte < shape.size_bytes; byte += kBankBytes) {
      words.insert((shape.offsets[lane] + byte) / kBankBytes);
    }
  }
  std::array<uint64_t, kBanks> words_in_bank = {};
  for (const uint64_t word : words) ++words_in_bank[word % kBanks];
  return std::ranges::max(words_in_bank);
}

// Wide accesses are served a half or a quarter of the warp at a time, which is also one matrix of
// an ldmatrix. Lanes conflict only within such a group.
uint64_t count_bank_conflicts(const AccessShape& shape) {
  const uint64_t group_lanes =
      std::min<uint64_t>(kWarpSize, kBanks * kBankBytes / shape.size_bytes);
  uint64_t conflicts = 0;
  for (uint64_t first = 0; first < kWarpSize; first += group_lanes) {
    const auto lanes = static_cast<LaneMask>(shape.active & bit_range(first, first + group_lanes));
    if (lanes != 0) conflicts += passes_for(shape, lanes) - 1;
  }
  return conflicts;
}

uint64_t count_repeats(const AccessShape& shape) {
  uint64_t most = 0;
  for (const uint32_t lane : LanesOf(shape.lanes_overlap ? shape.active : 0)) {
    uint64_t others = 0;
    for (const uint32_t other : LanesOf(shape.active & ~lane_bit(lane))) {
      others += shape.offsets[other] == shape.offsets[lane] ? 1 : 0;
    }
    most = std::max(most, others);
  }
  return most;
}

}  // namespace

void add_line(Traffic& traffic, ByteMask bytes) {
  traffic.used_bytes += std::popcount(bytes);
  for (uint64_t first = 0; first < kLineBytes; first += kSectorBytes) {
    if ((bytes & bit_range(first, first + kSectorBytes)) != 0) traffic.moved_bytes += kSectorBytes;
  }
  traffic.wasted_bytes = (traffic.moved_bytes - traffic.used_bytes) / kSectorBytes * kSectorBytes;
}

Traffic traffic_of(const AccessShape& shape) {
  Traffic traffic = {.bank_conflicts = count_bank_conflicts(shape),
                     .repeats = count_repeats(shape)};
  for (const AccessShape::Piece& piece : shape.pieces) add_line(traffic, piece.bytes);
  return traffic;
}

}  // namespace lockstep::sim
