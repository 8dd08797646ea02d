#include "reference/layers.h"

#include <cmath>

#include "reference/functions.h"
#include "reference/sums.h"

namespace lockstep::reference {
namespace {

constexpr int32_t kStepInputs = 16;

std::vector<float> to_vector(const Row& row) { return {row.data(), row.data() + row.size()}; }

}  // namespace

Projection::Projection(Arithmetic arithmetic, model::ElementType type,
                       std::span<const Element> weights, int32_t inputs)
    : arithmetic_(arithmetic),
      type_(type),
      outputs_(static_cast<int32_t>(std::ssize(weights) / inputs)),
      padded_inputs_((inputs + kStepInputs - 1) / kStepInputs * kStepInputs),
      transposed_(static_cast<size_t>(padded_inputs_) * outputs_) {
  const std::vector<float> numbers = widen(type, weights);
  Eigen::Map<Matrix>(transposed_.data(), inputs, outputs_) =
      Eigen::Map<const Matrix>(numbers.data(), outputs_, inputs).transpose();
}

std::vector<float> Projection::product(std::span<const float> x, int32_t first,
                                       int32_t count) const {
  const Eigen::Map<const Matrix> all(transposed_.data(), padded_inputs_, outputs_);
  if (arithmetic_.profile != model::Profile::kMma16) {
    return to_vector(reference::product(as_row(x), all.block(0, first, std::ssize(x), count)));
  }
  std::vector<float> rounded = widen(type_, to_elements(type_, x));
  rounded.resize(padded_inputs_);
  return to_vector(tensor_core_steps(arithmetic_.family, type_, as_row(rounded),
                                     all.middleCols(first, count), Row::Zero(count)));
}

std::vector<float> norm(std::span<const float> x, std::span<const float> weight, float epsilon) {
  const float mean = sum_of_squares(as_row(x)) / static_cast<float>(x.size());
  const float r = 1 / std::sqrt(mean + epsilon);
  return to_vector((as_row(x) * r) * as_row(weight));
}

std::vector<float> gate(std::span<const float> gate_up) {
  const size_t width = gate_up.size() / 2;
  return to_vector(as_row(gate_up.first(width)).unaryExpr(&silu) * as_row(gate_up.last(width)));
}

}  // namespace lockstep::reference
