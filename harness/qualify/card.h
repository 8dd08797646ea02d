// The device that a recording was made on.
#pragma once

#include <optional>
#include <string>

#include "harness/simulator/control/settings.h"

namespace lockstep::qualify {

struct Card {
  std::string name;      // Of its product, such as "NVIDIA H100 80GB HBM3".
  int architecture = 0;  // 90 for 9.0
  int multiprocessors = 0;
  bool is_rehearsal = false;       // The simulator stood in for a card.
  bool is_scaled_down = false;     // The stages took fewer cases.
  bool takes_one_process = false;  // Its compute mode is exclusive.
};

// The simulator's own devices say so in their name, whatever hides it from the program.
bool names_the_simulator(const std::string& name);

// Asks CUDA. Throws device::CudaError.
Card current_card();

// The simulated card of the same compute capability, if there is one.
std::optional<sim::DeviceId> model_of(const Card& card);
// Failing that, it has the newest model that the card is not older than.
sim::control::Settings settings_like(const Card& card);

}  // namespace lockstep::qualify
