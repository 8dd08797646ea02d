// The simulator, in a process beside one that has a card. While both are at hand, a probe can keep
// the few results on which they differ, out of millions.
#pragma once

#include <span>
#include <string>

#include "harness/campaign/pool.h"
#include "harness/qualify/launch.h"
#include "harness/qualify/probe.h"

namespace lockstep::qualify {

class SecondOpinion {
 public:
  SecondOpinion(const Context& context, const std::string& ptx);

  // As LoadedKernel::run, with blocks of the usual size. False if the simulator cannot run it.
  bool run(unsigned blocks, std::span<std::byte> buffer);

 private:
  campaign::Pool pool_;
  std::string preamble_;
};

// The other end: the reply to a kLaunch.
std::string give_second_opinion(const campaign::Message& job);

}  // namespace lockstep::qualify
