// How far a card's approximation may lie from the simulator's, which is the host library's result.
#pragma once

#include <cstdint>

#include "harness/qualify/forms/forms.h"

namespace lockstep::qualify {

// The PTX manual's bound, and one unit in the last place for the simulator's own rounding. Where
// the manual gives no bound, any number passes, but not a NaN.
class Bound {
 public:
  explicit Bound(const Form& form);

  [[nodiscard]] bool admits(const Operands& operands, uint64_t recorded, uint64_t simulated) const;

 private:
  [[nodiscard]] bool admits_value(double last_source, double recorded, double simulated) const;

  const Form& form_;
  bool flushes_;
  double (*error_)(double last_source, double result, double ulp) = nullptr;
};

}  // namespace lockstep::qualify
