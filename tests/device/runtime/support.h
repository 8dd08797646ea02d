// Matchers and printers that the runtime's tests share.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <stdexcept>
#include <string>

#include "model/sampling.h"

namespace lockstep::device {

template <typename Error = std::invalid_argument>
auto refuses(const std::string& cause) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(cause));
}

// Equal strings mean equal bits, except that a NaN equals any NaN.
inline std::string bits_of(const model::Sample& sample) {
  const auto bits = [](float value) {
    return std::isnan(value) ? "nan" : fmt::format("{:08x}", std::bit_cast<uint32_t>(value));
  };
  std::string text = fmt::format("token {}, status {}, logprob {}", sample.token,
                                 static_cast<int>(sample.status), bits(sample.logprob));
  for (const auto& [token, logprob] : sample.top)
    text += fmt::format(", {}:{}", token, bits(logprob));
  return text;
}

}  // namespace lockstep::device
