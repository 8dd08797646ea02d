// From the addresses of a warp to host bytes: every memory instruction passes through here.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "harness/simulator/events/lane_pattern.h"
#include "harness/simulator/exec/machine/state.h"

namespace lockstep::sim::exec {

inline constexpr uint32_t kMaxAccessBytes = 32;

// What an instruction asks of memory, whatever its addresses turn out to be.
struct MemoryRequest {
  AddressSpace space = AddressSpace::kGeneric;
  AccessKind kind = AccessKind::kLoad;
  uint32_t size_bytes = 0;
  uint32_t used_bytes = kAllBytes;
  const std::byte* values = nullptr;  // of a store, lane after lane
  const uint8_t* swapped_bytes = nullptr;
  uint32_t operation = 0;
  Agent agent = Agent();
  Block* owner = nullptr;  // of the shared memory, if the addresses are plain offsets in it
  bool observed = true;
};

// Where each lane's bytes are. Lanes that take no part get the place of one that does, so a load
// need not tell them apart. It lasts until the next access.
struct Places {
  std::byte* operator[](size_t lane) const {
    return std::bit_cast<std::byte*>(origin + distances[lane]);
  }

  uintptr_t origin;
  const int64_t* distances;
  LaneLayout layout;
  Row<int64_t> own_distances;  // where no pattern gives them
  // The used bytes of a load whose other bytes lie outside the buffer.
  std::array<std::array<std::byte, kMaxAccessBytes>, kWarpSize> partial;
};

// A source, of either width, plus an offset.
struct AddressOperand {
  size_t source = 0;
  int64_t offset = 0;
};

// Tells the observer of the access, and finds its bytes. Throws Fault if it is out of bounds or
// misaligned. A write takes the context's stored marks, and a read leaves its loaded ones.
void locate(Context& context, const Instruction& instruction, const MemoryRequest& request,
            LaneMask lanes, AddressOperand operand, Places& places);

// The same for the instruction's first source and its offset.
inline void locate(Context& context, const Instruction& instruction, const MemoryRequest& request,
                   LaneMask lanes, Places& places) {
  locate(context, instruction, request, lanes, {0, instruction.offset}, places);
}

// The same for addresses that are in no register. It changes them.
void locate(Context& context, const Instruction& instruction, const MemoryRequest& request,
            LaneMask lanes, Row<uint64_t>& addresses, Places& places);

// The same for a request that has an agent, whose lanes need not be the warp's. Its space is
// global, or shared with an owner.
void locate_for_agent(Context& context, const Instruction& instruction,
                      const MemoryRequest& request, LaneMask lanes, const Row<uint64_t>& addresses,
                      Places& places);

// Writes each lane's part of `values`.
void write_places(Context& context, const Places& places, const std::byte* values,
                  uint32_t size_bytes, LaneMask lanes);

}  // namespace lockstep::sim::exec
