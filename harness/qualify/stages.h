// The stages of a qualification. Each is a list of probes, which depends on the card alone.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "harness/qualify/probe.h"

namespace lockstep::qualify {

struct Stage {
  std::string_view name;
  Seconds allowance;  // On a card. What a stage leaves over goes to the next.
  size_t processes;   // That may share a card.
  std::function<std::vector<Probe>(const Card&)> probes;
  std::string_view not_compared = {};  // Of a card's recording.
};

// What cannot be had later comes first.
std::span<const Stage> stages();

// A part is recorded under its whole's name and its own.
std::vector<Probe> parts_of(const Probe& probe);
inline constexpr std::string_view kPartSeparator = " / ";

// For a rehearsal, which starts fewer processes than a card does.
template <typename Item>
std::vector<Item> sample_of(const std::vector<Item>& items, const Card& card) {
  constexpr size_t kStride = 8;
  std::vector<Item> sample;
  for (size_t index = 0; index < items.size(); index += card.is_scaled_down ? kStride : 1) {
    sample.push_back(items[index]);
  }
  return sample;
}

std::vector<Probe> identity_probes(const Card& card);
std::vector<Probe> bad_call_probes(const Card& card);
std::vector<Probe> instruction_probes(const Card& card);
std::vector<Probe> approximation_probes(const Card& card);
std::vector<Probe> tensor_core_probes(const Card& card);
std::vector<Probe> hopper_program_probes(const Card& card);
std::vector<Probe> tensor_map_probes(const Card& card);
std::vector<Probe> descriptor_probes(const Card& card);
std::vector<Probe> product_probes(const Card& card);
std::vector<Probe> sanitizer_probes(const Card& card);
std::vector<Probe> litmus_probes(const Card& card);
std::vector<Probe> speed_probes(const Card& card);
std::vector<Probe> counter_probes(const Card& card);

}  // namespace lockstep::qualify
