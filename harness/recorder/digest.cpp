#include "harness/recorder/digest.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace lockstep::recorder {

void Digest::add(std::span<const std::byte> bytes) {
  value_ = XXH64(bytes.data(), bytes.size(), value_);
}

void Digest::add(uint64_t number) { add(std::as_bytes(std::span(&number, 1))); }

void Digest::add(std::span<const float> numbers) {
  std::vector<uint32_t> bits(numbers.size());
  std::ranges::transform(numbers, bits.begin(), [](float number) {
    return std::isnan(number) ? 0x7fff'ffffU : std::bit_cast<uint32_t>(number);
  });
  add(std::as_bytes(std::span(bits)));
}

void Digest::add(model::ElementType type, std::span<const uint16_t> elements) {
  const uint16_t infinity = type == model::ElementType::kFp16 ? 0x7c00 : 0x7f80;
  std::vector<uint16_t> bits(elements.size());
  std::ranges::transform(elements, bits.begin(), [=](uint16_t element) -> uint16_t {
    return (element & 0x7fff) > infinity ? 0x7fff : element;
  });
  add(std::as_bytes(std::span(bits)));
}

void Digest::add(const model::Sample& sample) {
  add(static_cast<uint64_t>(sample.token));
  add(static_cast<uint64_t>(sample.status));
  add(std::span(&sample.logprob, 1));
  for (const model::TokenLogprob& entry : sample.top) {
    add(static_cast<uint64_t>(entry.token));
    add(std::span(&entry.logprob, 1));
  }
}

uint64_t sample_digest(const model::Sample& sample) {
  Digest digest;
  digest.add(sample);
  return digest.value();
}

}  // namespace lockstep::recorder
