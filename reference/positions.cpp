#include "reference/positions.h"

#include <array>
#include <bit>
#include <cmath>

#include "reference/functions.h"

namespace lockstep::reference {
namespace {

constexpr double kTau = 6.283185307179586;

double scale_frequency(const model::PositionConfig& config, double f) {
  if (config.scaling == model::RotaryScaling::kNone) return f;
  if (config.scaling == model::RotaryScaling::kLinear) return f / config.factor;

  const double wavelength = kTau / f;
  const double context = config.original_context;
  const double low = config.low_frequency_factor;
  const double high = config.high_frequency_factor;
  if (wavelength < context / high) return f;
  if (wavelength > context / low) return f / config.factor;
  const double s = (context / wavelength - low) / (high - low);
  return ((1 - s) * f) / config.factor + s * f;
}

struct Angle {
  float cos;
  float sin;
};

Angle angle_of(uint64_t turns) {
  constexpr std::array kCosine{1.0F, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320};
  constexpr std::array kSine{-1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880};

  const auto u = static_cast<uint32_t>(turns >> 32);
  const uint32_t quadrant = (u + (1U << 29)) >> 30;
  const auto rest = static_cast<float>(static_cast<int32_t>(u - (quadrant << 30)));
  const float a = rest * 1.4629180792671596e-9F;
  const float b = a * a;
  const float c = horner(kCosine, b);
  const float s = std::fma(a * b, horner(kSine, b), a);
  const Angle in_half_turn = quadrant % 2 == 0 ? Angle{c, s} : Angle{-s, c};
  return quadrant < 2 ? in_half_turn : Angle{-in_half_turn.cos, -in_half_turn.sin};
}

}  // namespace

Rotary::Rotary(const model::AttentionConfig& config)
    : head_size_(config.head_size),
      interleaved_(config.position.scheme == model::PositionScheme::kRotaryInterleaved) {
  if (!model::is_rotary(config.position)) return;
  const int32_t r = model::rotary_size(config);
  for (int32_t i = 0; i < r / 2; ++i) {
    const double f = exp2d(-(2.0 * i / r) * log2d(config.position.base));
    turns_.push_back(static_cast<uint64_t>((scale_frequency(config.position, f) / kTau) * 0x1p64));
  }
}

void Rotary::rotate(std::span<float> heads, int32_t position) const {
  const size_t pairs = turns_.size();
  std::vector<Angle> angles(pairs);
  for (size_t i = 0; i < pairs; ++i) angles[i] = angle_of(position * turns_[i]);

  for (size_t head = 0; head < heads.size(); head += head_size_) {
    for (size_t i = 0; i < pairs; ++i) {
      float& first = heads[head + (interleaved_ ? 2 * i : i)];
      float& second = heads[head + (interleaved_ ? 2 * i + 1 : i + pairs)];
      const float x = first;
      const float y = second;
      first = std::fma(x, angles[i].cos, -(y * angles[i].sin));
      second = std::fma(y, angles[i].cos, x * angles[i].sin);
    }
  }
}

double alibi_slope(int32_t head, int32_t query_heads) {
  const auto n = static_cast<int32_t>(std::bit_floor(static_cast<uint32_t>(query_heads)));
  return head < n ? exp2d(-8.0 * (head + 1) / n) : exp2d(-4.0 * (2 * (head - n) + 1) / n);
}

}  // namespace lockstep::reference
