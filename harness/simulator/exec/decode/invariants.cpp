// What depends only on constants and on the launch is the same for every thread. Such steps move to
// the program's prologue, and their results become constants, so that no warp computes them.
#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <tuple>

#include "harness/simulator/exec/decode/builder.h"
#include "harness/simulator/exec/decode/flow.h"

namespace lockstep::sim::exec {
namespace {

bool is_constant(Slot slot) { return slot < 0; }

class Hoister {
 public:
  Hoister(std::vector<DraftBlock>& blocks, const std::vector<uint32_t>& order, Draft& draft)
      : draft_(draft),
        may_be_unset_(find_unset_registers(blocks, order, draft.registers.size())),
        writes_(draft.registers.size()),
        constant_of_(draft.registers.size()) {
    for (const uint32_t block : order) {
      for (const Instruction& step : blocks[block].code) {
        for (const Slot result : results_of(step)) ++writes_[result];
      }
    }
  }

  void use_constants(Instruction& step) const {
    for (Slot& source : std::span(step.sources).first(step.source_count)) {
      if (!is_constant(source) && is_constant(constant_of_[source])) source = constant_of_[source];
    }
  }

  // Returns whether the step has gone.
  bool hoist(const Instruction& step) {
    if (!is_invariant(step)) return false;
    if (step.space == AddressSpace::kParam && !stays_in_parameter(step)) return false;
    if (const std::optional<Slot> same = step.is_copy ? step.sources[0] : fold_address(step)) {
      constant_of_[step.results[0]] = *same;
      return true;
    }
    const Computation key = {step.row,    step.handler,      step.variant,
                             step.offset, step.result_count, step.sources};
    std::vector<Instruction>& prologue = draft_.program.prologue;
    const auto [known, is_new] = in_prologue_.try_emplace(key, prologue.size());
    if (is_new) {
      Instruction& hoisted = prologue.emplace_back(step);
      for (size_t i = 0; i < step.result_count; ++i) {
        hoisted.results[i] = draft_.constants.reserve(step.result_widths[i]);
      }
    }
    for (size_t i = 0; i < step.result_count; ++i) {
      constant_of_[step.results[i]] = prologue[known->second].results[i];
    }
    return true;
  }

 private:
  using Computation = std::tuple<RowFunction, Handler, uint8_t, int64_t, uint8_t,
                                 std::array<Slot, Instruction::kMaxSources>>;

  static std::span<const Slot> results_of(const Instruction& step) {
    return std::span(step.results).first(step.result_count);
  }

  [[nodiscard]] bool is_invariant(const Instruction& step) const {
    // A guard must be a register. And a read that can come before the write may be a finding.
    const auto has_one_value = [&](Slot result) {
      return writes_[result] == 1 && !may_be_unset_[result] &&
             draft_.registers[result] != Width::kPredicate;
    };
    return (step.step == Step::kRow || step.reads_launch) && step.guard == Draft::kAlways &&
           std::ranges::all_of(std::span(step.sources).first(step.source_count), is_constant) &&
           std::ranges::all_of(results_of(step), has_one_value);
  }

  // A sum of two 64-bit immediates is another.
  std::optional<Slot> fold_address(const Instruction& step) {
    if (step.mark_flow != MarkFlow::kSum || step.source_count != 2 ||
        step.result_widths[0] != Width::k64)
      return std::nullopt;
    std::array<Row<uint64_t>, 2> rows;
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::optional<uint64_t> value = draft_.constants.wide_value_of(step.sources[i]);
      if (!value) return std::nullopt;
      rows[i].fill(*value);
    }
    step.row(&rows[0], &rows[0], &rows[1], nullptr, nullptr);
    return draft_.constants.get(rows[0][0], Width::k64).slot;
  }

  // A load that would fail must stay where a thread may reach it, or not.
  [[nodiscard]] bool stays_in_parameter(const Instruction& load) const {
    const std::optional<uint64_t> base = draft_.constants.wide_value_of(load.sources[0]);
    const Pointee& parameter = draft_.program.info->sites[load.site].pointee;
    if (!base || parameter.kind != Pointee::Kind::kParameter) return false;
    const uint64_t address = *base + load.offset;
    const uint64_t offset = address - parameter.offset;
    return address % load.variant == 0 && offset < parameter.size_bytes &&
           load.variant <= parameter.size_bytes - offset;
  }

  Draft& draft_;
  // By register.
  std::vector<bool> may_be_unset_;
  std::vector<uint32_t> writes_;
  std::vector<Slot> constant_of_;  // 0 if it has none
  std::map<Computation, size_t> in_prologue_;
};

}  // namespace

void hoist_invariants(std::vector<DraftBlock>& blocks, const std::vector<uint32_t>& order,
                      Draft& draft) {
  Hoister hoister(blocks, order, draft);
  for (const uint32_t block : order) {
    std::vector<Instruction>& code = blocks[block].code;
    auto kept = code.begin();
    for (Instruction& step : code) {
      hoister.use_constants(step);
      if (!hoister.hoist(step)) *kept++ = step;
    }
    code.erase(kept, code.end());
  }
  // Where a loop has two ways in, a read may stand before its write.
  for (const uint32_t block : order) {
    for (Instruction& step : blocks[block].code) hoister.use_constants(step);
  }
}

}  // namespace lockstep::sim::exec
