// CUDA does not say what a graph or an allocation really costs, so both are measured.
#include <algorithm>
#include <bit>

#include "device/engine/device_options.h"
#include "device/engine/engine.h"
#include "device/engine/memory_report.h"
#include "device/kernels/cuda_error.h"
#include "device/runtime/cuda_scope.h"

namespace lockstep::device {
namespace {

// Generous counts of an engine's allocations.
constexpr uint64_t kAllocationsPerLayer = 8;
constexpr uint64_t kOtherAllocations = 64;

// Argmax, and top-k with and without each of penalties and logprobs.
constexpr uint64_t kSamplingSignatures = 5;

uint64_t used_bytes() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the device's free memory");
  return total_bytes - free_bytes;
}

uint64_t used_above(uint64_t before) { return std::max(used_bytes(), before) - before; }

uint64_t rounding_bytes(const model::ModelConfig& model) {
  constexpr uint64_t kOddSize = (uint64_t{1} << 21) + 1;
  const uint64_t before = used_bytes();
  const DeviceBuffer<std::byte> probe(kOddSize);
  return used_above(before + kOddSize) * (kAllocationsPerLayer * model.layers + kOtherAllocations);
}

model::Weights zero_weights(const model::ModelConfig& config) {
  const size_t width = config.width;
  const model::LayerWeights layer{
      .attention_norm = model::Tensor(width),
      .qkv = model::Tensor(width * model::qkv_width(config.attention)),
      .qk_norm = model::Tensor(config.qk_norm ? 2 * config.attention.head_size : 0),
      .output = model::Tensor(width * model::query_width(config.attention)),
      .mlp_norm = model::Tensor(width),
      .gate_up = model::Tensor(2 * width * config.mlp_width),
      .down = model::Tensor(width * config.mlp_width)};
  return {.embedding = model::Tensor(width * config.vocabulary),
          .layers = std::vector(config.layers, layer),
          .final_norm = model::Tensor(width)};
}

// A graph's size follows from its number of launches, and not from the model's widths.
uint64_t one_graph_bytes(const model::ModelConfig& model) {
  const model::ModelConfig narrow{
      .layers = model.layers, .qk_norm = model.qk_norm, .tied_embeddings = true};
  Engine engine(narrow, zero_weights(narrow), model::Profile::kFp32,
                {.lanes = 1, .pages = 2, .max_length = 16, .prompt_rows = 1, .force_top_k = true},
                {current_device()});
  engine.warm_up();  // Loads the kernels, which are no part of a graph.
  engine.flush();
  const uint64_t before = used_bytes();
  engine.use_graphs(true);
  engine.warm_up();
  engine.flush();
  return used_above(before);
}

uint64_t graph_count(const EngineDescription& engine) {
  const RuntimeConfig config =
      runtime_config(engine.model, engine.settings, engine.devices, engine.observe);
  const uint64_t widths = std::bit_width((config->layout.width - 1U) / kTableAlignment) + 1;
  return widths * config.bucket_count() * (config->device_sampling ? kSamplingSignatures : 1);
}

}  // namespace

DriverOverhead measure_overhead(const EngineDescription& engine) {
  model::validate(engine.model);
  validate(engine.settings);
  return {.graph_bytes =
              engine.settings.graphs ? graph_count(engine) * one_graph_bytes(engine.model) : 0,
          .rounding_bytes = rounding_bytes(engine.model)};
}

}  // namespace lockstep::device
