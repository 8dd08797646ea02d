// Calls of the production kernels on seeded data, ready to be queued again and again.
#pragma once

#include <cstdint>
#include <memory>

#include "device/runtime/stream.h"
#include "model/config.h"

namespace lockstep::bench {

class Workload {
 public:
  virtual ~Workload() = default;

  // Consecutive repetitions read different replicas of the input, so that none finds it in L2.
  virtual void enqueue(const device::Stream& stream, int32_t repetition) const = 0;
};

// Heads of 128 and an fp16 cache in shuffled pages of 16 tokens. Every row has the same context.
struct AttentionShape {
  model::Profile profile = model::Profile::kMma;
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t batch = 0;
  int32_t context = 0;  // A multiple of 16.
};

// Logits in a bell with a standard deviation of 3, at temperature 1.
struct SamplingShape {
  int32_t vocabulary = 0;
  int32_t batch = 0;
  int32_t top_k = 0;
  float top_p = 1;
};

// What any kernel must move: each input and each output, once.
uint64_t minimum_bytes(const AttentionShape& shape);
uint64_t minimum_bytes(const SamplingShape& shape);

std::unique_ptr<Workload> make_workload(const AttentionShape& shape, int32_t replicas);
std::unique_ptr<Workload> make_workload(const SamplingShape& shape, int32_t replicas);

// Reads `size_bytes` and writes as many.
std::unique_ptr<Workload> make_copy(size_t size_bytes);

}  // namespace lockstep::bench
