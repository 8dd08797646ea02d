// What the executor tells its observer. One launch runs at a time, on one host thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "harness/simulator/events/access_shape.h"
#include "harness/simulator/events/agent.h"
#include "harness/simulator/events/kernel_info.h"
#include "harness/simulator/events/marks.h"
#include "harness/simulator/events/position.h"

namespace lockstep::sim {

class Allocation;

inline constexpr uint32_t kWarpgroupWarps = 4;

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  [[nodiscard]] constexpr uint64_t volume() const { return uint64_t{x} * y * z; }

  // The coordinates of the element with this linear index; x runs fastest.
  [[nodiscard]] constexpr Dim3 coordinates_of(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }

  bool operator==(const Dim3&) const = default;
};

struct LaunchEvent {
  std::shared_ptr<const KernelInfo> kernel;
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  bool is_dependent = false;  // It may start before the kernel ahead of it ends.
  Dim3 cluster = {};          // in blocks

  [[nodiscard]] bool has_peers() const { return cluster.volume() > 1; }
  // The coordinates of a block's cluster.
  [[nodiscard]] Dim3 cluster_of(uint64_t block_index) const {
    const auto [x, y, z] = grid.coordinates_of(block_index);
    return {x / cluster.x, y / cluster.y, z / cluster.z};
  }
};

// The blocks of a cluster begin together, in neighbouring slots by rank, and end together.
struct BlockEvent {
  uint32_t slot = 0;   // a small number that no other resident block has; it is reused
  uint64_t index = 0;  // linear, in the grid
  const std::byte* shared_memory = nullptr;  // offset 0; valid until the block ends
};

struct WarpId {
  uint32_t slot = 0;   // of its block
  uint32_t index = 0;  // in its block
};

// Generic addresses are resolved first. Constant and global variables are global memory.
enum class Space : uint8_t { kGlobal, kShared, kLocal };

enum class AccessKind : uint8_t {
  kLoad,
  kStore,
  kAtomic,      // atom
  kReduction,   // red: an atomic that returns nothing, and so acquires nothing
  kAsyncLoad,   // the source of a cp.async, at its issue
  kAsyncStore,  // its destination, at its issue
  kFree,        // never in a MemoryEvent of the executor: the race checker's name for a FreeEvent
};

// Volatile is kRelaxed at kSystem. An atomic with no qualifiers is kRelaxed at kDevice.
enum class Ordering : uint8_t { kPlain, kRelaxed, kAcquire, kRelease, kAcquireRelease };

enum class Scope : uint8_t { kBlock, kCluster, kDevice, kSystem };

enum class AtomicOperation : uint8_t { kOther, kExchange, kCompareAndSwap, kExtremum };

// What the modifiers of an instruction say of its access.
struct AccessTraits {
  Ordering ordering = Ordering::kPlain;
  Scope scope = Scope::kDevice;
  AtomicOperation operation = AtomicOperation::kOther;
  bool is_volatile : 1 = false;
  bool non_coherent : 1 = false;  // ld.global.nc
  bool uncached : 1 = false;      // It passes by the multiprocessor's cache: .cg and .cv.
  bool in_cluster : 1 = false;    // .shared::cluster

  [[nodiscard]] constexpr bool is_strong() const { return ordering != Ordering::kPlain; }
};

// One instruction of one warp, sent *before* it takes effect, valid or not.
//
// - ldmatrix is a load of 16 bytes by each lane that supplies a row address.
// - cp.async is a kAsyncLoad for each distinct source size above 0 (the size goes into used_bytes),
//   then one kAsyncStore.
// - mbarrier instructions send MbarrierEvent alone.
// - An agent's accesses are all sent when they are issued, in as many events as they need.
struct MemoryEvent {
  WarpId warp;
  SiteId site = 0;
  LaneMask active = 0;  // never 0
  const CallPlace* call = &kKernelBody;
  Space space = Space::kGlobal;
  AccessKind kind = AccessKind::kLoad;
  AccessTraits traits = {};
  uint32_t size_bytes = 0;            // for each lane: a power of two up to 32, and its alignment
  uint32_t used_bytes = kAllBytes;    // the used_bytes_mask pragma: bit i is byte i
  uint32_t local_bytes = 0;           // for kLocal: offsets below this are in the thread's frames
  uint32_t operation = 0;             // the number of a cp.async in its warp, or of an agent's
  Agent agent = Agent();              // if it is not the warp's own access
  std::optional<uint32_t> peer = {};  // the slot of the block whose shared memory it is, if another

  // Where the lanes point. Shared and local addresses are offsets.
  const SharedShape* shape = nullptr;
  uint64_t anchor = 0;
  Allocation* buffer = nullptr;  // If set, it holds all of a global access.

  // For kStore and kAsyncStore: lane i writes the size_bytes at values + i * size_bytes.
  const std::byte* values = nullptr;
  // For a compare-and-swap: for each lane, the bytes in which its two operands differ.
  const uint8_t* swapped_bytes = nullptr;

  // Of the values that it stores, or of an atomic's operands; null if they have none.
  const AccessMarks* stored_marks = nullptr;
  // The observer adds those of the bytes that it loads. Never null.
  AccessMarks* loaded_marks = nullptr;

  [[nodiscard]] uint64_t address(uint32_t lane) const { return anchor + (*shape)->offsets[lane]; }
  [[nodiscard]] uint32_t owner_slot() const { return peer.value_or(warp.slot); }
  // The lane of the warp that answers for a lane of the access.
  [[nodiscard]] uint32_t issuer_of(uint32_t lane) const {
    return agent ? agent.thread() % kWarpSize : lane;
  }
  // The same for several. A wgmma is issued by all.
  [[nodiscard]] LaneMask issuers_of(LaneMask lanes) const {
    if (!agent) return lanes;
    return agent.channel() == Channel::kProduct ? kAllLanes : LaneMask{1} << issuer_of(0);
  }
};

// The number that stands for barrier.cluster.
inline constexpr uint32_t kClusterBarrier = 16;

// Some lanes reach bar or barrier, in the .sync, .red or .arrive form.
struct BarrierEvent {
  WarpId warp;
  SiteId site = 0;
  LaneMask lanes = 0;
  uint32_t barrier = 0;       // 0 to 15, or kClusterBarrier
  uint32_t thread_count = 0;  // 0 when the instruction gives none: the whole block
  bool waits = true;          // false for .arrive
  bool aligned = true;        // bar, or barrier with .aligned
  CallPlace call = kKernelBody;
};

enum class MbarrierOperation : uint8_t {
  kInit,           // and inval
  kArrive,         // any form, including that of cp.async.mbarrier.arrive
  kExpect,         // expect_tx, with no arrival
  kBytesComplete,  // complete_tx
  kCopyIssued,     // one whose bytes the mbarrier counts
  kCopyLanded,     // Its thread may have exited.
  kPhaseComplete,  // straight after what completed the phase
  kCopyOutlasts,   // straight after that, for each copy that is still in flight
  kWaitSucceeded,  // test_wait or try_wait returned true
};

// Lanes that name different mbarriers send an event each.
struct MbarrierEvent {
  WarpId warp;
  SiteId site = 0;
  LaneMask lanes = 0;
  MbarrierOperation operation = MbarrierOperation::kInit;
  uint32_t offset = 0;  // in shared memory
  std::optional<uint32_t> peer = {};
  bool is_relaxed = false;
  bool expects_bytes = false;  // of an arrival
  Scope scope = Scope::kBlock;
  // Of a copy.
  Agent agent = Agent();
  uint32_t copy = 0;

  [[nodiscard]] uint32_t owner_slot() const { return peer.value_or(warp.slot); }
};

enum class ClusterStep : uint8_t { kArrive, kArriveRelaxed, kComplete, kWaitSucceeded };

// Fences that order one kind of access, and no threads.
enum class ProxyFence : uint8_t {
  kAsyncShared,
  kAsyncGlobal,
  kMapRelease,
  kMapAcquire,
  kMbarrierInit,
};

// What can go wrong with the registers of a wgmma.
enum class FragmentHazard : uint8_t {
  kReadInFlight,
  kWrittenInFlight,
  kWrittenAfterFence,
  kShapeChanged,
  kNeverFenced,
};

// One lane calls free on a live block of the heap. It is sent before the block goes.
struct FreeEvent {
  WarpId warp;
  SiteId site = 0;
  uint32_t lane = 0;
  uint64_t address = 0;
};

// One lane at one instruction.
struct LaneAt {
  WarpId warp;
  uint32_t lane = 0;
  SiteId site = 0;
};

// An observer never changes execution. A launch that is cut short may end with blocks resident.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_launch_begin(const LaunchEvent& /*launch*/) {}
  // Once the grid has run. An observer that returns true has put global memory back as it was, and
  // hears the very same run again. A launch that cannot be repeated does not ask.
  virtual bool begin_replay() { return false; }
  // Puts global memory back as it was when the launch began.
  virtual void undo_launch() {}
  virtual void on_launch_end() {}
  virtual void on_block_begin(const BlockEvent& /*block*/) {}
  virtual void on_block_end(uint32_t /*slot*/) {}

  virtual void on_memory(const MemoryEvent& /*event*/) {}
  // One thread's bulk or tensor copy begins. Its accesses follow at once.
  virtual void on_bulk_copy() {}
  virtual void on_free(const FreeEvent& /*event*/) {}

  // Returns the source to mark the value with, or kNoSource to leave it unmarked.
  virtual MarkSource on_undefined(Undefined /*what*/, LaneAt /*where*/) { return kNoSource; }
  virtual void on_marked_use(MarkSource /*source*/, ValueUseKind /*use*/, LaneAt /*where*/) {}

  // These lanes' part of a cp.async has landed, at the wait or mbarrier arrival that covers it.
  virtual void on_copy_complete(WarpId /*warp*/, LaneMask /*lanes*/, uint32_t /*operation*/) {}
  // A thread has waited for one of its agents to complete all operations up to this one.
  virtual void on_bulk_complete(Agent /*agent*/, WarpId /*warp*/, uint32_t /*operation*/) {}
  // A wgmma's number is that of its group. One is complete only once four warps have committed it.
  virtual void on_products_commit(WarpId /*warp*/, uint32_t /*group*/) {}
  virtual void on_products_complete(WarpId /*warp*/, uint32_t /*group*/) {}
  virtual void on_fragment_hazard(FragmentHazard /*hazard*/, LaneAt /*where*/, SiteId /*product*/) {
  }

  virtual void on_barrier_arrive(const BarrierEvent& /*event*/) {}
  // These lanes enter a loop that can go round the barrier at `site`, or end one of its passes.
  virtual void on_loop(WarpId /*warp*/, LaneMask /*lanes*/, SiteId /*site*/, bool /*enters*/) {}
  // Everyone expected has arrived or exited. It is sent before any of them goes on.
  virtual void on_barrier_complete(uint32_t /*slot*/, uint32_t /*barrier*/) {}

  // bar.warp.sync, once all of `lanes` are there. Shuffles and votes order no memory.
  virtual void on_warp_sync(WarpId /*warp*/, LaneMask /*lanes*/) {}
  // The lane calls a shuffle whose mask leaves it out.
  virtual void on_stray_shuffle(LaneAt /*where*/) {}

  // Only an arrival has a site.
  virtual void on_cluster_barrier(const BarrierEvent& /*event*/, ClusterStep /*step*/) {}

  // fence and membar. fence.sc is kAcquireRelease.
  virtual void on_fence(WarpId /*warp*/, LaneMask /*lanes*/, Ordering /*ordering*/,
                        Scope /*scope*/) {}
  // It follows on_fence, for a fence.sc of device scope or wider, such as __threadfence.
  virtual void on_sequential_fence(WarpId /*warp*/, LaneMask /*lanes*/) {}
  // `map` is the address that a kMapAcquire names.
  virtual void on_proxy_fence(WarpId /*warp*/, LaneMask /*lanes*/, ProxyFence /*fence*/,
                              uint64_t /*map*/) {}
  virtual void on_mbarrier(const MbarrierEvent& /*event*/) {}
  // griddepcontrol.wait, and .launch_dependents.
  virtual void on_grid_wait(WarpId /*warp*/, LaneMask /*lanes*/) {}
  virtual void on_release_dependents(WarpId /*warp*/) {}
  virtual void on_exit(WarpId /*warp*/, LaneMask /*lanes*/) {}
};

}  // namespace lockstep::sim
