#include "harness/bench/workloads.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "device/kernels/attention.h"
#include "device/kernels/sampler.h"
#include "device/runtime/memory.h"

namespace lockstep::bench {
namespace {

using device::DeviceBuffer;
using device::Stream;

constexpr int32_t kHeadSize = 128;
constexpr int32_t kPageSize = 16;
constexpr uint32_t kSeed = 1;

// `count` elements that repeat `pattern`. Doubling it on the device makes gigabytes quickly.
template <typename T>
DeviceBuffer<T> repeat(const std::vector<T>& pattern, size_t count) {
  DeviceBuffer<T> buffer(count);
  const device::PinnedBuffer<T> staging(std::min(count, pattern.size()));
  std::copy_n(pattern.begin(), staging.size(), staging.data());
  const Stream stream;
  stream.upload(buffer.data(), staging.data(), staging.size_bytes());
  for (size_t filled = staging.size(); filled < count; filled *= 2) {
    stream.copy(buffer.data() + filled, buffer.data(),
                std::min(filled, count - filled) * sizeof(T));
  }
  stream.synchronize();
  return buffer;
}

template <typename T>
DeviceBuffer<T> upload(const std::vector<T>& values) {
  return repeat(values, values.size());
}

// Halves of either sign, from 1/8 to 2 in size. Zeros would draw less power, and flatter the clock.
DeviceBuffer<uint16_t> random_halves(size_t count) {
  std::mt19937 random(kSeed);  // NOLINT(bugprone-random-generator-seed): runs must be comparable.
  std::vector<uint16_t> pattern(100'003);
  for (uint16_t& half : pattern) half = (random() & 0x8FFF) | 0x3000;
  return repeat(pattern, count);
}

DeviceBuffer<int32_t> shuffled_pages(size_t count) {
  std::vector<int32_t> pages(count);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, std::mt19937(kSeed));  // NOLINT(bugprone-random-generator-seed)
  return upload(pages);
}

DeviceBuffer<float> random_logits(size_t count) {
  std::mt19937 random(kSeed);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<float> bell(0, 3);
  std::vector<float> pattern(300'007);
  for (float& logit : pattern) logit = bell(random);
  return repeat(pattern, count);
}

class AttentionWorkload final : public Workload {
 public:
  AttentionWorkload(const AttentionShape& shape, int32_t replicas)
      : shape_(shape),
        config_{
            .query_heads = shape.query_heads, .kv_heads = shape.kv_heads, .head_size = kHeadSize},
        replicas_(replicas),
        table_(shuffled_pages(table_entries() * replicas)),
        keys_(random_halves(table_.size() * kPageSize * model::kv_width(config_))),
        values_(random_halves(keys_.size())),
        positions_(upload(std::vector(shape.batch, shape.context - 1))),
        queries_(random_halves(positions_.size() * model::query_width(config_))),
        output_(queries_.size()),
        workspace_(attention_workspace_bytes(device_, config_, {shape.batch, shape.context})) {}

  void enqueue(const Stream& stream, int32_t repetition) const override {
    const int32_t* table = table_.data() + repetition % replicas_ * table_entries();
    launch_attention(device_,
                     {.config = config_,
                      .profile = shape_.profile,
                      .cache = device::paged_cache(config_, keys_.data(), values_.data(), kPageSize,
                                                   table, shape_.context / kPageSize),
                      .rows = {shape_.batch, positions_.data()},
                      .queries = queries_.data(),
                      .output = output_.data(),
                      .workspace = workspace_.data(),
                      .workspace_bytes = workspace_.size()},
                     stream.get());
  }

 private:
  [[nodiscard]] size_t table_entries() const {
    return static_cast<size_t>(shape_.batch) * (shape_.context / kPageSize);
  }

  device::DeviceInfo device_ = device::query_device();
  AttentionShape shape_;
  model::AttentionConfig config_;
  int32_t replicas_;
  DeviceBuffer<int32_t> table_;
  DeviceBuffer<uint16_t> keys_;
  DeviceBuffer<uint16_t> values_;
  DeviceBuffer<int32_t> positions_;
  DeviceBuffer<uint16_t> queries_;
  DeviceBuffer<uint16_t> output_;
  DeviceBuffer<std::byte> workspace_;
};

class SamplingWorkload final : public Workload {
 public:
  SamplingWorkload(const SamplingShape& shape, int32_t replicas)
      : shape_(shape),
        replicas_(replicas),
        logits_(random_logits(replica_size() * replicas)),
        inverse_temperature_(upload(std::vector(shape.batch, 1.0F))),
        top_k_(upload(std::vector(shape.batch, shape.top_k))),
        top_p_(upload(std::vector(shape.batch, shape.top_p))),
        min_p_(upload(std::vector(shape.batch, 0.0F))),
        draws_(upload(std::vector(shape.batch, uint64_t{1} << 63))),
        tokens_(shape.batch),
        statuses_(shape.batch),
        workspace_(device::sampler_workspace_bytes(shape.batch, shape.vocabulary)) {}

  void enqueue(const Stream& stream, int32_t repetition) const override {
    device::launch_sampler({.logits = logits_.data() + repetition % replicas_ * replica_size(),
                            .rows = shape_.batch,
                            .vocabulary = shape_.vocabulary,
                            .filters = {.inverse_temperature = inverse_temperature_.data(),
                                        .top_k = top_k_.data(),
                                        .top_p = top_p_.data(),
                                        .min_p = min_p_.data(),
                                        .draws = draws_.data()},
                            .tokens = tokens_.data(),
                            .statuses = statuses_.data(),
                            .workspace = workspace_.data()},
                           stream.get());
  }

 private:
  [[nodiscard]] size_t replica_size() const {
    return static_cast<size_t>(shape_.batch) * shape_.vocabulary;
  }

  SamplingShape shape_;
  int32_t replicas_;
  DeviceBuffer<float> logits_;
  DeviceBuffer<float> inverse_temperature_;
  DeviceBuffer<int32_t> top_k_;
  DeviceBuffer<float> top_p_;
  DeviceBuffer<float> min_p_;
  DeviceBuffer<uint64_t> draws_;
  DeviceBuffer<int32_t> tokens_;
  DeviceBuffer<model::RowStatus> statuses_;
  DeviceBuffer<std::byte> workspace_;
};

class CopyWorkload final : public Workload {
 public:
  explicit CopyWorkload(size_t size_bytes)
      : from_(random_halves(size_bytes / 2)), to_(from_.size()) {}

  void enqueue(const Stream& stream, int32_t /*repetition*/) const override {
    stream.copy(to_.data(), from_.data(), from_.size_bytes());
  }

 private:
  DeviceBuffer<uint16_t> from_;
  DeviceBuffer<uint16_t> to_;
};

}  // namespace

uint64_t minimum_bytes(const AttentionShape& shape) {
  const uint64_t heads = uint64_t{1} * shape.context * shape.kv_heads + shape.query_heads;
  return 2 * heads * shape.batch * kHeadSize * sizeof(uint16_t);
}

uint64_t minimum_bytes(const SamplingShape& shape) {
  return shape.batch * (shape.vocabulary * sizeof(float) + sizeof(int32_t));
}

std::unique_ptr<Workload> make_workload(const AttentionShape& shape, int32_t replicas) {
  return std::make_unique<AttentionWorkload>(shape, replicas);
}

std::unique_ptr<Workload> make_workload(const SamplingShape& shape, int32_t replicas) {
  return std::make_unique<SamplingWorkload>(shape, replicas);
}

std::unique_ptr<Workload> make_copy(size_t size_bytes) {
  return std::make_unique<CopyWorkload>(size_bytes);
}

}  // namespace lockstep::bench
