#include "device/kernels/position_tables.h"

#include <bit>
#include <cmath>

namespace lockstep::device {
namespace {

constexpr double kTau = 6.283185307179586;
constexpr double kLog2E = 1.4426950408889634;

// Two fixed series, because libm's last bit differs between machines.
double series_log2(double value) {
  const int exponent = std::ilogb(value);
  const double m = std::ldexp(value, -exponent);
  const double z = (m - 1) / (m + 1);
  const double w = z * z;
  double sum = 0;
  for (int k = 19; k >= 0; --k) sum = sum * w + 1.0 / (2 * k + 1);
  return exponent + (z * sum) * 2.8853900817779268;
}

double series_exp2(double x) {
  const double whole = std::floor(x);
  const double t = (x - whole) * 0.6931471805599453;
  double sum = 1;
  for (int k = 20; k >= 1; --k) sum = 1 + (sum * t) / k;
  return std::ldexp(sum, static_cast<int>(whole));
}

double scale_frequency(double frequency, const model::PositionConfig& position) {
  if (position.scaling == model::RotaryScaling::kNone) return frequency;
  if (position.scaling == model::RotaryScaling::kLinear) return frequency / position.factor;

  const double context = position.original_context;
  const double low = position.low_frequency_factor;
  const double high = position.high_frequency_factor;
  const double wavelength = kTau / frequency;
  if (wavelength < context / high) return frequency;
  if (wavelength > context / low) return frequency / position.factor;
  const double smooth = (context / wavelength - low) / (high - low);
  return ((1 - smooth) * frequency) / position.factor + smooth * frequency;
}

}  // namespace

std::vector<uint64_t> rotary_turns(const model::AttentionConfig& config) {
  if (!model::is_rotary(config.position)) return {};
  const int32_t size = model::rotary_size(config);
  const double log_base = series_log2(config.position.base);
  std::vector<uint64_t> turns(size / 2);
  for (int32_t pair = 0; pair < size / 2; ++pair) {
    const double frequency = series_exp2(-(2.0 * pair / size) * log_base);
    turns[pair] =
        static_cast<uint64_t>(scale_frequency(frequency, config.position) / kTau * 0x1p64);
  }
  return turns;
}

std::vector<float> alibi_slopes(const model::AttentionConfig& config) {
  if (config.position.scheme != model::PositionScheme::kAlibi) return {};
  const auto whole =
      static_cast<int32_t>(std::bit_floor(static_cast<uint32_t>(config.query_heads)));
  std::vector<float> slopes(config.query_heads);
  for (int32_t head = 0; head < config.query_heads; ++head) {
    const double steps = head < whole ? -8.0 * (head + 1) : -4.0 * (2 * (head - whole) + 1);
    slopes[head] = static_cast<float>(series_exp2(steps / whole) * kLog2E);
  }
  return slopes;
}

}  // namespace lockstep::device
