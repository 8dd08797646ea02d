#include "harness/qualify/forms/operands.h"

#include <algorithm>
#include <cmath>

#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

constexpr FloatFormat kHalf{5, 10};
constexpr FloatFormat kBrain{8, 7};

constexpr OperandType kTypes[] = {
    {"pred", 1},
    {"count", 32},
    {"b8", 8},
    {"u8", 8},
    {"s8", 8},
    {"b16", 16},
    {"u16", 16},
    {"s16", 16},
    {"b32", 32},
    {"u32", 32},
    {"s32", 32},
    {"b64", 64},
    {"u64", 64},
    {"s64", 64},
    {"u16x2", 16, {}, 2},
    {"s16x2", 16, {}, 2},
    {"f16", 16, kHalf},
    {"f16x2", 16, kHalf, 2},
    {"bf16", 16, kBrain},
    {"bf16x2", 16, kBrain, 2},
    {"f32", 32, {8, 23}},
    {"tf32", 32, {8, 23}},
    {"f64", 64, {11, 52}},
    {"e4m3", 8, {4, 3}},
    {"e5m2", 8, {5, 2}},
    {"e4m3x2", 8, {4, 3}, 2},
    {"e5m2x2", 8, {5, 2}, 2},
};

uint64_t low_ones(int bits) { return UINT64_MAX >> (64 - bits); }

// In each list, those that matter most come first.
Words float_edges(const FloatFormat& format) {
  const uint64_t minus = format.sign_bit();
  const uint64_t one = format.encode(1);
  const uint64_t infinity = format.code(format.top_exponent(), 0);
  const uint64_t least_normal = format.code(1, 0);
  const uint64_t quiet_nan = infinity | least_normal / 2 | 1;
  Words edges = {0,
                 minus,
                 one,
                 quiet_nan,
                 infinity,
                 minus | infinity,
                 1,
                 infinity - 1,
                 format.encode(-1.5),
                 least_normal,
                 minus | infinity | 1,
                 minus | (least_normal - 1),
                 one + 1,
                 one - 1,
                 minus | one,
                 minus | 1,
                 minus | (infinity - 1),
                 minus - 1,
                 least_normal + 1};
  // Ties, and the ends of every type that a conversion can give.
  for (const double value : {0.5,           2.5,
                             3.0,           0x1p126,
                             0x1.8p126,     1.5,
                             127.5,         128.5,
                             255.5,         448.0,
                             464.0,         465.0,
                             32767.5,       32768.5,
                             57344.0,       61440.0,
                             65504.0,       65520.0,
                             65535.5,       0x1p31,
                             0x1.fffffep30, 0x1p32,
                             0x1p63,        0x1p64,
                             0x1.ffp127,    0x1.ffffffp127,
                             0x1p-9,        0x1p-10,
                             0x1p-14,       0x1.ffep-15,
                             0x1p-17,       0x1p-24,
                             0x1p-25,       0x1.8p-24,
                             0x1p-134,      0x1p-149,
                             0x1p-150,      0x1.ffffffp-127,
                             0x1.002p0,     0x1.01p0,
                             0x1.000001p0,  126.0,
                             149.0}) {
    edges.insert(edges.end(), {format.encode(value), format.encode(-value)});
  }
  return edges;
}

Words integer_edges(int bits) {
  const uint64_t ones = low_ones(bits);
  const uint64_t top = ones / 2 + 1;
  Words edges = {0, 1, ones, top, top - 1, 2, ones - 1, top + 1, ones / 3, 7};
  for (const int power : {8, 16, 24, 32, 7, 15, 23, 31, 11, 53}) {
    const uint64_t value = uint64_t{1} << power;
    for (const uint64_t near : {value - 1, value, value + 1, 0 - value, 0 - value - 1}) {
      if (power < bits) edges.push_back(near & ones);
    }
  }
  return edges;
}

Words edges_of(const OperandType& type) {
  if (type.name == "pred") return {0, 1};
  if (type.name == "count")
    return {0, 1, 31, 32, 8, 129, 33, 63, 64, 256, 255, 15, 16, 24, UINT32_MAX};
  const Words low = type.is_float() ? float_edges(type.format) : integer_edges(type.element_bits);
  Words edges = low;
  for (size_t index = 0; type.elements == 2 && index < low.size(); ++index) {
    edges[index] |= low[(index * 5 + 3) % 12] << type.element_bits;
  }
  return edges;
}

// Most lie near 1, so that sums cancel and conversions are in range. Short fractions make ties.
uint64_t seeded_float(const FloatFormat& format, Random& random) {
  const uint64_t choice = random();
  const uint64_t bits = random() & (2 * format.sign_bit() - 1);
  const auto spread = static_cast<int>(choice >> 8 & 63);
  const int exponents[] = {format.bias() + spread % 8 - 4,
                           format.bias() + spread % 8 - 4,
                           format.bias() + spread % 32 - 16,
                           format.bias() + spread,
                           spread % 4,
                           format.top_exponent() - 1 - spread % 4};
  if (choice % 8 >= std::size(exponents)) return bits;
  const uint64_t cut = (choice >> 16) % 4 == 0 ? (choice >> 24) % format.fraction_bits : 0;
  return (bits & format.sign_bit()) |
         format.code(std::min(exponents[choice % 8], format.top_exponent() - 1),
                     bits >> cut << cut);
}

uint64_t seeded_element(const OperandType& type, Random& random) {
  if (type.is_float()) return seeded_float(type.format, random);
  const uint64_t choice = random();
  if (type.name == "count" && choice % 16 != 0) return (choice >> 8) % (choice % 16 < 3 ? 256 : 72);
  const uint64_t ones = low_ones(type.element_bits);
  const uint64_t bits = random() & ones;
  if (choice % 2 == 0) return bits;
  const uint64_t small = bits >> (choice >> 8) % type.element_bits;
  return (choice & 2) != 0 ? small : (0 - small) & ones;
}

}  // namespace

uint64_t FloatFormat::code(int exponent, uint64_t fraction) const {
  return static_cast<uint64_t>(std::clamp(exponent, 0, top_exponent())) << fraction_bits |
         (fraction & fraction_mask());
}

uint64_t FloatFormat::encode(double value) const {
  const uint64_t sign = std::signbit(value) ? sign_bit() : 0;
  if (value == 0) return sign;
  const int exponent = std::ilogb(value) + bias();
  if (exponent >= top_exponent()) return sign | code(exponent, 0);
  const double units = std::ldexp(std::abs(value), fraction_bits + bias() - std::max(exponent, 1));
  return sign | code(exponent, static_cast<uint64_t>(units));
}

double FloatFormat::decode(uint64_t code) const {
  const auto exponent = static_cast<int>(code >> fraction_bits & top_exponent());
  const uint64_t fraction = code & fraction_mask();
  const uint64_t units = exponent == 0 ? fraction : fraction + fraction_mask() + 1;
  double magnitude =
      std::ldexp(static_cast<double>(units), std::max(exponent, 1) - bias() - fraction_bits);
  if (exponent == top_exponent()) magnitude = fraction == 0 ? INFINITY : NAN;
  return (code & sign_bit()) != 0 ? -magnitude : magnitude;
}

const OperandType* find_type(std::string_view name) {
  const OperandType* found = std::ranges::find(kTypes, name, &OperandType::name);
  return found == std::end(kTypes) ? nullptr : found;
}

std::vector<Operands> edge_cases(Sources sources) {
  constexpr std::array<size_t, 5> kValuesOfEach = {2, 128, 24, 10, 6};
  std::vector<Operands> cases(1);
  for (size_t index = 0; index < sources.size(); ++index) {
    Words edges = edges_of(*sources[index]);
    edges.resize(std::min(edges.size(), kValuesOfEach.at(sources.size())));
    std::vector<Operands> wider;
    for (Operands operands : cases) {
      for (const uint64_t edge : edges) {
        operands.at(index) = edge;
        wider.push_back(operands);
      }
    }
    cases = std::move(wider);
  }
  return cases;
}

std::vector<Operands> seeded_cases(Sources sources, size_t count) {
  Random random(count);
  std::vector<Operands> cases(count);
  const size_t stride = std::max<size_t>(1, 65536 / count);
  for (size_t index = 0; index < count; ++index) {
    for (size_t source = 0; source < sources.size(); ++source) {
      const OperandType& type = *sources[source];
      for (int element = 0; element < type.elements; ++element) {
        cases[index].at(source) |= seeded_element(type, random) << (element * type.element_bits);
      }
    }
    if (!sources.empty() && sources[0]->bits() == 16) {
      cases[index][0] = (index * stride + index % stride) & UINT16_MAX;
    }
  }
  return cases;
}

}  // namespace lockstep::qualify
