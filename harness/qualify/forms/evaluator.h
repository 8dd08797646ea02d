// Runs forms that have the same sources, all in one kernel.
#pragma once

#include <span>
#include <vector>

#include "harness/qualify/forms/forms.h"
#include "harness/qualify/launch.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {

std::string module_of(std::span<const Form> forms);

class Evaluator {
 public:
  explicit Evaluator(std::span<const Form> forms, unsigned cluster_blocks = 0);

  // For each form, a result for each case.
  [[nodiscard]] std::vector<Words> run(std::span<const Operands> cases) const;

 private:
  LoadedKernel kernel_;
  size_t form_count_;
  unsigned cluster_blocks_;
};

}  // namespace lockstep::qualify
