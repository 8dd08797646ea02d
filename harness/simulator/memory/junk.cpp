#include "harness/simulator/memory/junk.h"

#include <algorithm>
#include <cstring>

namespace lockstep::sim {
namespace {

constexpr size_t kRunWords = Junk::kRunBytes / sizeof(uint32_t);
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

std::span<const std::byte> Junk::run(uint64_t place) const {
  return std::as_bytes(std::span(words_).subspan(scramble(place) % kStartCount, kRunWords));
}

void Junk::fill(std::span<std::byte> bytes, uint64_t place) const {
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kRunBytes);
    std::memcpy(bytes.data(), run(place++).data(), size);
    bytes = bytes.subspan(size);
  }
}

}  // namespace lockstep::sim
