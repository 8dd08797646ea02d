// The tensor cores' sum, in fp64. Every product, cut term and sum of terms fits 53 bits, so nothing
// here rounds, and infinities and NaNs take care of themselves. Exponents are held as powers of
// two.
#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <cstdint>

#include "reference/sums.h"

namespace lockstep::reference {
namespace {

using Eigen::Index;
using ExactRow = Eigen::Array<double, 1, Eigen::Dynamic>;

struct Family {
  Index block_products;
  double fraction_unit;  // 2^-F
  double least_power;    // 2^E, at the least E.
};

constexpr Family kHopper{.block_products = 16, .fraction_unit = 0x1p-25, .least_power = 0x1p-133};
constexpr Family kAmpere{.block_products = 8, .fraction_unit = 0x1p-24, .least_power = 0x1p-132};

constexpr double kLeastFp16Power = 0x1p-14;
constexpr double kLeastFp32Power = 0x1p-126;  // bf16's too.

// 2^exponent of x, or 0 for a zero, which has no say in E. It stays finite, whatever x is.
double power_of(double x, double least_power) {
  constexpr uint64_t kExponentBits = uint64_t{0x7ff} << 52;
  const auto power = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & kExponentBits);
  const double raised = power < least_power ? least_power : power;
  const double bounded = raised > 0x1p300 ? 0x1p300 : raised;
  return x == 0 ? 0 : bounded;
}

float cut_to_fp32(double x) {
  const double ulp = std::max(power_of(x, kLeastFp32Power), kLeastFp32Power) * 0x1p-23;
  return static_cast<float>(std::trunc(x / ulp) * ulp) + 0.0F;
}

// For each column, 1 / 2^(E - F): it turns a term into a count of the units that the sum keeps.
ExactRow unit_reciprocals(const Family& family, double least_input_power, const RowView& a,
                          const MatrixView& b, const Row& c) {
  ExactRow powers(c.size());
  double* const largest = powers.data();
  for (Index j = 0; j < c.size(); ++j) {
    largest[j] = std::max(family.least_power, power_of(c[j], kLeastFp32Power));
  }
  for (Index i = 0; i < a.size(); ++i) {
    const double left_power = power_of(a[i], least_input_power);
    const float* const right = b.row(i).data();
    for (Index j = 0; j < b.cols(); ++j) {
      const double power = left_power * power_of(right[j], least_input_power);
      largest[j] = power > largest[j] ? power : largest[j];
    }
  }
  return 1 / (powers * family.fraction_unit);
}

void add_block(const Family& family, double least_input_power, const RowView& a,
               const MatrixView& b, Row& c) {
  const ExactRow reciprocals = unit_reciprocals(family, least_input_power, a, b, c);
  const double* const per_unit = reciprocals.data();
  ExactRow sums(c.size());
  double* const units = sums.data();
  for (Index j = 0; j < c.size(); ++j) units[j] = std::trunc(c[j] * per_unit[j]);
  for (Index i = 0; i < a.size(); ++i) {
    const double left = a[i];
    const float* const right = b.row(i).data();
    for (Index j = 0; j < b.cols(); ++j) units[j] += std::trunc(left * right[j] * per_unit[j]);
  }
  for (Index j = 0; j < c.size(); ++j) c[j] = cut_to_fp32(units[j] / per_unit[j]);
}

}  // namespace

Row tensor_core_steps(model::TensorCoreFamily family, model::ElementType type, const RowView& a,
                      const MatrixView& b, Row c) {
  assert(a.size() == b.rows() && a.size() % 16 == 0 && c.size() == b.cols());
  const Family& rule = family == model::TensorCoreFamily::kHopper ? kHopper : kAmpere;
  const double least_power = type == model::ElementType::kFp16 ? kLeastFp16Power : kLeastFp32Power;
  const Index count = rule.block_products;
  for (Index first = 0; first < a.size(); first += count) {
    add_block(rule, least_power, a.segment(first, count), b.middleRows(first, count), c);
  }
  return c;
}

}  // namespace lockstep::reference
