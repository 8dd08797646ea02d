#pragma once

#include <cstdint>
#include <vector>

#include "harness/simulator/exec/machine/program.h"

namespace lockstep::sim::exec {

struct Draft;

// A basic block before it has a place. Its last instruction ends it. That instruction's `next` and,
// for a branch, its `target` or jump table, are indices of blocks.
struct DraftBlock {
  std::vector<Instruction> code;
  std::vector<uint32_t> successors = {};
};

// For each register, whether some path reads it before writing it.
std::vector<bool> find_unset_registers(const std::vector<DraftBlock>& blocks,
                                       const std::vector<uint32_t>& order, size_t register_count);

// Moves the steps that are the same for every thread to the program's prologue.
void hoist_invariants(std::vector<DraftBlock>& blocks, const std::vector<uint32_t>& order,
                      Draft& draft);

// Gives each register a row. Two share one where no lane needs both, which keeps a warp's registers
// in the cache. `order` holds the reachable blocks, the entry first.
void allocate_registers(std::vector<DraftBlock>& blocks, const std::vector<uint32_t>& order,
                        const std::vector<Width>& registers, Program& program, Function& function);

// Appends the blocks to the program's code, with their registers allocated.
//
// Loops are kept in one piece, and otherwise every block comes after all that lead to it. Running
// the earliest lanes first then reunites a warp at each join and at the end of each loop.
void lay_out(std::vector<DraftBlock> blocks, Draft& draft, Function& function);

}  // namespace lockstep::sim::exec
