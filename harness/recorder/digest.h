// Digests of what a device gave. Recorded traces hold them, so they may never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "model/config.h"
#include "model/sampling.h"

namespace lockstep::recorder {

// Each addition replaces the value with XXH64 of its bytes, seeded by the value so far. Every NaN
// counts as the one with all bits set but the sign.
class Digest {
 public:
  void add(uint64_t number);
  void add(std::span<const std::byte> bytes);
  void add(std::span<const float> numbers);
  void add(model::ElementType type, std::span<const uint16_t> elements);
  void add(const model::Sample& sample);

  [[nodiscard]] uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

uint64_t sample_digest(const model::Sample& sample);

// `attention` holds each layer's output.
template <typename Layers>
uint64_t tensor_digest(model::ElementType type, const Layers& attention,
                       std::span<const float> logits) {
  Digest digest;
  for (const auto& layer : attention) digest.add(type, layer);
  digest.add(logits);
  return digest.value();
}

}  // namespace lockstep::recorder
