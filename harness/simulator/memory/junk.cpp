#include "harness/simulator/memory/junk.h"

#include <algorithm>
#include <cstring>

namespace lockstep::sim {
namespace {

constexpr size_t kRunWords = 1024;
constexpr size_t kStartCount = 4096;
constexpr uint32_t kNanInBothHalves = 0x7fc07fc0;

}  // namespace

Junk::Junk(uint64_t seed) : words_(kStartCount + kRunWords) {
  uint64_t counter = scramble(seed);
  for (uint32_t& word : words_) {
    const uint64_t draw = scramble(counter++);
    word = static_cast<uint32_t>(draw) | (draw >> 62 == 0 ? kNanInBothHalves : 0);
  }
}

void Junk::fill(std::span<std::byte> bytes, uint64_t place) const {
  while (!bytes.empty()) {
    place = scramble(place);
    const size_t size = std::min(bytes.size(), kRunWords * sizeof(uint32_t));
    std::memcpy(bytes.data(), &words_[place % kStartCount], size);
    bytes = bytes.subspan(size);
  }
}

}  // namespace lockstep::sim
