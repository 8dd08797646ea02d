#include <fmt/core.h>

#include <limits>
#include <stdexcept>
#include <string_view>

#include "model/attention_problem.h"
#include "model/config.h"
#include "model/sampling.h"
#include "model/weights.h"

namespace lockstep::model {
namespace {

constexpr int32_t kMaxHeads = 256;
constexpr int32_t kMaxLayers = 256;
constexpr float kMaxFloat = std::numeric_limits<float>::max();

void require(bool holds, std::string_view rule) {
  if (!holds) throw std::invalid_argument(std::string(rule));
}

template <typename T>
void require_range(std::string_view name, T value, T least, T most) {
  if (value >= least && value <= most) return;
  throw std::invalid_argument(
      fmt::format("{} is {}, but must be from {} to {}", name, value, least, most));
}

void require_width(std::string_view name, int32_t value) {
  require_range(name, value, 8, kMaxWidth);
  if (value % 8 == 0) return;
  throw std::invalid_argument(fmt::format("{} is {}, but must be a multiple of 8", name, value));
}

void require_size(std::string_view name, const Tensor& tensor, size_t rows, size_t columns) {
  if (tensor.size() == rows * columns) return;
  throw std::invalid_argument(fmt::format("{} has {} elements, but the model needs {} x {}", name,
                                          tensor.size(), rows, columns));
}

void validate_position(const AttentionConfig& config) {
  const PositionConfig& position = config.position;
  require_range("rotary_size", position.rotary_size, 0, config.head_size);
  require(position.rotary_size % 16 == 0, "rotary_size must be a multiple of 16");
  require_range("base", position.base, 2.0, 1e12);
  require_range("factor", position.factor, 1.0, 1e6);
  require_range("low_frequency_factor", position.low_frequency_factor, 1e-3, 1e6);
  require_range("high_frequency_factor", position.high_frequency_factor, 1e-3, 1e6);
  require(position.low_frequency_factor < position.high_frequency_factor,
          "low_frequency_factor must be below high_frequency_factor");
  require_range("original_context", position.original_context, 1, kMaxPosition + 1);
  const bool learned = position.scheme == PositionScheme::kLearned;
  require_range("learned_positions", position.learned_positions, learned ? 1 : 0, kMaxPosition + 1);
  require(!(learned && config.position_shift), "position_shift cannot move learned positions");
}

}  // namespace

void validate(const AttentionConfig& config) {
  require_range("query_heads", config.query_heads, 1, kMaxHeads);
  require_range("kv_heads", config.kv_heads, 1, config.query_heads);
  require(config.query_heads % config.kv_heads == 0, "query_heads must be a multiple of kv_heads");
  require_range("query_heads / kv_heads", group_size(config), 1, kMaxGroupSize);
  require(config.head_size == 64 || config.head_size == 128 || config.head_size == 256,
          fmt::format("head_size is {}, but must be 64, 128 or 256", config.head_size));
  require_range("key_scale", config.key_scale, 0x1p-40F, 0x1p40F);
  require_range("value_scale", config.value_scale, 0x1p-40F, 0x1p40F);
  require(config.cache != CacheType::kElement || (config.key_scale == 1 && config.value_scale == 1),
          "key_scale and value_scale must be 1 unless the cache is 8-bit");
  require_range("window", config.window, 0, kMaxPosition);
  require_range("sinks", config.sinks, 0, kMaxPosition);
  require(config.window > 0 || (config.sinks == 0 && !config.position_shift),
          "sinks and position_shift need a window");
  validate_position(config);
}

void validate(const AttentionProblem& problem) {
  require_range("query_heads", problem.query_heads, 1, kMaxHeads);
  require_range("kv_heads", problem.kv_heads, 1, problem.query_heads);
  require(problem.query_heads % problem.kv_heads == 0,
          "query_heads must be a multiple of kv_heads");
  require_range("head_size", problem.head_size, 1, kMaxHeadSize);
  require_range("key_scale", problem.key_scale, 0x1p-40F, 0x1p40F);
  require_range("value_scale", problem.value_scale, 0x1p-40F, 0x1p40F);
  for (const Feature& feature : features()) {
    require_range<double>(feature.name, feature.get(problem), 0, kMaxPosition);
  }
  require_range("value_size", problem.value_size, 0, kMaxHeadSize);
  if (problem.score_scale != 0) require_range("score_scale", problem.score_scale, 0x1p-12F, 16.0F);
  if (problem.soft_cap != 0) require_range("soft_cap", problem.soft_cap, 0x1p-4F, 0x1p16F);
  require(conflict_in(problem).empty(), conflict_in(problem));
}

void validate(const ModelConfig& config) {
  require_range("layers", config.layers, 1, kMaxLayers);
  require_width("width", config.width);
  require_width("mlp_width", config.mlp_width);
  require_range("vocabulary", config.vocabulary, 1, kMaxVocabulary);
  require_range("norm_epsilon", config.norm_epsilon, 1e-20F, 1.0F);
  require(!(config.qkv_bias && config.qk_norm), "a model cannot have both qkv_bias and qk_norm");
  validate(config.attention);
}

void validate(const SamplingParams& params) {
  require_range("temperature", params.temperature, 0.0F, kMaxFloat);
  require_range("top_k", params.top_k, 0, std::numeric_limits<int32_t>::max());
  require_range("top_p", params.top_p, 0.0F, 1.0F);
  require_range("min_p", params.min_p, 0.0F, 1.0F);
  require_range("repetition_penalty", params.repetition_penalty, 0x1p-20F, 0x1p20F);
  require_range("frequency_penalty", params.frequency_penalty, -0x1p20F, 0x1p20F);
  require_range("presence_penalty", params.presence_penalty, -0x1p20F, 0x1p20F);
  require_range("logprobs", params.logprobs, kNoLogprobs, kMaxTopLogprobs);
}

void validate(const Weights& weights, const ModelConfig& config) {
  const AttentionConfig& attention = config.attention;
  const bool learned = attention.position.scheme == PositionScheme::kLearned;
  require_size("embedding", weights.embedding, config.vocabulary, config.width);
  require_size("position_embedding", weights.position_embedding,
               learned ? attention.position.learned_positions : 0, config.width);
  require_size("final_norm", weights.final_norm, 1, config.width);
  require_size("head", weights.head, config.tied_embeddings ? 0 : config.vocabulary, config.width);
  require(weights.layers.size() == static_cast<size_t>(config.layers),
          "the weights and the model differ in their number of layers");
  for (const LayerWeights& layer : weights.layers) {
    require_size("attention_norm", layer.attention_norm, 1, config.width);
    require_size("qkv", layer.qkv, qkv_width(attention), config.width);
    require_size("qkv_bias", layer.qkv_bias, config.qkv_bias ? 1 : 0, qkv_width(attention));
    require_size("qk_norm", layer.qk_norm, config.qk_norm ? 2 : 0, attention.head_size);
    require_size("output", layer.output, config.width, query_width(attention));
    require_size("mlp_norm", layer.mlp_norm, 1, config.width);
    require_size("gate_up", layer.gate_up, size_t{2} * config.mlp_width, config.width);
    require_size("down", layer.down, config.width, config.mlp_width);
  }
}

}  // namespace lockstep::model
