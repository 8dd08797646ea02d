// The rows that a norm or a gate hands to a product.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/runtime/memory.h"
#include "model/config.h"

namespace lockstep::device {

// They have the element type under mma16, and are fp32 otherwise. The other pointer is null.
class Activations {
 public:
  Activations() = default;
  Activations(model::Profile profile, size_t count, Allocator& allocator)
      : narrow_(profile == model::Profile::kMma16),
        memory_(allocator, MemoryKind::kDevice, size_bytes(profile, count)) {}

  static size_t size_bytes(model::Profile profile, size_t count) {
    return count * (profile == model::Profile::kMma16 ? sizeof(uint16_t) : sizeof(float));
  }

  [[nodiscard]] void* data() const { return memory_.data(); }
  [[nodiscard]] float* wide() const { return narrow_ ? nullptr : static_cast<float*>(data()); }
  [[nodiscard]] uint16_t* elements() const {
    return narrow_ ? static_cast<uint16_t*>(data()) : nullptr;
  }

 private:
  bool narrow_ = false;
  Memory memory_;
};

}  // namespace lockstep::device
