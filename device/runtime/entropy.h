#pragma once

#include <cstdint>
#include <random>

#include "device/runtime/step.h"

namespace lockstep::device {

// Gives a request with no seed its random stream. It is asked at most once for each request.
class EntropySource {
 public:
  virtual ~EntropySource() = default;
  virtual uint64_t draw(RequestId request) = 0;
};

class SystemEntropy final : public EntropySource {
 public:
  uint64_t draw(RequestId /*request*/) override {
    return std::uniform_int_distribution<uint64_t>()(source_);
  }

 private:
  std::random_device source_;
};

}  // namespace lockstep::device
