#include "harness/variants/accuracy.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "reference/oracle.h"

namespace lockstep::variants {
namespace {

// One fp32 operation, whether it rounds or truncates.
constexpr double kStep = 0x1p-23;

double roundoff(lockstep_type type) {
  if (type == LOCKSTEP_FP32) return kStep;
  return type == LOCKSTEP_FP16 ? 0x1p-11 : 0x1p-8;
}

// What rounding a tiny number can cost, however tiny it is.
double underflow(lockstep_type type) { return type == LOCKSTEP_FP16 ? 0x1p-25 : 0x1p-126; }

// How far the weights and the partial outputs may stray, relatively.
double relative_error(const lockstep_attention& kernel, const model::AttentionConfig& config,
                      int32_t length, double scores) {
  const double weights =
      std::expm1((2 * roundoff(kernel.score_type) + (config.head_size + 16) * kStep) * scores +
                 roundoff(kernel.weight_type) + (length + 32) * kStep);
  if (weights >= 0.5) return std::numeric_limits<double>::infinity();
  return weights / (1 - weights) + 3 * roundoff(kernel.partial_type);
}

double bound(const lockstep_attention& kernel, const model::AttentionConfig& config, int32_t length,
             const reference::ExactAttention& exact, size_t element) {
  const double scores = exact.score_magnitude[element / config.head_size];
  const double size = std::abs(exact.output[element]);
  const double average = exact.value_magnitude[element];
  const double error =
      relative_error(kernel, config, length, scores) * (average + size) +
      length * underflow(kernel.weight_type) * (exact.largest_value[element] + size) +
      3 * underflow(kernel.partial_type);
  return error + reference::ulp(config.element, size + error) / 2;
}

}  // namespace

double relative_bound(const lockstep_attention& kernel, const model::AttentionConfig& config,
                      int32_t length, double scores) {
  return 2 * relative_error(kernel, config, length, scores) + reference::ulp(config.element, 1) / 2;
}

Accuracy measure_accuracy(const lockstep_attention& kernel, const model::AttentionConfig& config,
                          const runner::CaseRow& row, std::span<const reference::Element> output) {
  const auto exact = reference::attend_exactly(config, row.query, {row.keys, row.values});
  Accuracy accuracy;
  double worst_excess = 1;
  for (int32_t element = 0; element < std::ssize(output); ++element) {
    const double allowed = bound(kernel, config, row.length, exact, element);
    if (!std::isfinite(allowed)) continue;
    ++accuracy.elements_bounded;
    const double given = reference::widen(config.element, output[element]);
    const double excess = std::isnan(given) ? std::numeric_limits<double>::infinity()
                                            : std::abs(given - exact.output[element]) / allowed;
    if (excess <= worst_excess) continue;
    worst_excess = excess;
    accuracy.worst = {
        element, fmt::format("head {}, element {}\n  fp64     {:.9g}\n  variant  {:#06x}  {:.9g}\n"
                             "  its declared types explain an error of {:.3g}",
                             element / config.head_size, element % config.head_size,
                             exact.output[element], output[element], given, allowed)};
  }
  return accuracy;
}

}  // namespace lockstep::variants
