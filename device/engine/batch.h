// Turns planned rows into the runtime's inputs. The runtime knows a request by its arrival.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "device/engine/request.h"
#include "device/runtime/runtime_config.h"
#include "device/runtime/step.h"

namespace lockstep::device {

// The rows' tokens must be known.
PromptInput prompt_input(std::span<const Work> plan);

// Knows what the device still holds from the previous decode, and so what the next must be told.
class DecodeBatch {
 public:
  explicit DecodeBatch(RuntimeConfig config) : config_(std::move(config)) {}

  // Whether the host must know all the request's tokens before it can be in a decode.
  [[nodiscard]] bool needs_tokens(const Request& request) const;
  [[nodiscard]] bool needs_history(const Request& request) const;

  [[nodiscard]] StepInput input(std::span<const Work> plan) const;
  // Has the signature that a decode of these lanes would have, and needs no token or page.
  [[nodiscard]] StepInput rehearsal(std::span<Request* const> lanes) const;

  void submitted(std::span<const Work> plan);
  // After a decode that failed, every request enters its lane anew.
  void lost() { ++previous_; }

 private:
  [[nodiscard]] bool survives(const Request& request) const {
    return request.last_decode.number == previous_;
  }
  [[nodiscard]] StepInput idle_input(int32_t longest) const;
  void enter(StepInput& input, const Request& request) const;

  RuntimeConfig config_;
  int64_t previous_ = 0;  // The number of the last decode.
};

}  // namespace lockstep::device
