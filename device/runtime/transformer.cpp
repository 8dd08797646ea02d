#include "device/runtime/transformer.h"

#include <algorithm>
#include <optional>

#include "device/kernels/append.h"
#include "device/kernels/attention.h"
#include "device/kernels/layers.h"
#include "device/kernels/live_rows.h"
#include "device/kernels/position_tables.h"
#include "device/runtime/activations.h"
#include "device/runtime/cuda_scope.h"
#include "device/runtime/device_weights.h"
#include "device/runtime/require.h"
#include "device/runtime/sharded_head.h"

namespace lockstep::device {
namespace {

// Element counts. Rows that stop at the cache need only the first three buffers.
struct ActivationSizes {
  size_t hidden = 0;  // Twice: the residual stream, and its norm.
  size_t projected = 0;
  size_t queries = 0;  // Twice: the queries, and what attention makes of them.
  size_t sink_queries = 0;
  size_t gated = 0;  // Three times: the gate and the up projection, then their product.
  size_t live_list = 0;

  [[nodiscard]] size_t total_bytes(model::Profile profile) const {
    return (hidden + projected + 2 * gated) * sizeof(float) +
           Activations::size_bytes(profile, hidden + gated) +
           (2 * queries + sink_queries) * sizeof(uint16_t) + live_list * sizeof(int32_t);
  }
};

// With one layer, no prompt row ever attends.
int32_t attending_rows(const TransformerOptions& options) {
  return options.model.layers > 1 ? std::max(options.decode_rows, options.prompt_rows)
                                  : options.decode_rows;
}

ActivationSizes activation_sizes(const TransformerOptions& options) {
  const model::AttentionConfig& attention = options.model.attention;
  const size_t rows = std::max(options.decode_rows, options.prompt_rows);
  const size_t attending = attending_rows(options);
  const size_t queries = attending * model::query_width(attention);
  return {.hidden = rows * options.model.width,
          .projected = rows * model::qkv_width(attention),
          .queries = queries,
          .sink_queries = needs_sink_queries(attention) ? queries : 0,
          .gated = attending * options.model.mlp_width,
          .live_list = live_list_entries(static_cast<int32_t>(rows))};
}

// Prefills take tables of any width, but no request is longer than the model's length.
size_t workspace_bytes(const TransformerOptions& options, const DeviceInfo& device) {
  return attention_workspace_bytes(
      device, options.model.attention,
      {.rows = attending_rows(options), .capacity = options.max_length});
}

size_t position_table_bytes(const model::AttentionConfig& config) {
  return rotary_turns(config).size() * sizeof(uint64_t) +
         alibi_slopes(config).size() * sizeof(float);
}

void validate(const TransformerOptions& options) {
  model::validate(options.model);
  require(!options.devices.empty(), "at least one device is needed");
  require(options.decode_rows > 0 && options.prompt_rows > 0 && options.max_length > 0,
          "the decode rows, prompt rows and length must be positive, not {}, {} and {}",
          options.decode_rows, options.prompt_rows, options.max_length);
}

}  // namespace

DeviceInfo planned_device(const TransformerOptions& options) {
  DeviceInfo device = query_device();
  if (options.multiprocessors != 0) device.multiprocessors = options.multiprocessors;
  return device;
}

class Transformer::Implementation {
 public:
  Implementation(const TransformerOptions& options, const model::Weights& weights,
                 const CachePools& cache, const Stream& stream, Allocator& allocator)
      : options_(options),
        cache_(cache),
        stream_(stream),
        device_(planned_device(options)),
        sizes_(activation_sizes(options)),
        hidden_(sizes_.hidden, allocator),
        normed_(options.profile, sizes_.hidden, allocator),
        projected_(sizes_.projected, allocator),
        queries_(sizes_.queries, allocator),
        sink_queries_(sizes_.sink_queries, allocator),
        attended_(sizes_.queries, allocator),
        gate_up_(2 * sizes_.gated, allocator),
        gated_(options.profile, sizes_.gated, allocator),
        live_list_(sizes_.live_list, allocator),
        workspace_(workspace_bytes(options, device_), allocator) {
    upload(weights, allocator);
    head_.emplace(options, weights, weights_.embedding.packed, stream, allocator);
  }

  ~Implementation() { stream_.drain(); }

  [[nodiscard]] const TransformerOptions& options() const { return options_; }

  void prefill(const ModelRows& rows, uint16_t* attention) {
    require(rows.count <= options_.prompt_rows, "{} prompt rows exceed the model's {}", rows.count,
            options_.prompt_rows);
    const size_t last = weights_.layers.size() - 1;
    run_layers(rows, last, attention);
    append(rows, last, false);
  }

  void decode(const ModelRows& rows, uint16_t* attention, float* logits) {
    require(rows.count <= options_.decode_rows, "{} decode rows exceed the model's {}", rows.count,
            options_.decode_rows);
    run_layers(rows, weights_.layers.size(), attention);
    normalise(rows, weights_.final_norm);
    head_->launch(normed_, rows.count, live_list_.data(), logits);
  }

 private:
  [[nodiscard]] const model::AttentionConfig& config() const { return options_.model.attention; }

  void upload(const model::Weights& weights, Allocator& allocator) {
    Uploader uploader(stream_,
                      DeviceWeights::size_bytes(options_.model) + position_table_bytes(config()),
                      allocator);
    weights_.upload(options_.model, weights, uploader);
    uploader.send(rotary_turns_, rotary_turns(config()));
    uploader.send(alibi_slopes_, alibi_slopes(config()));
    uploader.finish();
  }

  void run_layers(const ModelRows& rows, size_t layers, uint16_t* attention) {
    launch_live_list({rows.positions, rows.count, live_list_.data()}, stream_.get());
    launch_embedding({.embedding = weights_.embedding.packed,
                      .position_embedding = weights_.position_embedding.packed,
                      .tokens = rows.tokens,
                      .positions = rows.positions,
                      .rows = rows.count,
                      .output = hidden_.data()},
                     stream_.get());
    const size_t layer_elements = static_cast<size_t>(rows.count) * model::query_width(config());
    for (size_t layer = 0; layer < layers; ++layer) {
      append(rows, layer, true);
      attend(rows, layer, attention ? attention + layer * layer_elements : attended_.data());
      feed_forward(rows, weights_.layers[layer]);
    }
  }

  void append(const ModelRows& rows, size_t layer, bool with_queries) {
    const DeviceLayer& weights = weights_.layers[layer];
    const int32_t width = model::qkv_width(config());
    const int32_t first_column = with_queries ? 0 : model::query_width(config());
    normalise(rows, weights.attention_norm);
    multiply({.weights = weights.qkv.packed,
              .input = normed_.wide(),
              .element_input = normed_.elements(),
              .rows = rows.count,
              .first_column = first_column,
              .columns = width - first_column,
              .output = projected_.data() + first_column,
              .output_stride = width});
    if (options_.model.qk_norm) {
      launch_head_norm({.config = config(),
                        .weights = weights.qk_norm.data(),
                        .epsilon = options_.model.norm_epsilon,
                        .rows = rows.count,
                        .with_queries = with_queries,
                        .projected = projected_.data(),
                        .positions = rows.positions},
                       stream_.get());
    }
    launch_append({.config = config(),
                   .cache = cache_view(rows, layer),
                   .rows = token_rows(rows),
                   .projected = projected_.data(),
                   .bias = weights.qkv_bias.data(),
                   .rotary_turns = rotary_turns_.data(),
                   .queries = with_queries ? queries_.data() : nullptr,
                   .sink_queries = with_queries ? sink_queries_.data() : nullptr},
                  stream_.get());
  }

  void attend(const ModelRows& rows, size_t layer, uint16_t* attended) {
    launch_attention(device_,
                     {.config = config(),
                      .profile = attention_profile(options_.profile),
                      .cache = cache_view(rows, layer),
                      .rows = token_rows(rows),
                      .queries = queries_.data(),
                      .sink_queries = sink_queries_.data(),
                      .alibi_slopes = alibi_slopes_.data(),
                      .output = attended,
                      .workspace = workspace_.data(),
                      .workspace_bytes = workspace_.size_bytes(),
                      .reuse_work_list = layer > 0},
                     stream_.get());
    add_to_residual({.weights = weights_.layers[layer].output.packed,
                     .element_input = attended,
                     .rows = rows.count});
  }

  void feed_forward(const ModelRows& rows, const DeviceLayer& weights) {
    const int32_t mlp_width = options_.model.mlp_width;
    normalise(rows, weights.mlp_norm);
    multiply({.weights = weights.gate_up.packed,
              .input = normed_.wide(),
              .element_input = normed_.elements(),
              .rows = rows.count,
              .columns = 2 * mlp_width,
              .output = gate_up_.data(),
              .output_stride = 2 * mlp_width});
    launch_gate({.gate_up = gate_up_.data(),
                 .rows = rows.count,
                 .width = mlp_width,
                 .output = gated_.wide(),
                 .element_output = gated_.elements(),
                 .element = config().element,
                 .positions = rows.positions},
                stream_.get());
    add_to_residual({.weights = weights.down.packed,
                     .input = gated_.wide(),
                     .element_input = gated_.elements(),
                     .rows = rows.count});
  }

  void add_to_residual(ProductParams product) {
    product.columns = options_.model.width;
    product.output = hidden_.data();
    product.output_stride = options_.model.width;
    product.accumulate = true;
    multiply(product);
  }

  void multiply(ProductParams product) {
    product.profile = options_.profile;
    product.live_list = live_list_.data();
    launch_product(device_, product, stream_.get());
  }

  void normalise(const ModelRows& rows, const DeviceBuffer<uint16_t>& weight) {
    launch_norm({.input = hidden_.data(),
                 .positions = rows.positions,
                 .weight = weight.data(),
                 .element = config().element,
                 .epsilon = options_.model.norm_epsilon,
                 .rows = rows.count,
                 .width = options_.model.width,
                 .output = normed_.wide(),
                 .element_output = normed_.elements()},
                stream_.get());
  }

  [[nodiscard]] CacheView cache_view(const ModelRows& rows, size_t layer) const {
    const size_t offset_bytes = layer * cache_.pages * cache_.page_size *
                                model::kv_width(config()) * model::cache_element_bytes(config());
    return paged_cache(config(), static_cast<std::byte*>(cache_.keys) + offset_bytes,
                       static_cast<std::byte*>(cache_.values) + offset_bytes, cache_.page_size,
                       rows.table, rows.table_width);
  }

  static TokenRows token_rows(const ModelRows& rows) {
    return {.count = rows.count, .positions = rows.positions, .sequences = rows.table_rows};
  }

  TransformerOptions options_;
  CachePools cache_;
  const Stream& stream_;
  DeviceInfo device_;
  ActivationSizes sizes_;
  DeviceBuffer<float> hidden_;
  Activations normed_;
  DeviceBuffer<float> projected_;
  DeviceBuffer<uint16_t> queries_;
  DeviceBuffer<uint16_t> sink_queries_;
  DeviceBuffer<uint16_t> attended_;
  DeviceBuffer<float> gate_up_;
  Activations gated_;
  DeviceBuffer<int32_t> live_list_;
  DeviceBuffer<std::byte> workspace_;
  DeviceBuffer<uint64_t> rotary_turns_;
  DeviceBuffer<float> alibi_slopes_;
  DeviceWeights weights_;
  std::optional<ShardedHead> head_;
};

Transformer::Transformer(const TransformerOptions& options, const model::Weights& weights,
                         const CachePools& cache, const Stream& stream, Allocator& allocator) {
  validate(options);
  model::validate(weights, options.model);
  require(
      cache.keys != nullptr && cache.values != nullptr && cache.pages > 0 && cache.page_size > 0,
      "the cache has no pages");
  require(stream.device() == options.devices.front() && current_device() == stream.device(),
          "the model is on device {}, its stream on device {}, and device {} is current",
          options.devices.front(), stream.device(), current_device());
  implementation_ = std::make_unique<Implementation>(options, weights, cache, stream, allocator);
}

Transformer::~Transformer() = default;

std::vector<TransformerBytes> Transformer::planned_bytes(const TransformerOptions& options,
                                                         const DeviceInfo& first_device) {
  validate(options);
  std::vector<TransformerBytes> bytes = ShardedHead::planned_bytes(options);
  bytes.front().weights += DeviceWeights::size_bytes(options.model);
  bytes.front().activations += activation_sizes(options).total_bytes(options.profile);
  bytes.front().workspace +=
      workspace_bytes(options, first_device) + position_table_bytes(options.model.attention);
  return bytes;
}

ModelShape Transformer::shape_of(const TransformerOptions& options) {
  const model::PositionConfig& position = options.model.attention.position;
  const bool learned = position.scheme == model::PositionScheme::kLearned;
  return {.devices = options.devices,
          .vocabulary = options.model.vocabulary,
          .max_length = learned ? std::min(options.max_length, position.learned_positions)
                                : options.max_length,
          .decode_rows = options.decode_rows,
          .prompt_rows = options.prompt_rows,
          .layers = options.model.layers,
          .query_width = model::query_width(options.model.attention)};
}

ModelShape Transformer::shape() const { return shape_of(implementation_->options()); }

void Transformer::prefill(const ModelRows& rows, uint16_t* attention) {
  implementation_->prefill(rows, attention);
}

void Transformer::decode(const ModelRows& rows, uint16_t* attention, float* logits) {
  implementation_->decode(rows, attention, logits);
}

}  // namespace lockstep::device
