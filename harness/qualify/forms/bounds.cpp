#include "harness/qualify/forms/bounds.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <numbers>

#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

constexpr double kUnbounded = INFINITY;

template <int kUlps>
double ulps(double /*source*/, double /*result*/, double ulp) {
  return kUlps * ulp;
}

// Each bound is 2 to the power of minus this many thousandths.
template <int kThousandths>
double absolute(double /*source*/, double /*result*/, double /*ulp*/) {
  static const double bound = std::exp2(kThousandths / -1000.0);
  return bound;
}

template <int kThousandths>
double relative(double source, double result, double ulp) {
  return std::abs(result) * absolute<kThousandths>(source, result, ulp);
}

double of_logarithm(double source, double result, double ulp) {
  return (source > 0.5 && source < 2 ? absolute<22'000> : relative<22'000>)(source, result, ulp);
}

// The manual has 2^-20.5 within one turn, but cosines reach 2^-20.43 in bcarlet/ptx-math, a model
// that its author checked against cards on every input.
double of_circular(double source, double result, double ulp) {
  const double half_turns = std::abs(source) / std::numbers::pi;
  if (half_turns > 100) return kUnbounded;
  return (half_turns <= 2 ? absolute<20'400> : absolute<14'700>)(source, result, ulp);
}

double of_fast_quotient(double divisor, double /*result*/, double ulp) {
  return std::abs(divisor) < 0x1p-126 ? kUnbounded : 2 * ulp;
}

struct Documented {
  std::string_view start;  // Of the opcode.
  std::string_view part;
  double (*error)(double last_source, double result, double ulp);
};

// The first that fits. The manual gives none for f64: those that read only the upper word get two
// of its units, and the other gets the bound of f32.
constexpr Documented kBounds[] = {{"ex2", ".bf16", relative<7'000>},
                                  {"ex2", ".f16", relative<9'900>},
                                  {"tanh", ".bf16", absolute<8'000>},
                                  {"tanh", ".f16", absolute<10'987>},
                                  {"r", ".ftz.f64", relative<19'000>},
                                  {"ex2", "", ulps<2>},
                                  {"lg2", "", of_logarithm},
                                  {"sin", "", of_circular},
                                  {"cos", "", of_circular},
                                  {"tanh", "", relative<11'000>},
                                  {"rcp", "", ulps<1>},
                                  {"rsqrt", "", relative<22'900>},
                                  {"sqrt", "", relative<23'000>},
                                  {"div.full", "", ulps<2>},
                                  {"div.approx", "", of_fast_quotient}};

}  // namespace

Bound::Bound(const Form& form) : form_(form), flushes_(contains(form.name, ".ftz")) {
  const Documented* found = std::ranges::find_if(kBounds, [&](const Documented& each) {
    return form.name.starts_with(each.start) && contains(form.name, each.part);
  });
  assert(found != std::end(kBounds));
  error_ = found->error;
}

bool Bound::admits(const Operands& operands, uint64_t recorded, uint64_t simulated) const {
  const OperandType& type = *form_.result;
  if (recorded == simulated) return true;
  if (type.bits() < 64 && recorded >> type.bits() != 0) return false;
  for (int shift = 0; shift < type.bits(); shift += type.element_bits) {
    const auto value = [&](uint64_t bits) { return type.format.decode(bits >> shift); };
    if (!admits_value(value(operands.at(form_.sources.size() - 1)), value(recorded),
                      value(simulated))) {
      return false;
    }
  }
  return true;
}

bool Bound::admits_value(double last_source, double recorded, double simulated) const {
  const FloatFormat& format = form_.result->format;
  const double least_normal = std::ldexp(1, 1 - format.bias());
  if (std::isnan(recorded) || std::isnan(simulated)) {
    return std::isnan(recorded) && std::isnan(simulated);
  }
  if (recorded == simulated) return std::signbit(recorded) == std::signbit(simulated);
  // The manual lists the exact result for each of these.
  if (last_source == 0 || !std::isfinite(last_source)) return false;
  if (flushes_ && std::abs(last_source) < least_normal) return false;

  // An infinity counts as the number after the largest.
  const auto finite = [&](double value) {
    return std::isinf(value)
               ? std::copysign(std::ldexp(1, std::min(format.bias() + 1, 1023)), value)
               : value;
  };
  recorded = finite(recorded);
  simulated = finite(simulated);
  // Where one side has flushed, it may have come just short of a normal number.
  if (flushes_ && recorded == 0) recorded = std::clamp(simulated, -least_normal, least_normal);
  if (flushes_ && simulated == 0) simulated = std::clamp(recorded, -least_normal, least_normal);
  const double ulp =
      std::ldexp(1, std::ilogb(std::max(std::abs(simulated), least_normal)) - format.fraction_bits);
  return std::abs(recorded - simulated) <= error_(last_source, simulated, ulp) + ulp;
}

}  // namespace lockstep::qualify
