#include "reference/numbers.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace lockstep::reference {
namespace {

using model::CacheType;
using model::ElementType;

constexpr Element kElementNan = 0x7fff;  // In both types.
constexpr Code kFp8Nan = 0x7f;
constexpr Code kFp8Sign = 0x80;

Element to_bf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t odd = (bits >> 16) & 1;
  return (bits + 0x7fff + odd) >> 16;
}

Code to_int8(float x) {
  const float bounded = std::isnan(x) ? 0 : std::min(std::max(x, -127.0F), 127.0F);
  const auto rounded = static_cast<int32_t>(std::nearbyint(bounded));
  return static_cast<uint8_t>(rounded);
}

// Codes count upward in steps of an eighth of the binade, so a carry lands on the next binade.
Code to_fp8(float x) {
  const float magnitude = std::abs(x) < 448 ? std::abs(x) : 448;
  const int exponent = (std::bit_cast<int32_t>(std::max(magnitude, 0x1p-6F)) >> 23) - 127;
  const auto per_eighth = std::bit_cast<float>((127 + 3 - exponent) << 23);
  const auto eighths = static_cast<int>(std::nearbyint(magnitude * per_eighth));
  return std::isnan(x) ? kFp8Nan
                       : (std::signbit(x) ? kFp8Sign : 0) | (8 * (exponent + 6) + eighths);
}

float from_fp8(Code code) {
  const int magnitude = code & ~kFp8Sign;
  if (magnitude == kFp8Nan) return std::numeric_limits<float>::quiet_NaN();
  const int binade = std::max(magnitude / 8 - 1, 0);
  const float value = std::ldexp(static_cast<float>(magnitude - 8 * binade), binade - 9);
  return (code & kFp8Sign) != 0 ? -value : value;
}

std::vector<float> tabulate(size_t count, float (*value_of)(Code)) {
  std::vector<float> table(count);
  for (size_t code = 0; code < count; ++code) table[code] = value_of(code);
  return table;
}

}  // namespace

float widen(ElementType type, Element element) {
  if (type == ElementType::kBf16) return std::bit_cast<float>(uint32_t{element} << 16);
  return Eigen::numext::bit_cast<Eigen::half>(element);
}

std::vector<float> widen(ElementType type, std::span<const Element> elements) {
  std::vector<float> numbers(elements.size());
  std::ranges::transform(elements, numbers.begin(), [&](Element e) { return widen(type, e); });
  return numbers;
}

Element to_element(ElementType type, float x) {
  if (std::isnan(x)) return kElementNan;
  if (type == ElementType::kBf16) return to_bf16(x);
  return Eigen::numext::bit_cast<Element>(Eigen::half(x));
}

std::vector<Element> to_elements(ElementType type, std::span<const float> numbers) {
  std::vector<Element> elements(numbers.size());
  if (type == ElementType::kBf16) {
    std::ranges::transform(numbers, elements.begin(), to_bf16);
  } else {
    using Halves = Eigen::Array<Eigen::half, Eigen::Dynamic, 1>;
    Halves::Map(reinterpret_cast<Eigen::half*>(elements.data()), std::ssize(numbers)) =
        Eigen::ArrayXf::Map(numbers.data(), std::ssize(numbers)).cast<Eigen::half>();
  }
  for (size_t i = 0; i < numbers.size(); ++i)
    elements[i] = std::isnan(numbers[i]) ? kElementNan : elements[i];
  return elements;
}

std::vector<Code> store(ElementType element, CacheType cache, std::span<const float> numbers,
                        float scale) {
  if (cache == CacheType::kElement) return to_elements(element, numbers);

  const float reciprocal = 1 / scale;
  std::vector<Code> codes(numbers.size());
  if (cache == CacheType::kInt8) {
    std::ranges::transform(numbers, codes.begin(),
                           [=](float x) { return to_int8(x * reciprocal); });
  } else {
    std::ranges::transform(numbers, codes.begin(), [=](float x) { return to_fp8(x * reciprocal); });
  }
  return codes;
}

std::vector<Code> store_keys(const model::AttentionConfig& config, std::span<const float> keys) {
  return store(config.element, config.cache, keys, config.key_scale);
}

std::vector<Code> store_values(const model::AttentionConfig& config,
                               std::span<const float> values) {
  return store(config.element, config.cache, values, config.value_scale);
}

std::span<const float> code_values(ElementType element, CacheType cache) {
  static const auto fp16 = tabulate(65'536, [](Code c) { return widen(ElementType::kFp16, c); });
  static const auto bf16 = tabulate(65'536, [](Code c) { return widen(ElementType::kBf16, c); });
  static const auto int8 = tabulate(256, [](Code c) -> float { return static_cast<int8_t>(c); });
  static const auto fp8 = tabulate(256, from_fp8);
  if (cache == CacheType::kInt8) return int8;
  if (cache == CacheType::kFp8) return fp8;
  return element == ElementType::kFp16 ? fp16 : bf16;
}

}  // namespace lockstep::reference
