#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "harness/simulator/exec/machine/state.h"
#include "harness/simulator/exec/module.h"

namespace lockstep::sim {

// Blocks outlive their launch, so that the next one allocates nothing.
using BlockPool = std::vector<std::unique_ptr<exec::Block>>;

struct Kernel {
  DeviceMemory& memory;
  BlockPool& blocks;
  KernelAttributes attributes = {};
  exec::Program program = {};
  std::vector<uint64_t> basic_block_counts = {};  // all zero between launches
};

}  // namespace lockstep::sim
