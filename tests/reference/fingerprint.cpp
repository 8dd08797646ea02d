// Prints digests of the reference's results across its features, for builds to compare.
#include <bit>
#include <cinttypes>
#include <cstdio>

#include "reference/sampler.h"
#include "reference/transformer.h"
#include "traces/recipes.h"

namespace {

namespace model = lockstep::model;
namespace reference = lockstep::reference;

struct Fingerprint {
  uint64_t value = 0;

  void add(uint64_t word) { value = (std::rotl(value, 23) ^ word) * 0x9e3779b97f4a7c15; }
  void add_float(float x) { add(std::bit_cast<uint32_t>(x)); }
};

// The variants count through each feature at a different rate, so they meet in many pairs.
model::ModelConfig configuration(int variant) {
  model::ModelConfig config{.width = 72, .mlp_width = 80, .vocabulary = 131, .qkv_bias = true};
  model::AttentionConfig& attention = config.attention;
  attention.query_heads = 3;
  attention.element = static_cast<model::ElementType>(variant / 3 % 2);
  attention.cache = static_cast<model::CacheType>(variant / 4 % 3);
  if (attention.cache != model::CacheType::kElement) {
    attention.key_scale = 0.05F;
    attention.value_scale = 0.03F;
  }
  attention.position = {.scheme = static_cast<model::PositionScheme>(variant % 4),
                        .rotary_size = variant % 5 == 0 ? 32 : 0,
                        .scaling = static_cast<model::RotaryScaling>(variant / 2 % 3),
                        .factor = 3,
                        .original_context = 100,
                        .learned_positions = 100};
  if (variant % 5 == 1) {
    attention.window = 30;
    attention.sinks = 3;
    attention.position_shift = variant % 4 != 3;
  }
  return config;
}

uint64_t decode(int variant) {
  const model::ModelConfig config = configuration(variant);
  const model::Profile with_tensor_cores =
      variant < 6 ? model::Profile::kMma : model::Profile::kMma16;
  const reference::Arithmetic arithmetic{
      .profile = variant % 3 == 0 ? model::Profile::kFp32 : with_tensor_cores,
      .family = static_cast<model::TensorCoreFamily>(variant % 3 / 2)};
  const model::SamplingParams sampling{.temperature = 0.9F,
                                       .top_k = 40,
                                       .top_p = 0.95F,
                                       .min_p = 0.001F,
                                       .repetition_penalty = 1.3F,
                                       .frequency_penalty = 0.1F,
                                       .presence_penalty = 0.2F,
                                       .logprobs = 3};
  reference::Sequence sequence(
      {config, lockstep::traces::seeded_weights(config, variant), arithmetic});
  Fingerprint fingerprint;
  int32_t token = 1;
  while (sequence.length() < 70) {
    const reference::Activations activations = sequence.feed(token, reference::Logits::kCompute);
    for (const float logit : activations.logits) fingerprint.add_float(logit);
    const model::Sample sample =
        reference::sample(activations.logits, sampling, {.output = sequence.tokens()},
                          reference::draw(variant, sequence.length() - 1));
    for (const model::TokenLogprob& top : sample.top) fingerprint.add_float(top.logprob);
    token = static_cast<int32_t>(sample.token);
  }
  return fingerprint.value;
}

}  // namespace

int main() {
  for (int variant = 0; variant < 12; ++variant) std::printf("%016" PRIx64 "\n", decode(variant));
}
