#include "traces/recipes.h"

#include <Random123/philox.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cmath>

namespace lockstep::traces {
namespace {

// The counter's last word keeps these streams apart, and apart from the sampler's, which has 0.
enum class Stream : uint32_t { kWords = 1, kTokens = 2, kWeightSeeds = 3 };

using Words = std::array<uint32_t, 4>;

[[gnu::always_inline]] inline Words philox(Stream stream, uint64_t seed, uint64_t counter) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto words =
      r123::Philox4x32()({{low(counter), low(counter >> 32), 0, static_cast<uint32_t>(stream)}},
                         {{low(seed), low(seed >> 32)}});
  return {words[0], words[1], words[2], words[3]};
}

// Four for each counter.
[[gnu::target_clones("avx2", "default")]] void draw_words(uint64_t seed, uint64_t first_counter,
                                                          size_t counters, uint32_t* words) {
  for (size_t i = 0; i < counters; ++i) {
    const Words four = philox(Stream::kWords, seed, first_counter + i);
    for (size_t word = 0; word < four.size(); ++word) words[i * 4 + word] = four[word];
  }
}

// A value of the distribution at scale 1.
float shape(Distribution distribution, uint32_t word) {
  switch (distribution) {
    case Distribution::kUniform:
      return static_cast<float>(static_cast<int32_t>(word >> 7 | 1) - (1 << 24)) * 0x1p-24F;
    case Distribution::kNormal: {
      // Three uniform numbers in (-1, 1) add up to a bell of variance 1.
      const uint32_t sum = (word >> 21) + (word >> 10 & 0x7ff) + ((word & 0x3ff) << 1);
      return static_cast<float>(static_cast<int32_t>(sum) - 3070) * 0x1p-10F;
    }
    case Distribution::kLevels: {
      const float magnitude = static_cast<float>((word >> 1) % 5) / 4;
      return (word & 1) != 0 ? -magnitude : magnitude;
    }
    case Distribution::kWide: {
      const uint32_t exponent = 126 - ((word >> 23 & 0xff) * 24 >> 8);
      return std::bit_cast<float>((word & 0x807fffff) | exponent << 23);
    }
    case Distribution::kFlat:
      break;
  }
  return 0;
}

// The distribution is a constant, so that the loops are vectorised.
template <Distribution kDistribution>
void shape_all(const uint32_t* words, float scale, float offset, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) out[i] = shape(kDistribution, words[i]) * scale;
  // A zero offset is not added, because that would lose the negative zeros.
  if (offset == 0) return;
  for (float& value : out) value += offset;
}

auto shaper_of(Distribution distribution) {
  using enum Distribution;
  switch (distribution) {
    case kUniform:
      return shape_all<kUniform>;
    case kNormal:
      return shape_all<kNormal>;
    case kLevels:
      return shape_all<kLevels>;
    case kWide:
      return shape_all<kWide>;
    case kFlat:
      break;
  }
  return shape_all<kFlat>;
}

// Weights need no particular rounding, so this cuts toward zero. None is near fp16's largest.
uint16_t cut_to_element(model::ElementType type, float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  if (type == model::ElementType::kBf16) return bits >> 16;
  const uint32_t sign = bits >> 16 & 0x8000;
  if (std::abs(x) < 0x1p-14F) return sign | static_cast<uint32_t>(std::abs(x) * 0x1p24F);
  return sign | (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
}

// Each tensor takes the next seed, whether or not the model has it.
class WeightMaker {
 public:
  WeightMaker(model::ElementType type, uint64_t seed) : type_(type), seed_(seed) {}

  model::Tensor bell(int64_t count, float deviation, float mean = 0) {
    const Words words = philox(Stream::kWeightSeeds, seed_, made_++);
    const Recipe recipe{.distribution = Distribution::kNormal,
                        .seed = uint64_t{words[1]} << 32 | words[0],
                        .scale = deviation,
                        .offset = mean};
    model::Tensor tensor(count);
    std::ranges::transform(expand(recipe, count), tensor.begin(),
                           [&](float x) { return cut_to_element(type_, x); });
    return tensor;
  }

  model::Tensor norm(int32_t width) { return bell(width, 0.2F, 1); }

  // Turns inputs of deviation 1 into outputs of deviation `gain`.
  model::Tensor matrix(int64_t outputs, int32_t inputs, float gain) {
    return bell(outputs * inputs, gain / std::sqrt(static_cast<float>(inputs)));
  }

 private:
  model::ElementType type_;
  uint64_t seed_;
  uint64_t made_ = 0;
};

model::LayerWeights seeded_layer(const model::ModelConfig& config, WeightMaker& make) {
  const int32_t query_width = model::query_width(config.attention);
  const int32_t kv_width = model::kv_width(config.attention);
  model::LayerWeights layer;
  layer.attention_norm = make.norm(config.width);
  // Scores then have a deviation of 2: a few tokens lead, and the rest still count.
  layer.qkv = make.matrix(query_width + kv_width, config.width, 1.4F);
  const model::Tensor values = make.matrix(kv_width, config.width, 1);
  layer.qkv.insert(layer.qkv.end(), values.begin(), values.end());
  layer.qkv_bias = make.bell(config.qkv_bias ? model::qkv_width(config.attention) : 0, 0.25F);
  layer.output = make.matrix(config.width, query_width, 2);
  layer.mlp_norm = make.norm(config.width);
  layer.gate_up = make.matrix(2 * config.mlp_width, config.width, 1);
  layer.down = make.matrix(config.width, config.mlp_width, 2);
  return layer;
}

}  // namespace

uint32_t random_word(uint64_t seed, uint64_t index) {
  return philox(Stream::kWords, seed, index / 4)[index % 4];
}

float element(const Recipe& recipe, uint64_t index) {
  float value = 0;
  fill(recipe, index, {&value, 1});
  return value;
}

void fill(const Recipe& recipe, uint64_t first, std::span<float> out) {
  if (!recipe.given.empty()) {
    assert(first + out.size() <= recipe.given.size());
    std::ranges::copy(std::span(recipe.given).subspan(first, out.size()), out.begin());
    return;
  }
  for (size_t done = 0; done < out.size();) {
    const uint64_t index = first + done;
    std::array<uint32_t, 256> words;
    const size_t skipped = index % 4;
    const size_t count = std::min(words.size() - skipped, out.size() - done);
    draw_words(recipe.seed, index / 4, (skipped + count + 3) / 4, words.data());
    shaper_of(recipe.distribution)(&words[skipped], recipe.scale, recipe.offset,
                                   out.subspan(done, count));
    done += count;
  }
  for (const Recipe::Override& named : recipe.overrides) {
    if (named.index < first || named.index - first >= out.size()) continue;
    out[named.index - first] = std::bit_cast<float>(named.bits);
  }
}

std::vector<float> expand(const Recipe& recipe, uint64_t count) {
  std::vector<float> values(count);
  fill(recipe, 0, values);
  return values;
}

std::vector<int32_t> expand(const Prompt& prompt, int32_t vocabulary) {
  std::vector<int32_t> tokens = prompt.tokens;
  tokens.reserve(token_count(prompt));
  for (int32_t i = 0; i < prompt.length; ++i) {
    const uint64_t block = prompt.blocks.at(i / prompt.block_size);
    const uint64_t word = philox(Stream::kTokens, block, i % prompt.block_size)[0];
    tokens.push_back(static_cast<int32_t>(word * vocabulary >> 32));
  }
  return tokens;
}

model::Weights seeded_weights(const model::ModelConfig& config, uint64_t seed) {
  constexpr float kLogitDeviation = 2.5F;
  const model::PositionConfig& position = config.attention.position;
  const bool learned = position.scheme == model::PositionScheme::kLearned;
  WeightMaker make(config.attention.element, seed);

  // The embedding has the head's scale, so that it can be the head too.
  model::Weights weights;
  weights.embedding = make.matrix(config.vocabulary, config.width, kLogitDeviation);
  weights.position_embedding =
      make.matrix(learned ? position.learned_positions : 0, config.width, 1);
  weights.final_norm = make.norm(config.width);
  weights.head =
      make.matrix(config.tied_embeddings ? 0 : config.vocabulary, config.width, kLogitDeviation);
  for (int32_t i = 0; i < config.layers; ++i) weights.layers.push_back(seeded_layer(config, make));
  // These come last, so that a model without them keeps the weights that it has always had. Their
  // mean keeps the scores' deviation at 2.
  for (model::LayerWeights& layer : weights.layers) {
    layer.qk_norm = make.bell(config.qk_norm ? 2 * config.attention.head_size : 0, 0.2F, 1.4F);
  }
  return weights;
}

}  // namespace lockstep::traces
