#include "harness/bench/inputs.h"

#include <numeric>
#include <random>

namespace lockstep::bench {
namespace {

// A prime, so that no two rows or pages line up.
constexpr size_t kPatternElements = 300'007;

// NOLINTNEXTLINE(bugprone-random-generator-seed): runs must be comparable.
std::mt19937 seeded() { return std::mt19937(1); }

std::vector<uint16_t> random_words(size_t count, uint16_t free_bits, uint16_t set_bits) {
  std::mt19937 random = seeded();
  std::vector<uint16_t> words(std::min(count, kPatternElements));
  for (uint16_t& word : words) word = (random() & free_bits) | set_bits;
  return words;
}

}  // namespace

std::vector<uint16_t> small_halves(size_t count) {
  std::vector<uint16_t> halves = random_words(count, 0x8FFF, 0x2000);
  halves.resize(count);
  for (size_t filled = kPatternElements; filled < count; filled *= 2) {
    std::copy_n(halves.data(), std::min(filled, count - filled), halves.data() + filled);
  }
  return halves;
}

DeviceBuffer<uint16_t> random_halves(size_t count) {
  return repeat(small_halves(std::min(count, kPatternElements)), count);
}

DeviceBuffer<uint16_t> random_cache(model::CacheType cache, size_t elements) {
  if (cache == model::CacheType::kElement) return random_halves(elements);
  return repeat(random_words(elements / 2, 0xBFBF, 0), elements / 2);
}

DeviceBuffer<float> random_floats(size_t count) {
  std::mt19937 random = seeded();
  std::normal_distribution<float> bell(0, 3);
  std::vector<float> pattern(std::min(count, kPatternElements));
  for (float& number : pattern) number = bell(random);
  return repeat(pattern, count);
}

std::vector<int32_t> shuffled_pages(size_t count) {
  std::vector<int32_t> pages(count);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, seeded());
  return pages;
}

const char* name_of(model::Profile profile) {
  if (profile == model::Profile::kFp32) return "fp32";
  return profile == model::Profile::kMma ? "mma" : "mma16";
}

}  // namespace lockstep::bench
