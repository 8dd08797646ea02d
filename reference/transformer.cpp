#include "reference/transformer.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "reference/append.h"
#include "reference/arrays.h"
#include "reference/layers.h"

namespace lockstep::reference {
namespace {

using Floats = std::vector<float>;

struct Layer {
  Floats attention_norm;
  Projection qkv;
  Floats qkv_bias;
  Floats qk_norm;
  Projection output;
  Floats mlp_norm;
  Projection gate_up;
  Projection down;
};

Layer to_layer(const model::ModelConfig& config, const model::LayerWeights& weights,
               Arithmetic arithmetic) {
  const model::ElementType type = config.attention.element;
  return {.attention_norm = widen(type, weights.attention_norm),
          .qkv = {arithmetic, type, weights.qkv, config.width},
          .qkv_bias = widen(type, weights.qkv_bias),
          .qk_norm = widen(type, weights.qk_norm),
          .output = {arithmetic, type, weights.output, model::query_width(config.attention)},
          .mlp_norm = widen(type, weights.mlp_norm),
          .gate_up = {arithmetic, type, weights.gate_up, config.width},
          .down = {arithmetic, type, weights.down, config.mlp_width}};
}

// The queries, or the keys and values, with their bias or their norms.
Row project(const model::ModelConfig& config, const Layer& layer, const Floats& h, int32_t first,
            int32_t count) {
  Row projected = as_row(layer.qkv.product(h, first, count));
  if (!layer.qkv_bias.empty()) projected += as_row(layer.qkv_bias).segment(first, count);
  if (!config.qk_norm) return projected;

  const int32_t size = config.attention.head_size;
  const bool are_queries = first == 0;
  const auto weight = std::span(layer.qk_norm).subspan(are_queries ? 0 : size, size);
  const int32_t normalised = are_queries ? count : model::kv_width(config.attention);
  for (int32_t start = 0; start < normalised; start += size) {
    projected.segment(start, size) =
        as_row(norm(as_span(projected).subspan(start, size), weight, config.norm_epsilon));
  }
  return projected;
}

Row table_row(const model::ModelConfig& config, const model::Tensor& table, int32_t index,
              const char* what) {
  const int64_t rows = std::ssize(table) / config.width;
  if (index < 0 || index >= rows) {
    throw std::out_of_range(std::string("the model has no ") + what + " " + std::to_string(index));
  }
  return as_row(widen(config.attention.element,
                      std::span(table).subspan(int64_t{index} * config.width, config.width)));
}

}  // namespace

struct Model::Parts {
  model::ModelConfig config;
  Arithmetic arithmetic;
  Appender appender;
  model::Tensor embedding;
  model::Tensor position_embedding;
  std::vector<Layer> layers;
  Floats final_norm;
  Projection head;
};

Model::Model(const model::ModelConfig& config, const model::Weights& weights,
             Arithmetic arithmetic) {
  model::validate(config);
  model::validate(weights, config);
  const model::ElementType type = config.attention.element;
  Parts parts{.config = config,
              .arithmetic = arithmetic,
              .appender = Appender(config.attention),
              .embedding = weights.embedding,
              .position_embedding = weights.position_embedding,
              .final_norm = widen(type, weights.final_norm),
              .head = {arithmetic, type, config.tied_embeddings ? weights.embedding : weights.head,
                       config.width}};
  for (const model::LayerWeights& layer : weights.layers) {
    parts.layers.push_back(to_layer(config, layer, arithmetic));
  }
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

const model::ModelConfig& Model::config() const { return parts_->config; }

Sequence::Sequence(Model model) : model_(std::move(model)), caches_(model_.config().layers) {}

History Sequence::history(int32_t layer) const {
  return {.keys = caches_.at(layer).keys, .values = caches_.at(layer).values};
}

Activations Sequence::feed(int32_t token, Logits logits) {
  const Model::Parts& parts = *model_.parts_;
  const model::ModelConfig& config = parts.config;
  const int32_t query_width = model::query_width(config.attention);
  const int32_t kv_width = model::kv_width(config.attention);
  const int32_t position = length();

  Row x = table_row(config, parts.embedding, token, "token");
  if (config.attention.position.scheme == model::PositionScheme::kLearned) {
    x += table_row(config, parts.position_embedding, position, "position");
  }
  tokens_.push_back(token);

  Activations activations;
  for (int32_t index = 0; index < config.layers; ++index) {
    const Layer& layer = parts.layers[index];
    const Floats h = norm(as_span(x), layer.attention_norm, config.norm_epsilon);
    const KeyValue stored = parts.appender.store(
        as_span(project(config, layer, h, query_width, 2 * kv_width)), position);
    LayerCache& cache = caches_[index];
    cache.keys.insert(cache.keys.end(), stored.key.begin(), stored.key.end());
    cache.values.insert(cache.values.end(), stored.value.begin(), stored.value.end());
    if (logits == Logits::kSkip && index == config.layers - 1) return activations;

    const Query query =
        parts.appender.query(as_span(project(config, layer, h, 0, query_width)), position);
    activations.attention.push_back(
        attend(config.attention, parts.arithmetic, query, history(index)));
    x +=
        as_row(layer.output.product(widen(config.attention.element, activations.attention.back())));
    const Floats gate_up =
        layer.gate_up.product(norm(as_span(x), layer.mlp_norm, config.norm_epsilon));
    x += as_row(layer.down.product(gate(gate_up)));
  }
  activations.logits = parts.head.product(norm(as_span(x), parts.final_norm, config.norm_epsilon));
  return activations;
}

}  // namespace lockstep::reference
