// Arithmetic on floats of every width. An .approx instruction gives the host library's result,
// which is well within the error that PTX allows.
#include <cassert>
#include <cmath>
#include <numbers>

#include "harness/simulator/events/debug_checks.h"

#include "harness/simulator/exec/instructions/decoders.h"
#include "harness/simulator/exec/instructions/float_formats.h"
#include "harness/simulator/exec/instructions/float_steps.h"

namespace lockstep::sim::exec {
namespace {

template <typename T>
T add(T a, T b) {
  return canonical(a + b);
}
template <typename T>
T sub(T a, T b) {
  return canonical(a - b);
}
template <typename T>
T mul(T a, T b) {
  return canonical(a * b);
}
template <typename T>
T div(T a, T b) {
  return canonical(a / b);
}
template <typename T>
T fma(T a, T b, T c) {
  return canonical(std::fma(a, b, c));
}
template <typename T>
T rcp(T a) {
  return canonical(1 / a);
}
template <typename T>
T sqrt(T a) {
  return canonical(std::sqrt(a));
}
template <typename T>
T rsqrt(T a) {
  return canonical(static_cast<T>(1 / std::sqrt(double{a})));
}
template <typename T>
T abs(T a) {
  return std::abs(a);
}
template <typename T>
T neg(T a) {
  return -a;
}
template <typename T>
T copysign(T sign, T magnitude) {
  return std::copysign(magnitude, sign);
}

float ex2(float a) { return canonical(std::exp2(a)); }

// Every softmax is made of these, and the host library takes one at a time. A polynomial in double
// precision gives the same float, unless the result lies very near a tie. The library takes those.
void ex2_of_row(void* result, const void* source, const void*, const void*, const void*) {
  constexpr double kIntegerShift = 0x1.8p52;
  constexpr int kDegree = 9;
  constexpr uint32_t kTie = 1U << 28;  // in the bits that a float drops
  constexpr uint32_t kMargin = 1U << 21;
  static constexpr std::array kTaylor = [] {
    std::array<double, kDegree + 1> terms = {1};
    for (int n = 1; n <= kDegree; ++n) terms[n] = terms[n - 1] * std::numbers::ln2 / n;
    return terms;
  }();
  const Row<float> powers = *static_cast<const Row<float>*>(source);
  Row<float>& results = *static_cast<Row<float>*>(result);
  // A warp often shares one score, or each of its halves does.
  constexpr uint32_t kHalf = kWarpSize / 2;
  uint32_t differences = 0;
  for (uint32_t lane = 0; lane < kHalf; ++lane) {
    differences |= std::bit_cast<uint32_t>(powers[lane]) ^ std::bit_cast<uint32_t>(powers[0]);
    differences |=
        std::bit_cast<uint32_t>(powers[kHalf + lane]) ^ std::bit_cast<uint32_t>(powers[kHalf]);
  }
  if (differences == 0) {
    std::fill_n(results.begin(), kHalf, ex2(powers[0]));
    std::fill_n(results.begin() + kHalf, kHalf, ex2(powers[kHalf]));
    return;
  }
  LaneMask doubtful = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const float power = powers[lane];
    const double bounded = power > -160 ? power : -160;
    const double shifted = bounded + kIntegerShift;
    const double fraction = bounded - (shifted - kIntegerShift);
    double sum = kTaylor[kDegree];
#pragma GCC unroll 9
    for (int n = kDegree - 1; n >= 0; --n) sum = std::fma(sum, fraction, kTaylor[n]);
    const uint64_t bits = std::bit_cast<uint64_t>(sum) + (std::bit_cast<uint64_t>(shifted) << 52);
    results[lane] = static_cast<float>(std::bit_cast<double>(bits));
    const bool is_near_tie =
        (static_cast<uint32_t>(bits) - kTie + kMargin) % (2 * kTie) < 2 * kMargin;
    const bool is_ordinary = ((power >= -126) & (power < 127)) | (power < -151);
    doubtful |= kLaneBits[lane] & -static_cast<LaneMask>(is_near_tie | !is_ordinary);
  }
  for (const uint32_t lane : LanesOf(doubtful)) results[lane] = ex2(powers[lane]);
  for (uint32_t lane = 0; kDebugChecks && lane < kWarpSize; ++lane) {
    assert(std::bit_cast<uint32_t>(results[lane]) == std::bit_cast<uint32_t>(ex2(powers[lane])));
  }
}

float lg2(float a) { return canonical(std::log2(a)); }
float sin(float a) { return canonical(std::sin(a)); }
float cos(float a) { return canonical(std::cos(a)); }
float tanh(float a) { return canonical(std::tanh(a)); }

// It multiplies by the reciprocal, which is taken as zero for the largest divisors.
float div_approx(float a, float b) {
  return canonical(std::abs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b);
}

// A number wins over a NaN, and -0 is below +0.
template <typename T>
T min(T a, T b) {
  const bool first = (a < b) | std::isnan(b) | ((a == b) & (std::copysign(T{1}, a) < 0));
  return canonical(first ? a : b);
}

template <typename T>
T max(T a, T b) {
  const bool first = (a > b) | std::isnan(b) | ((a == b) & (std::copysign(T{1}, b) < 0));
  return canonical(first ? a : b);
}

template <auto kFunction>
float or_nan(float a, float b) {
  return std::isunordered(a, b) ? std::bit_cast<float>(kCanonicalNan) : kFunction(a, b);
}

// It compares magnitudes, and the result has the sign of a product.
template <auto kFunction>
float with_xor_of_signs(float a, float b) {
  const float result = kFunction(std::abs(a), std::abs(b));
  return !std::isnan(result) && std::signbit(a) != std::signbit(b) ? -result : result;
}

// Single precision has more than twice the bits of the 16-bit formats, so rounding twice does no
// harm to a sum or a product. It would to a fused multiply-add.
float fma_to_odd(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double c_part = sum - product;
  const double sum_error = (product - (sum - c_part)) + (c - c_part);
  const auto rounded = static_cast<float>(sum);
  return round_to_odd(rounded, (sum - rounded) + sum_error);
}

template <auto kFunction, typename... Floats>
float flushed(Floats... sources) {
  return flush_subnormal(kFunction(flush_subnormal(sources)...));
}

// These flush a result that is too small before it is rounded, though rounding would make it
// normal.
float unless_tiny(double exact, float rounded) {
  return std::abs(exact) < std::numeric_limits<float>::min() ? std::copysign(0.0F, rounded)
                                                             : rounded;
}
float mul_flushing_early(float a, float b) {
  // The sign of this is exact, even where it underflows.
  const float excess = std::fma(std::abs(a), std::abs(b), -std::numeric_limits<float>::min());
  const float product = a * b;
  const uint32_t kept =
      std::bit_cast<int32_t>(excess) < 0 && !std::isnan(product) ? 1U << 31 : UINT32_MAX;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(canonical(product)) & kept);
}
float mul_flushing_sources(float a, float b) {
  return mul_flushing_early(flush_subnormal(a), flush_subnormal(b));
}
float div_flushing_early(float a, float b) { return unless_tiny(double{a} / b, div(a, b)); }
float rcp_flushing_early(float a) { return div_flushing_early(1, a); }

// The approximations of a double read and write only its upper word.
template <auto kFunction>
double on_upper_word(double source) {
  constexpr uint64_t kUpperWord = ~uint64_t{0} << 32;
  const double result = flush_subnormal(kFunction(
      flush_subnormal(std::bit_cast<double>(std::bit_cast<uint64_t>(source) & kUpperWord))));
  return std::bit_cast<double>(std::isnan(result) ? uint64_t{kCanonicalNan} << 32
                                                  : std::bit_cast<uint64_t>(result) & kUpperWord);
}

// Fast-math builds are made of these, so they get one step each.
constexpr Definition kFlushing[] = {
    {"add", "ftz.rn?.f32", lanewise<flushed<add<float>, float, float>>},
    {"sub", "ftz.rn?.f32", lanewise<flushed<sub<float>, float, float>>},
    {"mul", "ftz.rn?.f32", lanewise<mul_flushing_sources>},
    {"fma", "ftz.rn.f32", lanewise<flushed<fma<float>, float, float, float>>},
    {"rcp", "approx.ftz.f64", lanewise<on_upper_word<rcp<double>>>},
    {"rsqrt", "approx.ftz.f64", lanewise<on_upper_word<rsqrt<double>>>},
};

constexpr Definition kFlushingEarly[] = {{"mul", "", lanewise<mul_flushing_early>},
                                         {"div", "", lanewise<div_flushing_early>},
                                         {"rcp", "", lanewise<rcp_flushing_early>}};

// Rounding and limits have been taken off by now, and so has the type.
constexpr Definition kSingle[] = {
    {"add", "", lanewise<add<float>>},
    {"sub", "", lanewise<sub<float>>},
    {"mul", "", lanewise<mul<float>>},
    {"fma", "", lanewise<fma<float>>},
    {"mad", "", lanewise<fma<float>>},
    {"div", "full?", lanewise<div<float>>},
    {"div", "approx", lanewise<div_approx>},
    {"rcp", "approx?", lanewise<rcp<float>>},
    {"sqrt", "approx?", lanewise<sqrt<float>>},
    {"rsqrt", "approx", lanewise<rsqrt<float>>},
    {"abs", "", lanewise<abs<float>>},
    {"neg", "", lanewise<neg<float>>},
    {"copysign", "", lanewise<copysign<float>>},
    {"min", "", lanewise<min<float>>},
    {"max", "", lanewise<max<float>>},
    {"min", "NaN", lanewise<or_nan<min<float>>>},
    {"max", "NaN", lanewise<or_nan<max<float>>>},
    {"min", "xorsign.abs", lanewise<with_xor_of_signs<min<float>>>},
    {"max", "xorsign.abs", lanewise<with_xor_of_signs<max<float>>>},
    {"min", "NaN.xorsign.abs", lanewise<with_xor_of_signs<or_nan<min<float>>>>},
    {"max", "NaN.xorsign.abs", lanewise<with_xor_of_signs<or_nan<max<float>>>>},
    {"ex2", "approx", {ex2_of_row, Width::k32, 1, {Width::k32}}},
    {"lg2", "approx", lanewise<lg2>},
    {"sin", "approx", lanewise<sin>},
    {"cos", "approx", lanewise<cos>},
    {"tanh", "approx", lanewise<tanh>},
};

constexpr Definition kDouble[] = {
    {"add", "", lanewise<add<double>>},           {"sub", "", lanewise<sub<double>>},
    {"mul", "", lanewise<mul<double>>},           {"fma", "", lanewise<fma<double>>},
    {"mad", "", lanewise<fma<double>>},           {"div", "", lanewise<div<double>>},
    {"rcp", "approx?", lanewise<rcp<double>>},    {"sqrt", "", lanewise<sqrt<double>>},
    {"rsqrt", "approx", lanewise<rsqrt<double>>}, {"abs", "", lanewise<abs<double>>},
    {"neg", "", lanewise<neg<double>>},           {"copysign", "", lanewise<copysign<double>>},
    {"min", "", lanewise<min<double>>},           {"max", "", lanewise<max<double>>},
};

constexpr Definition kSmall[] = {{"fma", "", lanewise<fma_to_odd>}};

// ptxas may fuse a multiply and an add unless they name their rounding.
bool is_inexact(const Opcode& opcode) {
  const std::string_view name = opcode.name();
  const bool rounds = opcode.has("rn") || opcode.has("rz") || opcode.has("rm") || opcode.has("rp");
  return opcode.has("approx") || opcode.has("full") ||
         (!rounds && (name == "add" || name == "sub" || name == "mul"));
}

void decode_arithmetic(Builder& builder) {
  const Type type = builder.opcode.take_type();
  const Rounding rounding = builder.opcode.take_rounding().value_or(Rounding::kNearest);
  const Limits limits = take_limits(builder.opcode);
  const bool small = type.kind == TypeKind::kSmallFloat;
  const LaneFunction* function = small ? builder.find(kSmall) : nullptr;
  if (limits.flush && type.name == "f32" && !builder.opcode.has("approx") &&
      !builder.opcode.has("full") &&
      (builder.opcode.name() != "mul" || rounding == Rounding::kNearest)) {
    function = builder.find(kFlushingEarly);
  }
  if (function == nullptr)
    function = type.bits == 64 ? builder.find(kDouble) : builder.find(kSingle);
  if (function == nullptr || (small && rounding != Rounding::kNearest)) throw Unsupported{};
  builder.expect_operands(function->source_count + 1);

  const auto compute_part = [&](size_t part) {
    std::array<Value, 3> sources;
    for (size_t i = 0; i < function->source_count; ++i) {
      sources[i] = read_float(builder, i + 1, type, limits.flush, part);
    }
    const Value result =
        builder.apply(*function, std::span(sources).first(function->source_count), rounding);
    return finish_float(builder, result, type, limits);
  };
  const Value low = compute_part(0);
  builder.write(0, type.is_pair() ? join_pair(builder, type, low, compute_part(1)) : low);
}

}  // namespace

void decode_float(Builder& builder) {
  if (is_inexact(builder.opcode)) builder.draft().program.inexact = true;
  if (!builder.try_decode_by(kFlushing)) decode_arithmetic(builder);
}

}  // namespace lockstep::sim::exec
