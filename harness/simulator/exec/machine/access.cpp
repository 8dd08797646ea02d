#include "harness/simulator/exec/machine/access.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstring>
#include <tuple>

#include "harness/simulator/events/debug_checks.h"
#include "harness/simulator/exec/machine/calls.h"
#include "harness/simulator/exec/machine/cluster.h"
#include "harness/simulator/exec/marks/local_marks.h"

namespace lockstep::sim::exec {
namespace {

// The host bytes that the offsets of a space stand for.
struct Region {
  uint64_t size_bytes = 0;
  std::byte* bytes = nullptr;
  uint64_t lane_stride = 0;

  [[nodiscard]] bool contains(uint64_t offset, uint64_t size) const {
    return offset < size_bytes && size <= size_bytes - offset;
  }
};

Region region_of(Context& context, AddressSpace space, const MemoryRequest& request) {
  if (space == AddressSpace::kShared) {
    Block* owner = request.owner != nullptr ? request.owner : context.block;
    return {context.shared_bytes, owner->shared()};
  }
  if (space == AddressSpace::kLocal) {
    Warp& warp = *context.warp;
    return {warp.local_bytes, warp.local(0), warp.local_stride};
  }
  if (request.kind != AccessKind::kLoad) return {};  // parameters are read-only
  return {context.launch.parameters.size(),
          const_cast<std::byte*>(context.launch.parameters.data())};
}

[[noreturn]] void fail(const Instruction& instruction, const MemoryRequest& request,
                       AddressSpace space, uint64_t address, uint32_t lane) {
  static constexpr const char* kSpaceNames[] = {"global", "shared", "local", "parameter"};
  const bool misaligned = address % request.size_bytes != 0;
  throw Fault{misaligned ? LaunchStatus::kMisaligned : LaunchStatus::kIllegalAddress,
              fmt::format("a {}-byte access to {} address {:#x} is {}", request.size_bytes,
                          kSpaceNames[static_cast<size_t>(space)], address,
                          misaligned ? "misaligned" : "outside the memory that it may use"),
              instruction.site, request.agent ? request.agent.thread() % kWarpSize : lane};
}

// Null unless all of the bytes are there.
[[gnu::always_inline]] inline std::byte* find_bytes(Context& context, AddressSpace space,
                                                    const MemoryRequest& request, uint32_t lane,
                                                    uint64_t address, uint64_t size_bytes) {
  if (space == AddressSpace::kGlobal) {
    Allocation* buffer = context.memory.find(address);
    const bool inside = buffer != nullptr && buffer->contains(address, size_bytes);
    return inside ? buffer->bytes(address, size_bytes) : nullptr;
  }
  const Region region = region_of(context, space, request);
  return region.contains(address, size_bytes) ? region.bytes + lane * region.lane_stride + address
                                              : nullptr;
}

void use_own_distances(Places& places) {
  places.origin = 0;
  places.distances = places.own_distances.data();
  places.layout = LaneLayout::kScattered;
}

// For an access that is located in parts.
void keep_places(Row<int64_t>& found, const Places& places, LaneMask lanes) {
  for (const uint32_t lane : LanesOf(lanes)) found[lane] = std::bit_cast<int64_t>(places[lane]);
}

template <typename Address>
[[gnu::always_inline]] inline LanePattern& pattern_of(const Context& context,
                                                      const Instruction& instruction,
                                                      const MemoryRequest& request, LaneMask lanes,
                                                      const Row<Address>& addresses) {
  // A copy reads and writes at one site.
  const size_t origin = 2 * instruction.site + (request.values != nullptr ? 1 : 0);
  return context.patterns.pattern_of(origin, {lanes, request.size_bytes, request.used_bytes},
                                     addresses.data());
}

void locate_lane_by_lane(Context& context, const Instruction& instruction,
                         const MemoryRequest& request, AddressSpace space, LaneMask lanes,
                         const Row<uint64_t>& addresses, Places& places) {
  const uint32_t used_size = std::bit_width(request.used_bytes);
  for (const uint32_t lane : LanesOf(lanes)) {
    const uint64_t address = addresses[lane];
    if ((address & (request.size_bytes - 1)) != 0) fail(instruction, request, space, address, lane);
    std::byte* bytes = find_bytes(context, space, request, lane, address, request.size_bytes);
    if (bytes == nullptr && used_size < request.size_bytes) {
      if (const std::byte* used = find_bytes(context, space, request, lane, address, used_size)) {
        places.partial[lane] = {};
        bytes = places.partial[lane].data();
        std::memcpy(bytes, used, used_size);
      }
    }
    if (bytes == nullptr) fail(instruction, request, space, address, lane);
    if (lane == first_lane(lanes)) places.own_distances.fill(std::bit_cast<int64_t>(bytes));
    places.own_distances[lane] = std::bit_cast<int64_t>(bytes);
  }
  use_own_distances(places);
}

AccessTraits traits_of_agent(AccessKind kind) {
  return {.ordering = kind == AccessKind::kReduction ? Ordering::kRelaxed : Ordering::kPlain};
}

// An access, by its first lane's address and how the others lie from there.
struct WarpAddress {
  AddressSpace space;
  uint64_t first;
  LanePattern& pattern;
};

[[gnu::always_inline]] inline void report(Context& context, const Instruction& instruction,
                                          const MemoryRequest& request, const WarpAddress& where,
                                          Allocation* buffer) {
  if (context.observer == nullptr || !request.observed) return;
  const LaneMask lanes = where.pattern.form.active;
  static_assert(static_cast<int>(AddressSpace::kShared) == static_cast<int>(Space::kShared) &&
                static_cast<int>(AddressSpace::kLocal) == static_cast<int>(Space::kLocal));
  MarksInTransit& marks = context.marks;
  const bool is_remote = request.owner != nullptr && request.owner != context.block;
  context.observer->on_memory(
      {.warp = context.warp->id,
       .site = instruction.site,
       .active = lanes,
       .call = &call_place_of(*context.warp, first_lane(lanes)),
       .space = static_cast<Space>(where.space),
       .kind = request.kind,
       .traits = request.agent ? traits_of_agent(request.kind) : instruction.traits,
       .size_bytes = request.size_bytes,
       .used_bytes = request.used_bytes,
       .local_bytes = context.warp->local_bytes,
       .operation = request.operation,
       .agent = request.agent,
       .peer = is_remote ? std::optional(request.owner->slot) : std::nullopt,
       .shape = &where.pattern.shape_at(where.first),
       .anchor = anchor_of(where.first),
       .buffer = buffer,
       .values = request.values,
       .swapped_bytes = request.swapped_bytes,
       .stored_marks = marks.stored.lanes() != 0 ? &marks.stored : nullptr,
       .loaded_marks = &marks.loaded});
}

// Local variables and parameters lie side by side, so only the code can tell that an index has left
// one.
void check_pointee(Context& context, const Instruction& instruction, const MemoryRequest& request,
                   AddressSpace space, LaneMask lanes, const Row<uint64_t>& addresses) {
  const bool is_local = space == AddressSpace::kLocal;
  const Pointee& variable = context.program.info->sites[instruction.site].pointee;
  if (variable.kind != (is_local ? Pointee::Kind::kLocal : Pointee::Kind::kParameter)) return;
  const uint32_t size_bytes =
      std::min<uint32_t>(request.size_bytes, std::bit_width(request.used_bytes));
  for (const uint32_t lane : LanesOf(lanes)) {
    const uint64_t offset =
        addresses[lane] - variable.offset - (is_local ? frame_of(context, lane) : 0);
    if (offset < variable.size_bytes && size_bytes <= variable.size_bytes - offset) continue;
    throw Fault{LaunchStatus::kIllegalAddress,
                fmt::format("a {}-byte access at offset {} leaves {} ({} bytes)",
                            request.size_bytes, static_cast<int64_t>(offset),
                            is_local ? "a local variable" : "a parameter of the kernel",
                            variable.size_bytes),
                instruction.site, lane};
  }
}

// Lanes that lie far apart must not make all that is between them resident.
[[gnu::noinline]] void make_resident(Allocation& buffer, const WarpAddress& where) {
  const LanePattern& pattern = where.pattern;
  if (pattern.extent_bytes <= Allocation::kChunkBytes) {
    std::ignore = buffer.bytes(where.first + pattern.lowest, pattern.extent_bytes);
    return;
  }
  for (const AccessShape::Piece& piece : where.pattern.shape_at(where.first)->pieces) {
    const uint64_t line = anchor_of(where.first) + piece.line * kLineBytes;
    const uint64_t begin = std::max(line, buffer.address);
    std::ignore = buffer.bytes(
        begin, std::min(line + kLineBytes, buffer.address + buffer.size_bytes) - begin);
  }
}

// The fast path. It does nothing, and returns false, unless the lanes are aligned and all within
// one buffer or one block's shared memory.
[[gnu::always_inline]] inline bool locate_as_one(Context& context, const Instruction& instruction,
                                                 const MemoryRequest& request,
                                                 const WarpAddress& where, Places& places) {
  const LanePattern& pattern = where.pattern;
  if (!pattern.aligned || (where.first & (request.size_bytes - 1)) != 0) return false;
  const uint64_t lowest = where.first + pattern.lowest;
  Allocation* buffer = nullptr;
  if (where.space == AddressSpace::kShared) {
    const Region shared = region_of(context, AddressSpace::kShared, request);
    if (!shared.contains(lowest, pattern.extent_bytes)) return false;
    places.origin = std::bit_cast<uintptr_t>(shared.bytes) + where.first;
  } else {
    if (where.space != AddressSpace::kGlobal) return false;
    buffer = context.memory.find(where.first);
    if (buffer == nullptr || !buffer->contains(lowest, pattern.extent_bytes)) return false;
    if (!buffer->resident()) make_resident(*buffer, where);
    places.origin = std::bit_cast<uintptr_t>(buffer->bytes(where.first, 1));
    // The bytes can be on their way while the checkers work.
    const size_t fetched_lanes = pattern.extent_bytes <= kLineBytes ? 1 : kWarpSize;
    for (size_t lane = 0; lane < fetched_lanes; lane += 4) {
      __builtin_prefetch(std::bit_cast<const void*>(places.origin + pattern.distances[lane]));
    }
  }
  places.distances = pattern.distances.data();
  places.layout = pattern.layout;
  report(context, instruction, request, where, buffer);
  return true;
}

// Asserts that the fast path agrees with the slow one, for the offsets or addresses of each lane.
void audit_places(Context& context, const Instruction& instruction, const MemoryRequest& request,
                  const WarpAddress& where, const Row<uint64_t>& addresses, const Places& places) {
  const AccessForm& form = where.pattern.form;
  Places slow;
  locate_lane_by_lane(context, instruction, request, where.space, form.active, addresses, slow);
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    assert(places[lane] == slow[lane]);
    assert(places.layout != LaneLayout::kSame || slow[lane] == slow[0]);
    assert(places.layout != LaneLayout::kAdjacent ||
           slow[lane] == slow[0] + size_t{lane} * form.size_bytes);
  }
  assert(where.pattern.shape_at(where.first)->fingerprint ==
         AccessShape(form, distances_of(addresses.data(), form.active), where.first % kLineBytes)
             .fingerprint);
}

void locate_in_memory(Context& context, const Instruction& instruction,
                      const MemoryRequest& request, AddressSpace space, LaneMask lanes,
                      const Row<uint64_t>& addresses, Places& places) {
  if (space == AddressSpace::kParam) {
    const uint32_t first = first_lane(lanes);
    const bool is_uniform = (lanes & ~lanes_equal_to(addresses, addresses[first])) == 0;
    const LaneMask distinct = is_uniform ? lane_bit(first) : lanes;
    check_pointee(context, instruction, request, space, distinct, addresses);
    locate_lane_by_lane(context, instruction, request, space, distinct, addresses, places);
    if (is_uniform) places.layout = LaneLayout::kSame;
    return;
  }
  if (space == AddressSpace::kLocal)
    check_pointee(context, instruction, request, space, lanes, addresses);
  const WarpAddress where = {space, addresses[first_lane(lanes)],
                             pattern_of(context, instruction, request, lanes, addresses)};
  if (locate_as_one(context, instruction, request, where, places)) {
    if constexpr (kDebugChecks)
      audit_places(context, instruction, request, where, addresses, places);
    return;
  }
  report(context, instruction, request, where, nullptr);
  locate_lane_by_lane(context, instruction, request, space, lanes, addresses, places);
  if (space == AddressSpace::kLocal && context.observer != nullptr) {
    exchange_local_marks(context, instruction, request, lanes, addresses);
  }
}

void fill_other_lanes(Row<uint64_t>& addresses, LaneMask lanes) {
  if (lanes == kAllLanes) return;
  Row<uint64_t> filler;
  filler.fill(addresses[first_lane(lanes)]);
  copy_lanes(&addresses, &filler, Width::k64, ~lanes);
}

[[gnu::noinline]] void locate_in_cluster(Context& context, const Instruction& instruction,
                                         MemoryRequest request, LaneMask lanes,
                                         const Row<uint64_t>& addresses, Places& places) {
  Row<int64_t> found{};
  for (LaneMask rest = lanes; rest != 0;) {
    request.owner = shared_place(context, addresses[first_lane(rest)]).owner;
    Row<uint64_t> offsets;
    LaneMask part = 0;
    for (const uint32_t lane : LanesOf(rest)) {
      const SharedPlace place = shared_place(context, addresses[lane]);
      offsets[lane] = place.offset;
      if (place.owner == request.owner) part |= kLaneBits[lane];
    }

    locate_in_memory(context, instruction, request, AddressSpace::kShared, part, offsets, places);
    keep_places(found, places, part | ~lanes);
    rest &= ~part;
  }
  places.own_distances = found;
  use_own_distances(places);
}

bool may_reach_peers(const Context& context, const Instruction& instruction,
                     const MemoryRequest& request) {
  return context.cluster_size > 1 &&
         (request.space == AddressSpace::kGeneric || instruction.traits.in_cluster);
}

void locate_in_space(Context& context, const Instruction& instruction, const MemoryRequest& request,
                     AddressSpace space, LaneMask lanes, const Row<uint64_t>& addresses,
                     Places& places) {
  if (space == AddressSpace::kShared && may_reach_peers(context, instruction, request)) {
    locate_in_cluster(context, instruction, request, lanes, addresses, places);
  } else {
    locate_in_memory(context, instruction, request, space, lanes, addresses, places);
  }
}

bool in_one_window(const Row<uint64_t>& addresses) {
  uint64_t differences = 0;
  for (const uint64_t address : addresses) differences |= address ^ addresses[0];
  return differences >> kSpaceShift == 0;
}

// Addresses of shared memory wrap at 32 bits.
uint64_t address_mask(AddressSpace space) {
  return space == AddressSpace::kShared ? UINT32_MAX : UINT64_MAX;
}

uint64_t window_of(const Context& context, AddressSpace space, uint32_t lane) {
  if (space == AddressSpace::kGlobal) return 0;
  if (space == AddressSpace::kParam) return window_base(space);
  return space == AddressSpace::kShared ? context.shared_window(*context.block)
                                        : context.local_window(*context.block, *context.warp, lane);
}

void leave_window(const Context& context, const Instruction& instruction, AddressSpace space,
                  LaneMask lanes, Row<uint64_t>& addresses) {
  for (const uint32_t lane : LanesOf(space != AddressSpace::kGlobal ? lanes : 0)) {
    const auto offset = static_cast<int64_t>(addresses[lane] - window_of(context, space, lane));
    if (offset != static_cast<int32_t>(offset) && space != AddressSpace::kParam) {
      throw Fault{LaunchStatus::kIllegalAddress,
                  space == AddressSpace::kShared
                      ? "a pointer leads to the shared memory of another block or launch, or far "
                        "outside this block's"
                      : "a pointer leads to the local memory of another thread, or far outside "
                        "this thread's",
                  instruction.site, lane};
    }
    addresses[lane] = offset & address_mask(space);
  }
}

void locate_across_spaces(Context& context, const Instruction& instruction,
                          const MemoryRequest& request, LaneMask lanes, Row<uint64_t>& addresses,
                          Places& places) {
  Row<int64_t> found{};
  for (LaneMask rest = lanes; rest != 0;) {
    const AddressSpace space = space_of(addresses[first_lane(rest)]);
    LaneMask part = 0;
    for (const uint32_t lane : LanesOf(rest)) {
      if (space_of(addresses[lane]) == space) part |= kLaneBits[lane];
    }
    Row<uint64_t> offsets = addresses;
    leave_window(context, instruction, space, part, offsets);
    locate_in_space(context, instruction, request, space, part, offsets, places);
    keep_places(found, places, part | ~lanes);
    rest &= ~part;
  }
  places.own_distances = found;
  use_own_distances(places);
}

bool may_poll(const Instruction& instruction, const MemoryRequest& request) {
  return instruction.traits.is_strong() && request.kind != AccessKind::kStore;
}

[[gnu::noinline]] void note_global_poll(Context& context, uint64_t address) {
  context.block->polled_global_memory = true;
  const Allocation* buffer = context.watching ? context.memory.find(address) : nullptr;
  context.polled_pinned_memory |= buffer != nullptr && (buffer->kind == MemoryKind::kPinned ||
                                                        buffer->kind == MemoryKind::kRegistered);
}

Row<uint64_t> read_addresses(const Context& context, const Instruction& instruction,
                             AddressOperand operand, AddressSpace space) {
  Row<uint64_t> addresses;
  const uint64_t mask = address_mask(space);
  const auto add_offset = [&](const auto& bases) {
#pragma GCC ivdep
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = (bases[lane] + static_cast<uint64_t>(operand.offset)) & mask;
  };
  if (instruction.source_widths[operand.source] == Width::k32) {
    add_offset(context.source<uint32_t>(instruction, operand.source));
  } else {
    add_offset(context.source<uint64_t>(instruction, operand.source));
  }
  return addresses;
}

[[gnu::noinline]] void locate_in_general(Context& context, const Instruction& instruction,
                                         const MemoryRequest& request, LaneMask lanes,
                                         AddressOperand operand, Places& places) {
  Row<uint64_t> addresses = read_addresses(context, instruction, operand, request.space);
  locate(context, instruction, request, lanes, addresses, places);
}

// The fast path, straight from a register.
template <typename Address>
[[gnu::always_inline]] inline bool locate_from_row(Context& context, const Instruction& instruction,
                                                   const MemoryRequest& request, LaneMask lanes,
                                                   AddressOperand operand, Places& places) {
  const Row<Address>& bases = context.source<Address>(instruction, operand.source);
  AddressSpace space = request.space;
  uint64_t first =
      (bases[first_lane(lanes)] + static_cast<uint64_t>(operand.offset)) & address_mask(space);
  if (space == AddressSpace::kGeneric) {
    space = space_of(first);
    first -= window_of(context, space, 0);
  }
  const bool is_plain = space == AddressSpace::kShared
                            ? !may_reach_peers(context, instruction, request)
                            : space == AddressSpace::kGlobal;
  if (!is_plain) return false;
  const WarpAddress where = {space, first, pattern_of(context, instruction, request, lanes, bases)};
  if (!locate_as_one(context, instruction, request, where, places)) return false;
  if (may_poll(instruction, request) && space == AddressSpace::kGlobal)
    note_global_poll(context, first);
  if constexpr (kDebugChecks) {
    Row<uint64_t> addresses = read_addresses(context, instruction, operand, request.space);
    if (request.space == AddressSpace::kGeneric)
      leave_window(context, instruction, space, lanes, addresses);
    audit_places(context, instruction, request, where, addresses, places);
  }
  return true;
}

template <size_t kBytes>
void scatter(const Places& places, const std::byte* values, LaneMask lanes) {
  if (lanes == kAllLanes && places.layout == LaneLayout::kAdjacent) {
    std::memcpy(places[0], values, kWarpSize * kBytes);
    return;
  }
  // The stores could change these, for all that the compiler knows.
  const uintptr_t origin = places.origin;
  const int64_t* distances = places.distances;
  const auto store = [&](size_t lane) {
    std::memcpy(std::bit_cast<std::byte*>(origin + distances[lane]), values + lane * kBytes,
                kBytes);
  };
  if (lanes == kAllLanes) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kWarpSize; ++lane) store(lane);
    return;
  }
  for (const uint32_t lane : LanesOf(lanes)) store(lane);
}

}  // namespace

void locate(Context& context, const Instruction& instruction, const MemoryRequest& request,
            LaneMask lanes, AddressOperand operand, Places& places) {
  assert(lanes != 0 && (lanes & ~context.warp->alive) == 0);
  context.marks.loaded.clear();
  const bool is_located =
      instruction.source_widths[operand.source] == Width::k64
          ? locate_from_row<uint64_t>(context, instruction, request, lanes, operand, places)
          : request.space == AddressSpace::kShared &&
                locate_from_row<uint32_t>(context, instruction, request, lanes, operand, places);
  if (!is_located) locate_in_general(context, instruction, request, lanes, operand, places);
  context.marks.stored.clear();
}

void locate(Context& context, const Instruction& instruction, const MemoryRequest& request,
            LaneMask lanes, Row<uint64_t>& addresses, Places& places) {
  assert(lanes != 0 && (lanes & ~context.warp->alive) == 0);
  fill_other_lanes(addresses, lanes);
  context.marks.loaded.clear();
  AddressSpace space = request.space;
  if (space == AddressSpace::kGeneric) {
    if (!in_one_window(addresses)) {
      locate_across_spaces(context, instruction, request, lanes, addresses, places);
      context.marks.stored.clear();
      return;
    }
    space = space_of(addresses[0]);
    if (space != AddressSpace::kGlobal) leave_window(context, instruction, space, lanes, addresses);
  }
  if (may_poll(instruction, request) && space == AddressSpace::kGlobal)
    note_global_poll(context, addresses[0]);
  locate_in_space(context, instruction, request, space, lanes, addresses, places);
  context.marks.stored.clear();
}

void locate_for_agent(Context& context, const Instruction& instruction,
                      const MemoryRequest& request, LaneMask lanes, const Row<uint64_t>& addresses,
                      Places& places) {
  assert(lanes != 0 && request.agent);
  assert((request.space == AddressSpace::kShared) == (request.owner != nullptr));
  context.marks.loaded.clear();
  locate_in_memory(context, instruction, request, request.space, lanes, addresses, places);
  context.marks.stored.clear();
}

void write_places(Context& context, const Places& places, const std::byte* values,
                  uint32_t size_bytes, LaneMask lanes) {
  if (context.watching) {
    for (const uint32_t lane : LanesOf(lanes)) {
      context.changed |= std::memcmp(places[lane], values + lane * size_bytes, size_bytes) != 0;
    }
  }
  static constexpr std::array kBySize = {scatter<1>, scatter<2>,  scatter<4>,
                                         scatter<8>, scatter<16>, scatter<32>};
  kBySize[std::countr_zero(size_bytes)](places, values, lanes);
}

}  // namespace lockstep::sim::exec
