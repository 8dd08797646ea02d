// The contract's product, norm and gate, each on one row.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/config.h"
#include "reference/attention.h"
#include "reference/numbers.h"

namespace lockstep::reference {

// A matrix of weights, and the arithmetic that multiplies by it.
class Projection {
 public:
  // `weights` is row-major [outputs, inputs].
  Projection(Arithmetic arithmetic, model::ElementType type, std::span<const Element> weights,
             int32_t inputs);

  // The outputs from `first` on, `count` of them.
  [[nodiscard]] std::vector<float> product(std::span<const float> x, int32_t first,
                                           int32_t count) const;
  [[nodiscard]] std::vector<float> product(std::span<const float> x) const {
    return product(x, 0, outputs_);
  }

 private:
  Arithmetic arithmetic_;
  model::ElementType type_;
  int32_t outputs_;
  int32_t padded_inputs_;          // A whole number of tensor-core steps.
  std::vector<float> transposed_;  // [padded_inputs, outputs]
};

std::vector<float> norm(std::span<const float> x, std::span<const float> weight, float epsilon);

// silu(gate) x up, where the row holds the gate and then the up projection.
std::vector<float> gate(std::span<const float> gate_up);

}  // namespace lockstep::reference
