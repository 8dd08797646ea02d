// The state of a running launch: lanes, warps, blocks, and what an instruction sees of them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "harness/simulator/events/lane_pattern.h"
#include "harness/simulator/exec/launch.h"
#include "harness/simulator/exec/machine/program.h"
#include "harness/simulator/exec/marks/register_marks.h"
#include "harness/simulator/memory/junk.h"

namespace lockstep::sim::exec {

inline constexpr uint32_t kMaxWarps = 32;
inline constexpr uint32_t kBarrierCount = 16;
inline constexpr uint32_t kMaxCopyBytes = 16;

enum class Waiting : uint8_t {
  kNo,
  kForItsTurn,  // it has been spinning, so the warp's other lanes go first
  kAtCollective,
  kAtBarrier,
};

// Lanes of a warp that are at one instruction.
struct LaneGroup {
  uint32_t pc = 0;
  LaneMask lanes = 0;
  uint32_t call_depth = 0;
  Waiting waiting = Waiting::kNo;
  uint8_t barrier = 0;

  [[nodiscard]] bool can_run() const { return waiting <= Waiting::kForItsTurn; }
  bool operator==(const LaneGroup&) const = default;
};

struct CallRecord {
  uint32_t call_pc = 0;
  uint32_t function = 0;
  CallPlace place = {};
  uint32_t recursion_bytes = 0;  // of the stack, taken by functions that were on it already
  // Of an earlier call of the same function.
  std::vector<uint64_t> saved_registers;
  std::vector<std::pair<Slot, LaneMark>> saved_marks;

  bool operator==(const CallRecord&) const = default;
};

// What an asynchronous operation's end is learnt from: a wait for its group, or an mbarrier.
enum class Completion : uint8_t { kCopyGroup, kBulkGroup, kProductGroup, kMbarrier };
inline constexpr size_t kGroupKinds = 3;

// A cp.async, a bulk copy, an asynchronous store or the wgmmas of a group, until it completes.
struct AsyncOperation {
  Completion completion = Completion::kCopyGroup;
  WarpId warp;
  SiteId site = 0;
  LaneMask lanes = 0;  // that issued it, and have yet to see it complete
  uint32_t number = 0;
  Agent agent = Agent();
  bool has_read = false;    // A wait has covered its source.
  uint32_t mbarrier = 0;    // its offset
  uint32_t size_bytes = 0;  // that the mbarrier counts, or that each lane holds back
  Row<uint32_t> groups;     // how many the lane had committed before
  // What a cp.async holds back until it completes.
  Row<uint32_t> offsets;
  LaneLayout layout = LaneLayout::kScattered;
  std::array<std::byte, kWarpSize * kMaxCopyBytes> bytes;
};

// A register that a wgmma uses, or that is copied to or from one.
struct Fragment {
  uint64_t value = 0;  // Copies share it.
  // A moment is 1 more than the number of wgmma.fences before it, and 0 is never.
  uint32_t written_at = 0;
  SiteId writer = 0;
  // Of the last wgmma that used it.
  uint32_t used_at = 0;
  SiteId product = 0;
  uint32_t busy_until = 0;  // so many groups are complete
  uint32_t shape = 0;       // 0 if it was a factor, and no accumulator
};

struct Warp {
  WarpId id;
  LaneMask alive = 0;
  bool ready = false;  // some group can run
  uint32_t spin = 0;   // how long the running lanes have kept others of the warp waiting
  std::vector<LaneGroup> groups;
  std::vector<CacheLine> registers;
  RegisterMarks marks;

  std::vector<std::byte> local_memory;               // lane after lane
  std::vector<Mark> local_marks;                     // likewise
  uint32_t local_bytes = 0;                          // that each lane has had in use
  uint32_t local_stride = 0;                         // that each lane has room for
  std::vector<std::vector<CallRecord>> call_stacks;  // by lane; empty until the first call

  std::vector<AsyncOperation> operations;  // that complete by group, oldest first
  std::array<Row<uint32_t>, kGroupKinds> committed_groups;
  bool has_committed = true;  // Otherwise those counts are known to be 0.
  uint32_t next_operation = 0;

  std::vector<Fragment> fragments;
  uint64_t fragment_values = 0;
  uint32_t product_fences = 0;
  uint32_t complete_products = 0;  // groups
  uint32_t claimed_registers = 0;  // by setmaxnreg, for each lane

  // Lanes that have arrived at the cluster's barrier, until it completes and until they wait.
  LaneMask at_cluster_barrier = 0;
  LaneMask past_cluster_barrier = 0;

  // Where, in its latest turn, it looked at something that another thread may change.
  const Instruction* last_poll = nullptr;

  [[nodiscard]] std::byte* row(Slot slot) {
    return reinterpret_cast<std::byte*>(registers.data()) + slot;
  }
  [[nodiscard]] std::byte* local(uint32_t lane) {
    return local_memory.data() + size_t{lane} * local_stride;
  }
  [[nodiscard]] Mark* local_marks_of(uint32_t lane) {
    return local_marks.data() + size_t{lane} * local_stride;
  }
};

struct Barrier {
  std::array<LaneMask, kMaxWarps> lanes = {};  // of warps that have partly arrived
  uint32_t arrived_warps = 0;                  // a bit for each
  uint32_t arrivals = 0;
  uint32_t expected_warps = 0;  // 0 for the whole block
  uint32_t true_votes = 0;
  uint32_t false_votes = 0;
};

struct Block {
  uint32_t slot = 0;
  uint64_t index = 0;
  Dim3 coordinates;
  uint32_t rank = 0;  // in its cluster, whose blocks have neighbouring slots
  bool is_resident = false;
  uint32_t warp_count = 0;
  uint32_t live_warps = 0;  // a bit for each
  std::vector<Warp> warps;  // kept from earlier blocks, so it may hold more than warp_count
  std::vector<CacheLine> shared_memory;
  std::array<Barrier, kBarrierCount> barriers;
  uint32_t busy_barriers = 0;           // a bit for each at which somebody has arrived
  std::vector<AsyncOperation> signals;  // that complete at its mbarriers, oldest first
  uint64_t warp_instructions = 0;
  bool polled_global_memory = false;
  uint32_t polls_in_a_row = 0;  // rounds in which a warp has polled

  [[nodiscard]] std::byte* shared() { return reinterpret_cast<std::byte*>(shared_memory.data()); }
};

// By slot. Blocks outlive their launch, so that the next one allocates nothing.
using BlockPool = std::vector<std::unique_ptr<Block>>;

// Thrown by an instruction to end the launch.
struct Fault {
  LaunchStatus status;
  std::string message;
  SiteId site;
  uint32_t lane;
};

// The marks that the running instruction moves.
struct MarksInTransit {
  AccessMarks stored;  // `locate` takes these,
  AccessMarks loaded;  // and leaves these.
  ResultMarks results;
};

struct StagedProduct;

struct Context {
  // The same for the whole launch.
  const Program& program;
  const Launch& launch;
  const LaunchEvent& shape;
  DeviceMemory& memory;
  Observer* observer;
  const std::byte* constants_end;
  uint32_t shared_bytes;
  SiteCounts* basic_block_counts;
  LaunchCounts* counts;  // null unless it is profiled
  MarksInTransit& marks;
  BlockPool& blocks;
  PatternCache& patterns;
  uint32_t cluster_size;
  uint64_t first_window = scramble(launch.seed);

  // The warp whose turn it is.
  Block* block = nullptr;
  Warp* warp = nullptr;
  std::byte* registers = nullptr;
  bool polled = false;
  bool is_blocked = false;                      // by a kAwait step
  std::shared_ptr<StagedProduct> product = {};  // between the steps of a wgmma

  uint64_t warp_instructions = 0;

  // While `watching`, whatever changes state outside a warp's own registers sets `changed`.
  bool watching = false;
  bool changed = false;
  bool polled_pinned_memory = false;  // likewise only while `watching`
  bool used_heap = false;
  std::string printed = {};

  [[nodiscard]] const std::byte* row(Slot slot) const {
    return (slot < 0 ? constants_end : registers) + slot;
  }
  template <typename T>
  [[nodiscard]] const Row<T>& source(const Instruction& instruction, size_t index) const {
    return *reinterpret_cast<const Row<T>*>(row(instruction.sources[index]));
  }
  [[nodiscard]] LaneMask predicate(Slot slot) const {
    return *reinterpret_cast<const LaneMask*>(row(slot));
  }

  // `values` is a Row or a LaneMask, as the result's width demands.
  template <typename Values>
  void set_result(const Instruction& instruction, size_t index, const Values& values,
                  LaneMask lanes) {
    std::byte* result = registers + instruction.results[index];
    if (lanes == warp->alive) {
      *reinterpret_cast<Values*>(result) = values;
    } else {
      copy_lanes(result, &values, instruction.result_widths[index], lanes);
    }
  }

  // The warp gives up its turn when it next goes round a loop.
  void poll(const Instruction& instruction) {
    polled = true;
    warp->last_poll = &instruction;
  }
  // For a kAwait step that cannot go on yet.
  void block_at(const Instruction& instruction) {
    poll(instruction);
    is_blocked = true;
  }

  // The generic address of offset 0 in a block's shared memory, or in a thread's local memory.
  [[nodiscard]] uint64_t shared_window(const Block& of) const {
    return window_base(AddressSpace::kShared, first_window + of.index);
  }
  [[nodiscard]] uint64_t local_window(const Block& of, const Warp& in, uint64_t lane) const {
    const uint64_t first_thread = ((first_window + of.index) * kMaxWarps + in.id.index) * kWarpSize;
    return window_base(AddressSpace::kLocal, first_thread) + (lane << kWindowBits);
  }

  [[nodiscard]] Block& peer(uint32_t rank) const {
    return *blocks[block->slot - block->rank + rank];
  }
};

}  // namespace lockstep::sim::exec
