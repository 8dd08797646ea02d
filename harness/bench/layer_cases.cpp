#include <fmt/core.h>
#include <unistd.h>

#include "device/kernels/layers.h"
#include "device/kernels/product.h"
#include "device/kernels/sampler.h"
#include "device/runtime/transformer.h"
#include "harness/bench/cases.h"
#include "harness/bench/inputs.h"

namespace lockstep::bench {
namespace {

using model::Profile;

class ProductWorkload final : public Workload {
 public:
  ProductWorkload(const ProductShape& shape, Profile profile, int32_t replicas)
      : shape_(shape),
        profile_(profile),
        replicas_(replicas),
        weights_(random_halves(matrix_size() * replicas)),
        floats_(random_floats(profile == Profile::kMma16 ? 0 : input_size())),
        halves_(random_halves(profile == Profile::kMma16 ? input_size() : 0)),
        output_(static_cast<size_t>(shape.rows) * shape.outputs) {}

  void enqueue(int32_t repetition) const override {
    launch_product(device_,
                   {.weights = {.data = weights_.data() + repetition % replicas_ * matrix_size(),
                                .outputs = shape_.outputs,
                                .inputs = shape_.inputs},
                    .input = floats_.data(),
                    .element_input = halves_.data(),
                    .rows = shape_.rows,
                    .columns = shape_.outputs,
                    .output = output_.data(),
                    .output_stride = shape_.outputs,
                    .profile = profile_},
                   stream().get());
  }

 private:
  [[nodiscard]] size_t matrix_size() const {
    return static_cast<size_t>(shape_.inputs) * shape_.outputs;
  }
  [[nodiscard]] size_t input_size() const {
    return static_cast<size_t>(shape_.rows) * shape_.inputs;
  }

  device::DeviceInfo device_ = device::query_device();
  ProductShape shape_;
  Profile profile_;
  int32_t replicas_;
  DeviceBuffer<uint16_t> weights_;
  DeviceBuffer<float> floats_;
  DeviceBuffer<uint16_t> halves_;
  DeviceBuffer<float> output_;
};

class NormWorkload final : public Workload {
 public:
  NormWorkload(int32_t rows, int32_t width)
      : input_(random_floats(static_cast<size_t>(rows) * width)),
        weight_(random_halves(width)),
        output_(input_.size()),
        params_{.input = input_.data(),
                .weight = weight_.data(),
                .epsilon = 1e-5F,
                .rows = rows,
                .width = width,
                .element_output = output_.data()} {}

  void enqueue(int32_t /*repetition*/) const override { launch_norm(params_, stream().get()); }

 private:
  DeviceBuffer<float> input_;
  DeviceBuffer<uint16_t> weight_;
  DeviceBuffer<uint16_t> output_;
  device::NormParams params_;
};

class Sampler {
 public:
  Sampler(const SamplingShape& shape, int32_t replicas)
      : shape_(shape),
        replicas_(replicas),
        logits_(random_floats(replica_size() * replicas)),
        inverse_temperature_(upload(std::vector(shape.rows, 1.0F))),
        top_k_(upload(std::vector(shape.rows, shape.top_k))),
        top_p_(upload(std::vector(shape.rows, shape.top_p))),
        min_p_(upload(std::vector(shape.rows, 0.0F))),
        draws_(upload(std::vector(shape.rows, uint64_t{1} << 63))),
        tokens_(shape.rows),
        statuses_(shape.rows),
        workspace_(device::sampler_workspace_bytes(shape.rows, shape.vocabulary)) {}

  [[nodiscard]] float* logits(int32_t repetition) const {
    return logits_.data() + repetition % replicas_ * replica_size();
  }

  void launch(cudaStream_t queue, int32_t repetition) const {
    device::launch_sampler({.logits = logits(repetition),
                            .rows = shape_.rows,
                            .vocabulary = shape_.vocabulary,
                            .filters = {.inverse_temperature = inverse_temperature_.data(),
                                        .top_k = top_k_.data(),
                                        .top_p = top_p_.data(),
                                        .min_p = min_p_.data(),
                                        .draws = draws_.data()},
                            .tokens = tokens_.data(),
                            .statuses = statuses_.data(),
                            .workspace = workspace_.data()},
                           queue);
  }

 private:
  [[nodiscard]] size_t replica_size() const {
    return static_cast<size_t>(shape_.rows) * shape_.vocabulary;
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

class SamplingWorkload final : public Workload {
 public:
  SamplingWorkload(const SamplingShape& shape, int32_t replicas) : sampler_(shape, replicas) {}

  void enqueue(int32_t repetition) const override { sampler_.launch(stream().get(), repetition); }

 private:
  Sampler sampler_;
};

// Of every matrix that a step multiplies by.
uint64_t matrix_bytes(const model::ModelConfig& model) {
  const uint64_t layer =
      qkv_width(model.attention) + query_width(model.attention) + uint64_t{3} * model.mlp_width;
  return (model.layers * layer + model.vocabulary) * model.width * sizeof(uint16_t);
}

// Of the keys, and of the values.
size_t cache_elements(const StepShape& shape) {
  return size_t{1} * shape.model.layers * shape.rows * shape.context *
         kv_width(shape.model.attention);
}

// A tied head costs a step what any other would, and the host less.
model::Weights random_weights(const model::ModelConfig& model) {
  const size_t width = model.width;
  const model::LayerWeights layer{.attention_norm = small_halves(width),
                                  .qkv = small_halves(width * qkv_width(model.attention)),
                                  .output = small_halves(width * query_width(model.attention)),
                                  .mlp_norm = small_halves(width),
                                  .gate_up = small_halves(2 * width * model.mlp_width),
                                  .down = small_halves(width * model.mlp_width)};
  return {.embedding = small_halves(width * model.vocabulary),
          .layers = std::vector(model.layers, layer),
          .final_norm = small_halves(width)};
}

// The weights pass through the host, which would be killed rather than refused.
void require_memory(const StepShape& shape) {
  const uint64_t weights = matrix_bytes(shape.model);
  const uint64_t host = uint64_t{1} * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (host < weights * 3 / 2) throw Skipped("its weights do not fit in the host's memory");
  const DeviceBuffer<std::byte> trial(weights + 2 * cache_elements(shape) * sizeof(uint16_t));
}

class StepWorkload final : public Workload {
 public:
  explicit StepWorkload(const StepShape& shape)
      : shape_(shape),
        keys_(random_halves(cache_elements(shape))),
        values_(random_halves(cache_elements(shape))),
        table_(upload(shuffled_pages(static_cast<size_t>(shape.rows) * table_width()))),
        tokens_(upload(shuffled_pages(shape.rows))),
        positions_(upload(std::vector(shape.rows, shape.context - 1))),
        sampler_({shape.rows, shape.model.vocabulary, 50, 0.9F}, 1),
        model_(std::make_unique<device::Transformer>(
            device::TransformerOptions{.model = shape.model,
                                       .profile = Profile::kMma16,
                                       .decode_rows = shape.rows,
                                       .prompt_rows = 1,
                                       .max_length = shape.context},
            random_weights(shape.model),
            device::CachePools{keys_.data(), values_.data(), shape.rows * table_width(), kPageSize},
            stream())) {}

  void enqueue(int32_t /*repetition*/) const override {
    model_->decode({.count = shape_.rows,
                    .tokens = tokens_.data(),
                    .positions = positions_.data(),
                    .table = table_.data(),
                    .table_width = table_width()},
                   nullptr, sampler_.logits(0));
    sampler_.launch(stream().get(), 0);
  }

 private:
  [[nodiscard]] int32_t table_width() const { return shape_.context / kPageSize; }

  StepShape shape_;
  DeviceBuffer<uint16_t> keys_;
  DeviceBuffer<uint16_t> values_;
  DeviceBuffer<int32_t> table_;
  DeviceBuffer<int32_t> tokens_;
  DeviceBuffer<int32_t> positions_;
  Sampler sampler_;
  std::unique_ptr<device::Transformer> model_;
};

}  // namespace

Case product_case(const ProductShape& shape, Profile profile) {
  const uint64_t input_bytes = profile == Profile::kMma16 ? sizeof(uint16_t) : sizeof(float);
  return {
      .group = "product",
      .shape = fmt::format("{} x {} to {}", shape.rows, shape.inputs, shape.outputs),
      .kernel = name_of(profile),
      .minimum_bytes = sizeof(uint16_t) * shape.inputs * shape.outputs +
                       shape.rows * (input_bytes * shape.inputs + sizeof(float) * shape.outputs),
      .rotates = true,
      .make = [=](int32_t replicas) {
        return std::make_unique<ProductWorkload>(shape, profile, replicas);
      }};
}

// In a step, a product has just left its input in L2. So it does not rotate.
Case norm_case(int32_t rows, int32_t width) {
  return {.group = "norm",
          .shape = fmt::format("{} x {}", rows, width),
          .kernel = name_of(Profile::kMma16),
          .minimum_bytes = width * (rows * (sizeof(float) + sizeof(uint16_t)) + sizeof(uint16_t)),
          .make = [=](int32_t) { return std::make_unique<NormWorkload>(rows, width); }};
}

Case sampling_case(const SamplingShape& shape) {
  return {.group = "sampler",
          .shape = fmt::format("{} x {}, top-k {}, top-p {}", shape.rows, shape.vocabulary,
                               shape.top_k, shape.top_p),
          .kernel = "sampler",
          .minimum_bytes = shape.rows * (shape.vocabulary * sizeof(float) + sizeof(int32_t)),
          .rotates = true,
          .make = [=](int32_t replicas) {
            return std::make_unique<SamplingWorkload>(shape, replicas);
          }};
}

Case step_case(const StepShape& shape) {
  return {.group = "step",
          .shape = fmt::format("{} layers of width {}, {} x {}", shape.model.layers,
                               shape.model.width, shape.rows, shape.context),
          .kernel = name_of(Profile::kMma16),
          .minimum_bytes = matrix_bytes(shape.model) + 2 * cache_elements(shape) * sizeof(uint16_t),
          .make = [=](int32_t) {
            require_memory(shape);
            return std::make_unique<StepWorkload>(shape);
          }};
}

}  // namespace lockstep::bench
