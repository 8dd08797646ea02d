#include "harness/qualify/forms/evaluator.h"

#include <algorithm>
#include <cstring>

namespace lockstep::qualify {

std::string module_of(std::span<const Form> forms) {
  std::vector<std::string> codes;
  for (const Form& form : forms) codes.push_back(form.code);
  return kernel_text(lanes_body(codes), std::ranges::max(forms, {}, &Form::target).target,
                     movement_declarations());
}

Evaluator::Evaluator(std::span<const Form> forms, unsigned cluster_blocks)
    : kernel_(module_of(forms)), form_count_(forms.size()), cluster_blocks_(cluster_blocks) {}

std::vector<Words> Evaluator::run(std::span<const Operands> cases) const {
  const size_t unit = kMostLaneThreads * std::max(cluster_blocks_, 1U);
  const size_t threads = (cases.size() + unit - 1) / unit * unit;
  const size_t first_result = threads * Operands().size();
  Words buffer(first_result + threads * form_count_);
  std::memcpy(buffer.data(), cases.data(), cases.size_bytes());
  kernel_.run({.blocks = static_cast<unsigned>(threads / kMostLaneThreads),
               .threads = kMostLaneThreads,
               .cluster_blocks = cluster_blocks_},
              bytes_of(buffer));
  std::vector<Words> results;
  for (size_t form = 0; form < form_count_; ++form) {
    const auto own = std::span(buffer).subspan(first_result + form * threads, cases.size());
    results.emplace_back(own.begin(), own.end());
  }
  return results;
}

}  // namespace lockstep::qualify
