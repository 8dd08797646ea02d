// Feeds handwritten events to the checkers, and applies their stores as the executor would.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "harness/simulator/checkers/checkers.h"
#include "harness/simulator/checkers/lanes.h"
#include "harness/simulator/events/lane_pattern.h"

namespace lockstep::sim {

// One instruction. Lane i accesses address + i * stride, and stores `value` in every byte.
struct Op {
  AccessKind kind = AccessKind::kLoad;
  WarpId warp = {};
  LaneMask lanes = 1;
  uint64_t address = 0;
  uint32_t size = 4;
  int64_t stride = 0;
  uint8_t value = 1;
  uint8_t value_step = 0;  // added for each lane
  Ordering ordering = Ordering::kPlain;
  Scope scope = Scope::kDevice;
  uint32_t used_bytes = kAllBytes;
  SiteId site = 0;
  uint32_t operation = 0;

  [[nodiscard]] uint64_t address_of(uint32_t lane) const { return address + lane * stride; }
};

class FakeLaunch {
 public:
  static constexpr uint64_t kTile = 1024;  // a shared variable
  static constexpr uint32_t kTileBytes = 512;
  static constexpr uint64_t kDynamic = 4096;
  static constexpr uint32_t kDynamicBytes = 256;
  static constexpr uint32_t kSlots = 2;
  static constexpr uint32_t kWarps = 3;

  // Site n is line n + 1 of kernel.cu.
  FakeLaunch() {
    kernel->name = "_Z6kernelPf";
    kernel->files = {"kernel.cu"};
    for (uint32_t site = 0; site < 16; ++site) {
      kernel->locations.push_back({.line = site + 1});
      kernel->sites.push_back({.opcode = "op", .ptx_line = 100 + site, .location = site});
    }
    for (Site& site : kernel->sites) site.use = {.steers = true, .steers_a_wait = true};
    kernel->shared_variables = {{"tile", kTile, kTileBytes}};
    kernel->dynamic_shared_offset = kDynamic;
    begin();
  }

  void begin() {
    checkers->on_launch_begin({kernel, {1 << 20}, {kWarps * kWarpSize}, kDynamicBytes});
    next_block_ = 0;
    for (uint32_t slot = 0; slot < kSlots; ++slot) begin_block(slot);
  }

  std::vector<Footprint> relaunch() {
    checkers->on_launch_end();
    std::vector<Footprint> footprint = checkers->take_footprint();
    begin();
    return footprint;
  }

  void replace_block(uint32_t slot) {
    checkers->on_block_end(slot);
    begin_block(slot);
  }

  Allocation& unwritten_buffer(uint64_t size) {
    return *memory.allocate(MemoryKind::kDevice, size);
  }

  uint64_t buffer(uint64_t size = 4096) {
    Allocation& allocation = unwritten_buffer(size);
    note_write(allocation, 0, size);
    return allocation.address;
  }

  // Small addresses are shared memory.
  void run(const Op& op) { run(op, op.address >> 32 == 0 ? Space::kShared : Space::kGlobal); }

  void run(const Op& op, Space space, uint32_t local_bytes = 0) {
    std::array<uint64_t, kWarpSize> addresses = {};
    std::array<std::byte, kWarpSize* 32> values = {};
    for (const uint32_t lane : LanesOf(op.lanes)) {
      addresses[lane] = op.address_of(lane);
      std::memset(&values[lane * op.size], op.value + lane * op.value_step, op.size);
    }
    AccessMarks loaded;
    const uint64_t first = addresses[first_lane(op.lanes)];
    const SharedShape shape({op.lanes, op.size, op.used_bytes},
                            distances_of(addresses.data(), op.lanes), first % kLineBytes);
    checkers->on_memory({.warp = op.warp,
                         .site = op.site,
                         .active = op.lanes,
                         .space = space,
                         .kind = op.kind,
                         .traits = {op.ordering, op.scope},
                         .size_bytes = op.size,
                         .used_bytes = op.used_bytes,
                         .local_bytes = local_bytes,
                         .operation = op.operation,
                         .shape = &shape,
                         .anchor = anchor_of(first),
                         .values = values.data(),
                         .loaded_marks = &loaded});
    for (const uint32_t lane : LanesOf(uses_marks ? loaded.lanes() : 0)) {
      for (uint32_t byte = 0; byte < op.size; ++byte) {
        const Mark mark = loaded.at(lane, byte);
        if (mark.bits == 0) continue;
        checkers->on_marked_use(mark.source, ValueUseKind::kBranch, {op.warp, lane, op.site});
      }
    }
    if (op.kind != AccessKind::kStore || space == Space::kLocal) return;
    for (const uint32_t lane : LanesOf(op.lanes)) {
      if (std::byte* bytes = locate(op, space, addresses[lane])) {
        std::memcpy(bytes, &values[lane * op.size], op.size);
      }
    }
  }

  void load(Op op) { run(as(op, AccessKind::kLoad)); }
  void store(Op op) { run(as(op, AccessKind::kStore)); }
  void copy(Op op) { run(as(op, AccessKind::kAsyncStore)); }
  void atomic(Op op) {
    if (op.ordering == Ordering::kPlain) op.ordering = Ordering::kRelaxed;
    run(as(op, AccessKind::kAtomic));
  }

  void barrier(uint32_t slot = 0) {
    for (uint32_t warp = 0; warp < kWarps; ++warp) {
      checkers->on_barrier_arrive({.warp = {slot, warp}, .lanes = kAllLanes});
    }
    checkers->on_barrier_complete(slot, 0);
  }

  void fence(WarpId warp, Scope scope = Scope::kDevice, LaneMask lanes = 1) {
    checkers->on_fence(warp, lanes, Ordering::kAcquireRelease, scope);
  }

  // Such as "error shared-race". Nothing is replayed here, so every racing load counts.
  [[nodiscard]] std::vector<std::string> found() const {
    checkers->flush();
    std::vector<std::string> names;
    for (const Finding& finding : findings.all()) {
      names.push_back(std::string(name_of(finding.severity)) + " " +
                      std::string(name_of(finding.kind)));
    }
    return names;
  }

  bool uses_marks = false;  // Every loaded value decides a branch.
  std::shared_ptr<KernelInfo> kernel = std::make_shared<KernelInfo>();
  DeviceMemory memory;
  FindingList findings;
  std::unique_ptr<Checkers> checkers = Checkers::create(memory, findings);

 private:
  static Op as(Op op, AccessKind kind) {
    op.kind = kind;
    return op;
  }

  void begin_block(uint32_t slot) {
    checkers->on_block_begin({slot, next_block_++, shared_[slot].data()});
  }

  std::byte* locate(const Op& op, Space space, uint64_t address) {
    if (space == Space::kShared) {
      return address + op.size <= kDynamic + kDynamicBytes ? &shared_[op.warp.slot][address]
                                                           : nullptr;
    }
    Allocation* allocation = memory.find(address);
    const bool valid = allocation != nullptr && allocation->contains(address, op.size);
    return valid ? allocation->bytes(address, op.size) : nullptr;
  }

  std::array<std::array<std::byte, kDynamic + kDynamicBytes>, kSlots> shared_ = {};
  uint64_t next_block_ = 0;
};

}  // namespace lockstep::sim
