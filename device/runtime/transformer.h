// The forward pass of docs/reference/numerics.md on the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "device/kernels/device_info.h"
#include "device/runtime/device_model.h"
#include "device/runtime/memory.h"
#include "device/runtime/stream.h"
#include "model/config.h"
#include "model/weights.h"

namespace lockstep::device {

struct TransformerOptions {
  model::ModelConfig model;
  model::Profile profile = model::Profile::kFp32;
  // The first runs the layers. Each computes the logits of one shard of the vocabulary.
  std::vector<int> devices = {0};
  int32_t decode_rows = 1;
  int32_t prompt_rows = 64;
  int32_t max_length = 0;       // Tokens of one request.
  int32_t multiprocessors = 0;  // Plans launches as for this many; 0 is the device's own count.
};

// The current device, as launches are planned for it. Any count of multiprocessors gives a plan
// that runs, so one card can try the plans of others.
DeviceInfo planned_device(const TransformerOptions& options);

// Borrowed. Keys and values are each [layers, pages, page_size, kv_width].
struct CachePools {
  void* keys = nullptr;
  void* values = nullptr;
  int32_t pages = 0;
  int32_t page_size = 0;
};

// On one device.
struct TransformerBytes {
  size_t weights = 0;
  size_t activations = 0;
  size_t workspace = 0;  // Attention's, and the position tables.
};

class Transformer final : public DeviceModel {
 public:
  // Returns once the weights have been uploaded. The stream is on the first device, and must
  // outlive the model.
  Transformer(const TransformerOptions& options, const model::Weights& weights,
              const CachePools& cache, const Stream& stream,
              Allocator& allocator = cuda_allocator());
  ~Transformer() override;

  // Exactly what the constructor allocates on each of the devices. Nothing is allocated later.
  static std::vector<TransformerBytes> planned_bytes(const TransformerOptions& options,
                                                     const DeviceInfo& first_device);
  static ModelShape shape_of(const TransformerOptions& options);

  [[nodiscard]] ModelShape shape() const override;
  void prefill(const ModelRows& rows, uint16_t* attention) override;
  void decode(const ModelRows& rows, uint16_t* attention, float* logits) override;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace lockstep::device
