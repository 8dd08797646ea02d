#include "reference/transformer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <valarray>

#include "reference/layers.h"
#include "reference/sampler.h"
#include "traces/files/safetensors.h"
#include "traces/hugging_face.h"
#include "traces/recipes.h"

namespace lockstep::reference {
namespace {

using model::ElementType;
using model::PositionScheme;

// A Llama in plain fp64, with libm, and with nothing rounded on the way.
class PlainModel {
 public:
  using Vector = std::valarray<double>;

  PlainModel(const model::ModelConfig& config, const model::Weights& weights)
      : config_(config), weights_(weights), projections_(config.layers) {}

  Vector feed(int32_t token) {
    Vector x = numbers(weights_.embedding)[std::slice(token * config_.width, config_.width, 1)];
    for (int32_t i = 0; i < config_.layers; ++i) {
      const model::LayerWeights& layer = weights_.layers[i];
      const Vector qkv = times(layer.qkv, norm(x, layer.attention_norm)) + numbers(layer.qkv_bias);
      projections_[i].push_back(rotate(qkv, projections_[i].size()));
      x += times(layer.output, attend(projections_[i]));
      const Vector both = times(layer.gate_up, norm(x, layer.mlp_norm));
      const Vector gate = both[std::slice(0, config_.mlp_width, 1)];
      const Vector up = both[std::slice(config_.mlp_width, config_.mlp_width, 1)];
      x += times(layer.down, gate / (1.0 + std::exp(-gate)) * up);
    }
    return times(weights_.head, norm(x, weights_.final_norm));
  }

 private:
  static constexpr size_t kHead = 64;

  const Vector& numbers(const model::Tensor& tensor) {
    Vector& wide = widened_[&tensor];
    if (wide.size() == tensor.size()) return wide;
    wide.resize(tensor.size());
    std::ranges::copy(widen(config_.attention.element, tensor), begin(wide));
    return wide;
  }

  Vector times(const model::Tensor& matrix, const Vector& x) {
    const double* weight = begin(numbers(matrix));
    Vector y(matrix.size() / x.size());
    for (double& sum : y) {
      for (const double input : x) sum += *weight++ * input;
    }
    return y;
  }

  Vector norm(const Vector& x, const model::Tensor& weight) {
    return x / std::sqrt((x * x).sum() / config_.width + config_.norm_epsilon) * numbers(weight);
  }

  [[nodiscard]] Vector rotate(Vector qkv, size_t position) const {
    for (size_t head = 0; head + model::kv_width(config_.attention) < qkv.size(); head += kHead) {
      for (size_t i = 0; i < kHead / 2; ++i) {
        const double angle = position * std::pow(config_.attention.position.base, -2.0 * i / kHead);
        const double x = qkv[head + i];
        const double y = qkv[head + i + kHead / 2];
        qkv[head + i] = x * std::cos(angle) - y * std::sin(angle);
        qkv[head + i + kHead / 2] = y * std::cos(angle) + x * std::sin(angle);
      }
    }
    return qkv;
  }

  [[nodiscard]] Vector attend(const std::vector<Vector>& rows) const {
    const model::AttentionConfig& shape = config_.attention;
    const auto head_of = [](size_t index) { return std::slice(index * kHead, kHead, 1); };
    Vector output(model::query_width(shape));
    for (int32_t head = 0; head < shape.query_heads; ++head) {
      const int32_t key = shape.query_heads + head / model::group_size(shape);
      Vector sum(kHead);
      double total = 0;
      for (const Vector& row : rows) {
        const double weight = std::exp((rows.back()[head_of(head)] * row[head_of(key)]).sum() / 8);
        sum += weight * row[head_of(key + shape.kv_heads)];
        total += weight;
      }
      output[head_of(head)] = sum / total;
    }
    return output;
  }

  const model::ModelConfig& config_;
  const model::Weights& weights_;
  std::map<const model::Tensor*, Vector> widened_;
  std::vector<std::vector<Vector>> projections_;  // [layer, position]
};

double distance_from_fp64(ElementType type, Arithmetic arithmetic) {
  const model::ModelConfig config{.width = 72,
                                  .mlp_width = 80,
                                  .vocabulary = 100,
                                  .qkv_bias = true,
                                  .attention = {.query_heads = 4, .kv_heads = 2, .element = type}};
  const model::Weights weights = traces::seeded_weights(config, 1);
  PlainModel plain(config, weights);
  Sequence sequence({config, weights, arithmetic});
  double worst = 0;
  for (const int32_t token : traces::expand({.blocks = {1}, .block_size = 70, .length = 70}, 100)) {
    const PlainModel::Vector exact = plain.feed(token);
    const std::vector<float> logits = sequence.feed(token, Logits::kCompute).logits;
    for (size_t i = 0; i < exact.size(); ++i) {
      if (!std::isfinite(logits[i])) return INFINITY;
      worst = std::max(worst, std::abs(logits[i] - exact[i]));
    }
  }
  return worst;
}

constexpr Arithmetic kHopper16{model::Profile::kMma16, model::TensorCoreFamily::kHopper};
constexpr Arithmetic kAmpere16{model::Profile::kMma16, model::TensorCoreFamily::kAmpere};

TEST(Transformer, LogitsAreCloseToFp64) {
  const std::map<std::string, Arithmetic> arithmetics{{"fp32", {model::Profile::kFp32}},
                                                      {"mma", {model::Profile::kMma}},
                                                      {"mma16_hopper", kHopper16},
                                                      {"mma16_ampere", kAmpere16}};
  for (const auto& [name, arithmetic] : arithmetics) {
    const double fp16 = distance_from_fp64(ElementType::kFp16, arithmetic);
    const double bf16 = distance_from_fp64(ElementType::kBf16, arithmetic);
    RecordProperty(name + "_fp16", std::to_string(fp16));
    RecordProperty(name + "_bf16", std::to_string(bf16));
    EXPECT_LT(fp16, 0.02) << name;
    EXPECT_LT(bf16, 0.16) << name;
  }
}

// The largest error of a product as long as Llama 3 8B's longest, over the root mean square of the
// exact results.
double product_error(Arithmetic arithmetic, ElementType type, const std::vector<float>& x) {
  constexpr int32_t kOutputs = 64;
  const auto inputs = static_cast<int32_t>(x.size());
  const model::Tensor weights = to_elements(
      type, traces::expand({traces::Distribution::kNormal, 2, 0.02F}, kOutputs * x.size()));
  const std::vector<float> given = Projection(arithmetic, type, weights, inputs).product(x);
  double worst = 0;
  double squares = 0;
  for (int32_t output = 0; output < kOutputs; ++output) {
    double exact = 0;
    for (int32_t i = 0; i < inputs; ++i)
      exact += double{x[i]} * widen(type, weights[output * inputs + i]);
    if (!std::isfinite(given[output])) return INFINITY;
    worst = std::max(worst, std::abs(given[output] - exact));
    squares += exact * exact;
  }
  return worst / std::sqrt(squares / kOutputs);
}

TEST(Transformer, RoundingItsActivationsCostsAProductMoreThanItsStepsDo) {
  const std::vector<float> x = traces::expand({traces::Distribution::kNormal, 1}, 14'336);
  const auto expect_below = [](const std::string& name, double error, double bound) {
    RecordProperty(name, testing::PrintToString(error));
    EXPECT_LT(error, bound) << name;
  };
  for (const auto& [name, type, bound] :
       {std::tuple(std::string("fp16"), ElementType::kFp16, 1e-3),
        std::tuple(std::string("bf16"), ElementType::kBf16, 8e-3)}) {
    const std::vector<float> rounded = widen(type, to_elements(type, x));
    expect_below(name + "_chains", product_error({}, type, x), 2e-6);
    expect_below(name + "_hopper", product_error(kHopper16, type, x), bound);
    expect_below(name + "_ampere", product_error(kAmpere16, type, x), bound);
    expect_below(name + "_hopper_steps", product_error(kHopper16, type, rounded), 2e-4);
    expect_below(name + "_ampere_steps", product_error(kAmpere16, type, rounded), 2e-4);
  }
}

TEST(Transformer, AnActivationPastTheElementTypesRangeMakesItsRowInvalid) {
  const auto status_under = [](Arithmetic arithmetic, ElementType type) {
    const model::ModelConfig config{.attention = {.element = type}};
    model::Weights weights = traces::seeded_weights(config, 1);
    for (Element& weight : weights.layers[0].gate_up)
      weight = to_element(type, 500 * widen(type, weight));
    Sequence sequence({config, weights, arithmetic});
    return sample(sequence.feed(1, Logits::kCompute).logits, {}, {}, 0).status;
  };
  EXPECT_EQ(status_under(kHopper16, ElementType::kFp16), model::RowStatus::kInvalid);
  EXPECT_EQ(status_under(kHopper16, ElementType::kBf16), model::RowStatus::kOk);
  EXPECT_EQ(status_under({model::Profile::kMma}, ElementType::kFp16), model::RowStatus::kOk);
}

TEST(Transformer, SkippingLogitsAndForkingChangeNothing) {
  const model::ModelConfig config;
  Sequence every({config, traces::seeded_weights(config, 2), {}});
  Sequence last = every;
  for (const int32_t token : {5, 7, 5}) {
    EXPECT_EQ(every.feed(token, Logits::kCompute).attention.size(), 2);
    EXPECT_EQ(last.feed(token, Logits::kSkip).attention.size(), 1);
  }
  Sequence(last).feed(9, Logits::kCompute);
  EXPECT_THROW(last.feed(config.vocabulary, Logits::kSkip), std::out_of_range);
  EXPECT_EQ(last.feed(1, Logits::kCompute).logits, every.feed(1, Logits::kCompute).logits);
  EXPECT_EQ(last.history(1).keys.size(), 4 * 64);
}

TEST(Transformer, SeededWeightsGiveSpreadLogitsAndUnevenAttention) {
  const model::ModelConfig config;
  Sequence sequence({config, traces::seeded_weights(config, 3), {}});
  Activations last;
  for (int32_t token = 0; token < 100; ++token) last = sequence.feed(token, Logits::kCompute);
  const auto deviation = [](const std::vector<float>& numbers) {
    const std::valarray<float> x(numbers.data(), numbers.size());
    return std::sqrt((x * x).sum() / static_cast<float>(x.size()));
  };
  EXPECT_NEAR(deviation(last.logits), 2.5, 0.5);
  // Flat attention over 100 values would give 0.1, and one-hot attention 1.
  EXPECT_NEAR(deviation(widen(ElementType::kFp16, last.attention[0])), 0.5, 0.3);
}

// transformers/export.py made the model and the logits.
class AgainstTransformers : public testing::Test {
 protected:
  [[nodiscard]] float distance(const std::string& name) const {
    const std::vector<int64_t> tokens = file_.read_integers(file_.at("tokens"));
    const std::vector<float> theirs = file_.read_floats(file_.at(name));
    Sequence sequence({config_, weights_, {}});
    std::vector<float> ours;
    for (const int64_t token : tokens) {
      const std::vector<float> logits = sequence.feed(token, Logits::kCompute).logits;
      ours.insert(ours.end(), logits.begin(), logits.end());
    }
    float worst = 0;
    for (size_t i = 0; i < theirs.size(); ++i) {
      const float error = std::abs(ours[ours.size() - theirs.size() + i] - theirs[i]);
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
  }

  // The logits of every other case must be far off, or agreeing would prove little.
  void expect_only(const std::string& name) const {
    RecordProperty(name, std::to_string(distance(name)));
    EXPECT_LT(distance(name), 0.01);
    for (const auto& [other, tensor] : file_.tensors()) {
      if (other == name || tensor.dtype != "F32") continue;
      EXPECT_GT(distance(other), 0.2) << other;
    }
  }

  model::PositionConfig& as_llama(model::RotaryScaling scaling = model::RotaryScaling::kNone) {
    config_.qkv_bias = false;
    for (model::LayerWeights& layer : weights_.layers) layer.qkv_bias.clear();
    config_.attention.position.scaling = scaling;
    return config_.attention.position;
  }

  traces::Safetensors file_{TRANSFORMERS_FOLDER "/logits.safetensors"};
  model::ModelConfig config_ = traces::read_model_config(TRANSFORMERS_FOLDER "/model");
  model::Weights weights_ = traces::read_model_weights(TRANSFORMERS_FOLDER "/model", config_);
};

TEST_F(AgainstTransformers, ShardedQwen2FolderWithBiases) { expect_only("as_saved"); }

TEST_F(AgainstTransformers, Qwen3FolderWithNormsOnItsHeads) {
  config_ = traces::read_model_config(TRANSFORMERS_FOLDER "/qwen3");
  weights_ = traces::read_model_weights(TRANSFORMERS_FOLDER "/qwen3", config_);
  expect_only("qwen3");
}

TEST_F(AgainstTransformers, HalfSplitRotary) {
  as_llama();
  expect_only("rotary_half");
}

TEST_F(AgainstTransformers, LinearScaling) {
  as_llama(model::RotaryScaling::kLinear).factor = 4;
  expect_only("linear");
}

TEST_F(AgainstTransformers, Llama3Scaling) {
  as_llama(model::RotaryScaling::kLlama3);
  expect_only("llama3");
}

TEST_F(AgainstTransformers, SlidingWindow) {
  as_llama();
  config_.attention.window = 20;
  expect_only("window");
}

TEST_F(AgainstTransformers, InterleavedRotaryOnHalfOfTheHead) {
  as_llama() = {.scheme = PositionScheme::kRotaryInterleaved, .rotary_size = 32, .base = 500};
  expect_only("rotary_interleaved");
}

TEST_F(AgainstTransformers, Alibi) {
  as_llama() = {.scheme = PositionScheme::kAlibi};
  expect_only("alibi");
}

TEST_F(AgainstTransformers, LearnedPositions) {
  as_llama() = {.scheme = PositionScheme::kLearned, .learned_positions = 150};
  weights_.position_embedding = file_.read_bits(file_.at("position_embedding"));
  expect_only("learned");
}

}  // namespace
}  // namespace lockstep::reference
