#include "device/runtime/host_sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "device/runtime/require.h"

namespace lockstep::device {
namespace {

using Wide = unsigned __int128;
using Logits = std::span<const float>;

constexpr float kLog2e = 1.4426950408889634F;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kWeightOfMaximum = 0x1p45F;

template <size_t kCount>
float horner(const std::array<float, kCount>& coefficients, float x) {
  float sum = coefficients.back();
  for (size_t i = kCount - 1; i-- > 0;) sum = std::fma(sum, x, coefficients[i]);
  return sum;
}

// For x <= 0.
float exp2_of_negative(float x) {
  constexpr std::array kCoefficients = {1.0F,         0.6931517F,   0.24015927F,
                                        0.055818677F, 0.008990996F, 0.0018793186F};
  if (x < -126) return 0;
  const float whole = std::floor(x);
  return std::ldexp(horner(kCoefficients, x - whole), static_cast<int>(whole));
}

// For t >= 1.
float natural_log(float t) {
  constexpr std::array kCoefficients = {2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
  int exponent = std::ilogb(t);
  float mantissa = std::ldexp(t, -exponent);
  if (mantissa > 1.4142135F) {
    mantissa /= 2;
    ++exponent;
  }
  const float z = (mantissa - 1) / (mantissa + 1);
  return std::fma(static_cast<float>(exponent), 0.6931472F, z * horner(kCoefficients, z * z));
}

uint64_t philox_draw(uint64_t stream_key, int32_t position) {
  std::array<uint32_t, 4> words = {static_cast<uint32_t>(position), 0, 0, 0};
  auto key_low = static_cast<uint32_t>(stream_key);
  auto key_high = static_cast<uint32_t>(stream_key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {
        static_cast<uint32_t>(second >> 32) ^ words[1] ^ key_low, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ words[3] ^ key_high, static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return uint64_t{words[1]} << 32 | words[0];
}

std::vector<float> penalise(Logits raw, const model::SamplingParams& params,
                            const History& history) {
  std::vector<float> logits(raw.begin(), raw.end());
  if (!model::has_penalties(params)) return logits;

  std::vector<bool> seen(raw.size());
  std::vector<int32_t> output_counts(raw.size());
  int32_t position = 0;
  for (const int32_t token : history.tokens) {
    require(token >= 0 && static_cast<size_t>(token) < raw.size(),
            "token {} is not in the vocabulary of {}", token, raw.size());
    seen[token] = true;
    if (position++ >= history.prompt_length) ++output_counts[token];
  }
  for (size_t token = 0; token < raw.size(); ++token) {
    if (!seen[token]) continue;
    float& logit = logits[token];
    logit = logit > 0 ? logit / params.repetition_penalty : logit * params.repetition_penalty;
    if (output_counts[token] == 0) continue;
    logit -= params.frequency_penalty * static_cast<float>(output_counts[token]);
    logit -= params.presence_penalty;
  }
  return logits;
}

model::RowStatus status_of(Logits logits) {
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); })) {
    return model::RowStatus::kInvalid;
  }
  const float maximum = std::ranges::max(logits);
  if (maximum == -kInfinity) return model::RowStatus::kInvalid;
  return maximum == kInfinity ? model::RowStatus::kInfinite : model::RowStatus::kOk;
}

std::vector<uint64_t> weigh(Logits logits, float temperature) {
  const float maximum = std::ranges::max(logits);
  const float scale = kLog2e * (1 / temperature);
  std::vector<uint64_t> weights(logits.size());
  std::ranges::transform(logits, weights.begin(), [&](float logit) {
    const float x = logit == maximum ? 0 : (logit - maximum) * scale;
    return static_cast<uint64_t>(std::llrint(kWeightOfMaximum * exp2_of_negative(x)));
  });
  return weights;
}

// Leaves the best `count` tokens, best first.
void keep_best(std::vector<int32_t>& tokens, size_t count, Logits logits) {
  const auto ranks_before = [logits](int32_t left, int32_t right) {
    return logits[left] == logits[right] ? left < right : logits[left] > logits[right];
  };
  const auto cut = tokens.begin() + static_cast<ptrdiff_t>(std::min(count, tokens.size()));
  std::partial_sort(tokens.begin(), cut, tokens.end(), ranks_before);
  tokens.erase(cut, tokens.end());
}

uint64_t total_weight(const std::vector<int32_t>& tokens, const std::vector<uint64_t>& weights) {
  uint64_t total = 0;
  for (const int32_t token : tokens) total += weights[token];
  return total;
}

// In id order. Tokens of weight zero rank last and are never drawn, so they are dropped at once.
std::vector<int32_t> filter(Logits logits, const std::vector<uint64_t>& weights,
                            const model::SamplingParams& params) {
  const auto least = static_cast<uint64_t>(std::ceil(params.min_p * kWeightOfMaximum));
  std::vector<int32_t> kept;
  for (size_t token = 0; token < weights.size(); ++token) {
    if (weights[token] > 0 && weights[token] >= least) kept.push_back(static_cast<int32_t>(token));
  }
  if (params.top_k == 0 && params.top_p == 1) return kept;

  keep_best(kept, params.top_k == 0 ? kept.size() : params.top_k, logits);
  const auto share = static_cast<uint64_t>(params.top_p * 0x1p32F);
  const auto limit = static_cast<uint64_t>(Wide{total_weight(kept, weights)} * share >> 32);
  size_t count = 1;
  for (uint64_t before = weights[kept[0]]; count < kept.size() && before < limit; ++count) {
    before += weights[kept[count]];
  }
  kept.resize(count);
  std::ranges::sort(kept);
  return kept;
}

int32_t pick(Logits logits, model::SamplingParams params, uint64_t draw) {
  if (params.temperature == 0) params = {.temperature = 1, .top_k = 1};
  const std::vector<uint64_t> weights = weigh(logits, params.temperature);
  const std::vector<int32_t> kept = filter(logits, weights, params);
  const auto target = static_cast<uint64_t>(Wide{draw} * total_weight(kept, weights) >> 64);
  size_t index = 0;
  for (uint64_t sum = weights[kept[0]]; sum <= target; sum += weights[kept[index]]) ++index;
  return kept[index];
}

void add_logprobs(Logits raw, size_t top_count, model::Sample& sample) {
  std::vector<int32_t> top(raw.size());
  std::iota(top.begin(), top.end(), 0);
  if (sample.status == model::RowStatus::kInvalid) {
    sample.logprob = std::numeric_limits<float>::quiet_NaN();
    top.resize(std::min(top_count, top.size()));
    for (const int32_t token : top) sample.top.push_back({token, sample.logprob});
    return;
  }

  const float maximum = std::ranges::max(raw);
  const uint64_t total = total_weight(top, weigh(raw, 1));
  const float log_total = natural_log(static_cast<float>(total) / kWeightOfMaximum);
  const auto logprob = [&](int64_t token) {
    return (raw[token] == maximum ? 0 : raw[token] - maximum) - log_total;
  };
  sample.logprob = logprob(sample.token);
  keep_best(top, top_count, raw);
  for (const int32_t token : top) sample.top.push_back({token, logprob(token)});
}

}  // namespace

model::Sample sample_on_host(std::span<const float> logits, const model::SamplingParams& params,
                             uint64_t stream_key, int32_t position, const History& history) {
  require(!logits.empty(), "there are no logits to sample from");
  model::validate(params);
  const std::vector<float> penalised = penalise(logits, params, history);
  model::Sample sample{.status = status_of(penalised)};
  if (sample.status != model::RowStatus::kInvalid) {
    sample.token = pick(penalised, params, philox_draw(stream_key, position));
  }
  if (params.logprobs != model::kNoLogprobs) add_logprobs(logits, params.logprobs, sample);
  return sample;
}

}  // namespace lockstep::device
