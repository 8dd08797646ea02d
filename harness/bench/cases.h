// What can be measured: calls on seeded data, ready to be queued again and again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "device/runtime/stream.h"
#include "model/config.h"

namespace lockstep::bench {

class Workload {
 public:
  virtual ~Workload() = default;

  // Repetition 0 comes first, and may plan for the others, as a step's first layer does.
  virtual void enqueue(int32_t repetition) const = 0;
  [[nodiscard]] const device::Stream& stream() const { return stream_; }

 private:
  device::Stream stream_;
};

// A case cannot run here, through no fault of its kernel.
struct Skipped : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Case {
  std::string group;
  std::string shape;
  std::string kernel;
  uint64_t minimum_bytes = 0;  // What any kernel must move: each input and each output, once.
  int32_t dependent_loads = 0;
  // Consecutive repetitions read different replicas of the input, so that none finds it in L2.
  bool rotates = false;
  bool is_variant = false;
  std::function<std::unique_ptr<Workload>(int32_t replicas)> make;
};

// ---- Memory ----

Case copy_case(size_t size_bytes);
Case read_case(size_t size_bytes);
// A multiprocessor has `in_flight_bytes` of loads outstanding: a power of two from 4 to 128 KiB.
Case in_flight_case(size_t size_bytes, int32_t in_flight_bytes);
// One thread follows a chain that is scattered over `size_bytes`, a power of two.
Case latency_case(size_t size_bytes, int32_t loads);

// ---- Attention ----

// Heads of 128, fp16 queries, and a cache in shuffled pages of 16 tokens.
struct AttentionShape {
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  std::vector<int32_t> lengths;  // 0 is an idle row.
  model::CacheType cache = model::CacheType::kElement;
};

Case attention_case(const AttentionShape& shape, model::Profile profile);
// For each shape that the variant takes. One case that is skipped, if it cannot be loaded.
std::vector<Case> variant_cases(const std::filesystem::path& file,
                                const std::vector<AttentionShape>& shapes);

// ---- The other layers ----

struct ProductShape {
  int32_t rows = 0;
  int32_t inputs = 0;
  int32_t outputs = 0;
};

// Logits in a bell with a standard deviation of 3, at temperature 1.
struct SamplingShape {
  int32_t rows = 0;
  int32_t vocabulary = 0;
  int32_t top_k = 0;
  float top_p = 1;
};

// A forward pass in mma16, and then the sampler with top-k 50 and top-p 0.9.
struct StepShape {
  model::ModelConfig model;
  int32_t rows = 0;
  int32_t context = 0;  // A multiple of 16.
};

Case product_case(const ProductShape& shape, model::Profile profile);
Case norm_case(int32_t rows, int32_t width);
Case sampling_case(const SamplingShape& shape);
Case step_case(const StepShape& shape);

}  // namespace lockstep::bench
