// The product that gives the logits, with the vocabulary split over the devices. Each logit is one
// device's own sum, so the split cannot change a bit.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "device/runtime/activations.h"
#include "device/runtime/device_weights.h"
#include "device/runtime/transformer.h"

namespace lockstep::device {

class ShardedHead {
 public:
  // A tied head uses the embedding on the first device, and a copy of its shard on each other one.
  ShardedHead(const TransformerOptions& options, const model::Weights& weights,
              const PackedMatrix& embedding, const Stream& stream, Allocator& allocator);
  ~ShardedHead();

  // For each device.
  static std::vector<TransformerBytes> planned_bytes(const TransformerOptions& options);

  // From [rows, width] to [rows, vocabulary], both on the first device and in its stream's order.
  // The logits of a row that is not in the list mean nothing.
  void launch(const Activations& input, int32_t rows, const int32_t* live_list, float* logits);

 private:
  struct Remote;

  void launch_remote(Remote& remote, const Activations& input, int32_t rows,
                     const int32_t* live_list, float* logits);
  void drain_remotes() noexcept;

  const Stream& stream_;
  DeviceInfo device_;
  model::Profile profile_;
  int32_t vocabulary_;
  int32_t local_tokens_;
  DeviceMatrix local_;
  Event input_ready_;
  std::vector<std::unique_ptr<Remote>> remotes_;
};

}  // namespace lockstep::device
