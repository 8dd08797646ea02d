#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "harness/simulator/exec/machine/state.h"
#include "harness/simulator/exec/module.h"

namespace lockstep::sim {

struct Kernel {
  DeviceMemory& memory;
  exec::BlockPool& blocks;
  KernelAttributes attributes = {};
  exec::Program program = {};
  std::vector<SiteCounts> basic_block_counts = {};  // all zero between launches
};

}  // namespace lockstep::sim
