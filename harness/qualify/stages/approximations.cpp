// The simulator would take an hour over 2^32 inputs, and claims only PTX's bounds for them. So the
// card finds the worst input of each binade, and the simulator is asked about those.
#include <fmt/core.h>

#include <algorithm>

#include "device/kernels/cuda_error.h"
#include "harness/qualify/forms/bounds.h"
#include "harness/qualify/forms/evaluator.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/stages/sweep.h"

namespace lockstep::qualify {
namespace {

constexpr uint32_t kOne = 0x3f800000;
constexpr uint32_t kPi = 0x40490fdb;
constexpr size_t kMostPackedCharacters = size_t{1} << 20;

class Approximator {
 public:
  explicit Approximator(Approximation which)
      : which_(which),
        form_(forms_of({kApproximationOpcodes.at(static_cast<size_t>(which)),
                        divides() ? "T T T" : "T T"})[0]) {}

  [[nodiscard]] const Form& form() const { return form_; }

  [[nodiscard]] Observation observe(const Context& context) const {
    const Evaluator evaluator({&form_, 1});
    const bool is_small = context.card.is_scaled_down;
    Words digests;
    Words worst;
    for (const SweptBinade& binade : sweep(is_small ? 32 : kBinadeSize)) {
      digests.push_back(binade.digest);
      worst.push_back(binade.worst & UINT32_MAX);
    }
    std::vector<uint32_t> results;
    for_each_of_binade(evaluator, is_small ? 1 << 14 : kBinadeSize, context,
                       [&](const Operands&, uint64_t result) { results.push_back(result); });
    // Results that are too irregular for a small recording keep only the start of the binade.
    std::string packed;
    for (; (packed = pack(results)).size() > kMostPackedCharacters;)
      results.resize(results.size() / 2);
    return {.facts = {{"worst inputs", to_hex(worst)},
                      {"worst results", to_hex(evaluator.run(cases_of(worst))[0])},
                      {"results from 1", packed}},
            .kept = {{"digests", to_hex(digests)}}};
  }

  void compare(const Observation& recorded, const Context& context, Comparison& result) const {
    const Evaluator evaluator({&form_, 1});
    const Bound bound(form_);
    std::string first;
    uint64_t outside = 0;
    const auto judge = [&](const Operands& operands, uint64_t theirs, uint64_t ours) {
      if (bound.admits(operands, theirs, ours) || outside++ > 0) return;
      first = difference(describe(form_, operands), fmt::format("{:#x}", theirs),
                         fmt::format("{:#x}", ours));
    };

    const std::vector<Operands> worst =
        cases_of(from_hex(fact(recorded.facts, "worst inputs"), kBinades));
    const Words theirs = from_hex(fact(recorded.facts, "worst results"), kBinades);
    const Words ours = evaluator.run(worst)[0];
    for (size_t at = 0; at < kBinades; ++at) judge(worst[at], theirs[at], ours[at]);

    const std::vector<uint32_t> binade =
        unpack(fact(recorded.facts, "results from 1"), kBinadeSize);
    auto next = binade.begin();
    for_each_of_binade(
        evaluator, binade.size(), context,
        [&](const Operands& operands, uint64_t own) { judge(operands, *next++, own); });
    if (outside > 0) {
      result.differences.push_back(fmt::format("{}\n  {} of {} results are outside PTX's bound",
                                               first, outside, kBinades + binade.size()));
    } else if (context.card.is_rehearsal) {
      compare_observations(recorded, observe(context), context.card, result);
    } else if (binade.size() < kBinadeSize) {
      ++result.remarks["instructions have only the start of their binade in the recording"];
    }
  }

 private:
  [[nodiscard]] bool divides() const { return which_ >= Approximation::kFastDivision; }

  [[nodiscard]] std::vector<Operands> cases_of(const Words& inputs) const {
    std::vector<Operands> cases;
    for (const uint64_t input : inputs) {
      cases.push_back(divides() ? Operands{dividend_for(input), input} : Operands{input});
    }
    return cases;
  }

  [[nodiscard]] std::vector<SweptBinade> sweep(uint32_t count) const {
    std::vector<SweptBinade> binades(kBinades);
    const size_t size_bytes = bytes_of(binades).size();
    const std::shared_ptr<void> memory = allocate(size_bytes);
    device::check(cudaMemset(memory.get(), 0, size_bytes), "clear the sweep's results");
    device::check(launch_sweep(which_, count, static_cast<SweptBinade*>(memory.get())),
                  "launch the sweep");
    device::check(cudaMemcpy(binades.data(), memory.get(), size_bytes, cudaMemcpyDeviceToHost),
                  "run the sweep");
    return binades;
  }

  // The first `count` inputs from 1. A quotient's dividend is pi.
  template <typename Take>
  void for_each_of_binade(const Evaluator& evaluator, size_t count, const Context& context,
                          const Take& take) const {
    constexpr size_t kAtOnce = size_t{1} << 18;
    for (size_t first = 0; first < count; first += kAtOnce) {
      std::vector<Operands> cases(std::min(kAtOnce, count - first), {kPi});
      for (size_t at = 0; at < cases.size(); ++at) cases[at][divides() ? 1 : 0] = kOne + first + at;
      const Words results = evaluator.run(cases)[0];
      for (size_t at = 0; at < cases.size(); ++at) take(cases[at], results[at]);
      context.show_progress();
    }
  }

  Approximation which_;
  Form form_;
};

}  // namespace

std::vector<Probe> approximation_probes(const Card& /*card*/) {
  std::vector<Probe> probes;
  for (size_t index = 0; index < kApproximationOpcodes.size(); ++index) {
    const Approximator approximator(static_cast<Approximation>(index));
    probes.push_back({.name = approximator.form().name,
                      .observe = std::bind_front(&Approximator::observe, approximator),
                      .compare = std::bind_front(&Approximator::compare, approximator),
                      .ptx = [approximator] {
                        return module_of({&approximator.form(), 1});
                      }});
  }
  return probes;
}

}  // namespace lockstep::qualify
