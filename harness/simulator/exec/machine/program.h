#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/simulator/events/kernel_info.h"
#include "harness/simulator/exec/machine/instruction.h"

namespace lockstep::sim::exec {

// Every register file starts with these rows.
inline constexpr Slot kAlwaysSlot = 0;  // a predicate that is true
inline constexpr Slot kFrameSlot = 64;  // each lane's frame, as an offset into its local memory
// The generic addresses of offset 0 in the block's shared memory and in each lane's local memory.
inline constexpr Slot kSharedWindowSlot = kFrameSlot + row_bytes(Width::k64);
inline constexpr Slot kLocalWindowSlot = kSharedWindowSlot + row_bytes(Width::k64);
// Room to bring together the operands of lanes that meet from different instructions.
inline constexpr Slot kExchangeSlot = kLocalWindowSlot + row_bytes(Width::k64);
inline constexpr uint32_t kExchangeRows = 6;
inline constexpr Slot kFirstFreeSlot = kExchangeSlot + kExchangeRows * row_bytes(Width::k64);

// Generic addresses of what is not global memory. The top four bits tell the spaces apart, even
// some way outside a window; neither the host nor DeviceMemory uses these values. Each block and
// thread has a window of its own, so a pointer that has left its owner reaches nothing.
inline constexpr int kSpaceShift = 60;
inline constexpr int kWindowBits = 32;
constexpr uint64_t window_base(AddressSpace space, uint64_t owner = 0) {
  constexpr uint64_t kOwners = uint64_t{1} << 27;
  return (8 + static_cast<uint64_t>(space)) << kSpaceShift | (kOwners / 2 + owner % kOwners)
                                                                 << kWindowBits;
}
constexpr AddressSpace space_of(uint64_t generic_address) {
  const uint64_t space = (generic_address >> kSpaceShift) - 8;
  return space <= static_cast<uint64_t>(AddressSpace::kParam) ? static_cast<AddressSpace>(space)
                                                              : AddressSpace::kGlobal;
}
// An address in the shared memory of another block has that block's rank, plus 1, from this bit on.
inline constexpr int kPeerShift = 24;
inline constexpr uint32_t kSharedOffsetMask = (1U << kPeerShift) - 1;

constexpr uint64_t function_address(uint64_t index_in_module) {
  return (uint64_t{8} << 48) + index_in_module * 16;
}

// A parameter or result of a device function. They live in frames, beside local variables.
struct FrameSlot {
  uint32_t offset = 0;
  uint32_t size_bytes = 0;
};

struct RowRange {
  Slot first = 0;
  uint32_t count = 0;
};

struct Function {
  uint64_t address = 0;
  uint32_t entry = 0;
  SiteId first_site = 0;
  uint32_t site_count = 0;
  uint32_t frame_bytes = 0;
  uint32_t variable_bytes = 0;  // The least that a call takes of a card's stack.
  std::vector<FrameSlot> parameters;
  std::vector<FrameSlot> results;
  std::array<RowRange, 3> registers;  // by Width
};

struct CallSite {
  uint32_t caller_frame_bytes = 0;
  std::vector<FrameSlot> arguments;
  std::vector<FrameSlot> results;
};

struct BasicBlock {
  SiteId first_site = 0;
  uint32_t site_count = 0;
  bool endless = false;  // no path leads from it to an end
};

// A row that may be read before it is written.
struct UnsetRow {
  Slot slot = 0;
  Width width = Width::k32;
  SiteId first_read = 0;
};

// What one statement does with registers that a wgmma uses, which have numbers of their own.
struct FragmentUse {
  enum class Kind : uint8_t { kComputes, kCopies, kSetsConstant, kSpills, kMultiplies };

  Kind kind = Kind::kComputes;
  std::vector<uint32_t> reads = {};
  std::vector<uint32_t> writes = {};
  uint64_t constant = 0;
};

// A kernel and the functions that it may call, decoded.
struct Program {
  std::vector<Instruction> code;
  std::vector<PlainStep> plain_steps;  // one for each of those
  std::vector<Instruction> prologue;   // It runs once a launch, and its results are constants.
  std::vector<BasicBlock> basic_blocks;
  std::vector<Function> functions;  // the kernel first
  std::vector<CallSite> call_sites;
  std::vector<std::vector<uint32_t>> jump_tables;
  std::vector<CacheLine> constants;
  uint32_t register_bytes = kFirstFreeSlot;
  std::vector<UnsetRow> unset_rows;  // They start as zero, to keep runs repeatable.

  std::vector<FragmentUse> fragment_uses;
  uint32_t fragment_registers = 0;
  bool has_cluster_barrier = false;
  bool reads_windows = false;  // Otherwise their rows are left unset.

  std::shared_ptr<KernelInfo> info = std::make_shared<KernelInfo>();
  std::vector<std::string> unsupported;
  bool inexact = false;
  bool modelled = false;
};

}  // namespace lockstep::sim::exec
