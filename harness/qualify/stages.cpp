#include "harness/qualify/stages.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

namespace lockstep::qualify {
namespace {

template <auto... kLists>
std::vector<Probe> joined(const Card& card) {
  std::vector<Probe> all;
  (std::ranges::move(kLists(card), std::back_inserter(all)), ...);
  return all;
}

}  // namespace

// The allowances add up to nine minutes and twenty seconds.
std::span<const Stage> stages() {
  static const std::vector<Stage> all = {
      {"identity", Seconds(30), 4, joined<identity_probes, bad_call_probes>,
       "versions, memory sizes, addresses in shared memory, and attributes that depend on the "
       "host"},
      {"instructions", Seconds(70), 8, instruction_probes,
       "results that PTX leaves undefined; approximate ones are held to PTX's bounds"},
      {"approximations", Seconds(25), 5, approximation_probes,
       "the digests of all inputs, since the simulator does not claim those bits. The worst input "
       "of each exponent, and one binade, are held to PTX's bounds"},
      {"tensor-cores", Seconds(60), 8, tensor_core_probes},
      {"hopper", Seconds(55), 4,
       joined<hopper_program_probes, tensor_map_probes, descriptor_probes>,
       "the bytes of tensor maps, which are NVIDIA's own"},
      // Some cases fill much of a card's memory.
      {"product", Seconds(110), 1, product_probes,
       "the bits of variants, which use approximate instructions"},
      {"sanitizer", Seconds(80), 6, sanitizer_probes},
      {"litmus", Seconds(20), 1, litmus_probes},
      {"speed", Seconds(85), 1, speed_probes, "times"},
      {"counters", Seconds(25), 1, counter_probes,
       "counts of instructions, which are of machine code on a card and of PTX on the simulator"},
  };
  return all;
}

std::vector<Probe> parts_of(const Probe& probe) {
  if (!probe.parts) return {};
  std::vector<Probe> parts = probe.parts();
  for (Probe& part : parts)
    part.name = fmt::format("{}{}{}", probe.name, kPartSeparator, part.name);
  return parts;
}

}  // namespace lockstep::qualify
