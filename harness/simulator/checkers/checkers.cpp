#include "harness/simulator/checkers/checkers.h"

#include <cassert>
#include <utility>

#include "harness/simulator/checkers/access_part.h"
#include "harness/simulator/checkers/barriers/arrival_checker.h"
#include "harness/simulator/checkers/barriers/barrier_checker.h"
#include "harness/simulator/checkers/barriers/mbarrier_checker.h"
#include "harness/simulator/checkers/bounds/bounds_checker.h"
#include "harness/simulator/checkers/bounds/lifetime_checker.h"
#include "harness/simulator/checkers/bounds/permissions.h"
#include "harness/simulator/checkers/buffer_uses.h"
#include "harness/simulator/checkers/definedness/deliveries.h"
#include "harness/simulator/checkers/definedness/fragment_hazards.h"
#include "harness/simulator/checkers/definedness/memory_marks.h"
#include "harness/simulator/checkers/launch_context.h"
#include "harness/simulator/checkers/races/early_accesses.h"
#include "harness/simulator/checkers/races/happens_before.h"
#include "harness/simulator/checkers/races/race_checker.h"
#include "harness/simulator/checkers/races/tensor_map_checker.h"
#include "harness/simulator/checkers/races/undo_log.h"
#include "harness/simulator/events/debug_checks.h"

namespace lockstep::sim {
namespace {

// The checkers are members rather than a list of observers: an event is located once for them all,
// and their quick paths are inlined into one function.
class AllCheckers final : public Checkers {
 public:
  AllCheckers(DeviceMemory& memory, FindingList& findings)
      : context_(findings),
        bounds_(memory, context_),
        undefined_(context_),
        marks_(context_, undefined_, memory.junk()),
        racing_loads_(context_, order_),
        races_(context_, order_, racing_loads_),
        early_(context_, order_),
        tensor_maps_(context_, order_),
        barriers_(context_),
        arrivals_(context_, order_),
        mbarriers_(context_, order_),
        lifetimes_(context_, order_) {}

  void on_launch_begin(const LaunchEvent& launch) override {
    context_.begin_launch(launch);
    tensor_maps_.begin_launch();
    barriers_.begin_launch();
    begin_run();
    if (profiler_ != nullptr) profiler_->on_launch_begin(launch);
  }

  bool begin_replay() override {
    if (!racing_loads_.any()) return false;
    undo_.restore();
    uses_.end_launch();
    racing_loads_.begin_replay();
    context_.set_replaying(true);
    begin_run();
    return true;
  }

  void undo_launch() override { undo_.restore(); }

  void flush() override {
    const bool has_replayed = context_.replaying();
    context_.set_replaying(false);
    undefined_.end_launch(racing_loads_.end_launch(has_replayed));
  }

  void on_launch_end() override {
    flush();
    undo_.clear();
    footprint_ = uses_.end_launch();
    for (const Footprint& footprint : footprint_) {
      note_whole_writes(footprint);
      hand_to_host(*footprint.allocation);
    }
    if (profiler_ != nullptr) profiler_->on_launch_end();
  }

  void on_block_begin(const BlockEvent& block) override {
    context_.begin_block(block);
    order_.begin_block(block);
    marks_.begin_block(block.slot);
    races_.begin_block(block.slot);
    early_.begin_block(block.slot);
    barriers_.begin_block(block.slot);
    arrivals_.begin_block(block.slot);
    mbarriers_.begin_block(block.slot);
    lifetimes_.begin_block(block.slot);
  }

  void on_block_end(uint32_t slot) override {
    lifetimes_.end_block(slot);
    order_.end_block(slot);
    early_.end_block();
  }

  [[gnu::flatten]] void on_memory(const MemoryEvent& event) override {
    assert(event.active != 0 && event.kind != AccessKind::kFree);
    if (is_profiling()) profiler_->on_memory(event);
    if (!context_.launch().kernel->is_barrier_free && event.space != Space::kLocal && !event.agent)
      barriers_.access(event);
    if (event.space == Space::kShared && (event.peer || event.agent)) lifetimes_.check(event);
    if ((*event.shape)->span_bytes == 0) return;
    const bool valid = check_if_valid(event);
    if constexpr (kDebugChecks) assert(valid == bounds_.lanes_share_a_holder(event));
    if (!valid) check_by_groups(event);
  }

  void on_bulk_copy() override {
    if (is_profiling()) profiler_->on_bulk_copy();
  }

  void on_free(const FreeEvent& event) override {
    Allocation* block = bounds_.allocation_holding(event.address, 1);
    assert(block != nullptr && block->address == event.address);
    BufferUse& use = uses_.of(*block, shadow_of(*block));
    for (const ByteRange& range : use.touched_ranges()) check_free(event, range, use);
    uses_.end_use(use);
  }

  MarkSource on_undefined(Undefined what, LaneAt where) override {
    return context_.replaying() ? kNoSource : undefined_.source_of(what, where);
  }

  void on_marked_use(MarkSource source, ValueUseKind use, LaneAt where) override {
    if (context_.replaying()) {
      racing_loads_.note_use(source, use, where);
    } else {
      undefined_.note_use(source, use, where);
    }
  }

  void on_copy_complete(WarpId warp, LaneMask lanes, uint32_t operation) override {
    races_.complete_copy(warp, lanes, operation);
  }

  void on_bulk_complete(Agent agent, WarpId warp, uint32_t operation) override {
    order_.complete_bulk(agent, warp, operation);
  }

  void on_products_commit(WarpId warp, uint32_t group) override {
    order_.commit_products(warp, group);
  }

  void on_products_complete(WarpId warp, uint32_t group) override {
    order_.complete_products(warp, group);
  }

  void on_fragment_hazard(FragmentHazard hazard, LaneAt where, SiteId product) override {
    report_fragment_hazard(context_, hazard, where, product);
  }

  void on_stray_shuffle(LaneAt where) override {
    context_.report({FindingKind::kUndefinedValue, Severity::kError, where.site, where.site}, [&] {
      return Finding{.message = "a lane calls a shuffle with a mask that leaves it out",
                     .parties = {context_.party(where, "shuffles")}};
    });
  }

  void on_barrier_arrive(const BarrierEvent& event) override {
    if (is_profiling()) profiler_->on_barrier_arrive(event);
    barriers_.arrive(event);
    arrivals_.arrive(event);
    context_.arrive_at_barrier(event);
    order_.arrive_at_barrier(event);
  }

  void on_loop(WarpId warp, LaneMask lanes, SiteId site, bool enters) override {
    barriers_.count_pass(warp, lanes, site, enters);
  }

  void on_barrier_complete(uint32_t slot, uint32_t barrier) override {
    barriers_.complete(slot, barrier);
    arrivals_.complete(slot, barrier);
    if (!order_.complete_barrier(slot, barrier)) return;
    races_.forget_shared(slot);
    context_.pass_whole_block_barrier(slot);
  }

  void on_warp_sync(WarpId warp, LaneMask lanes) override { order_.sync_warp(warp, lanes); }

  void on_fence(WarpId warp, LaneMask lanes, Ordering ordering, Scope scope) override {
    order_.fence(warp, lanes, ordering, scope);
  }

  void on_sequential_fence(WarpId warp, LaneMask lanes) override {
    order_.fence_sequentially(warp, lanes);
  }

  void on_proxy_fence(WarpId warp, LaneMask lanes, ProxyFence fence, uint64_t map) override {
    order_.fence_proxy(warp, lanes, fence, map);
  }

  void on_cluster_barrier(const BarrierEvent& event, ClusterStep step) override {
    if (step == ClusterStep::kComplete) {
      barriers_.complete_in_cluster(event.warp.slot);
    } else if (step != ClusterStep::kWaitSucceeded) {
      barriers_.arrive_in_cluster(event);
    }
    order_.use_cluster_barrier(event.warp, event.lanes, step);
  }

  void on_mbarrier(const MbarrierEvent& event) override {
    lifetimes_.check(event);
    mbarriers_.check(event);
  }

  void on_grid_wait(WarpId warp, LaneMask lanes) override { early_.wait(warp, lanes); }
  void on_release_dependents(WarpId warp) override { early_.release_dependents(warp); }

  void on_exit(WarpId warp, LaneMask lanes) override {
    barriers_.exit(warp, lanes);
    order_.exit(warp, lanes);
  }

  std::vector<Footprint> take_footprint() override { return std::exchange(footprint_, {}); }
  Overlap take_overlap() override { return early_.take(); }
  void set_profiler(Observer* observer) override { profiler_ = observer; }

  void check_delivery(Allocation& buffer, ByteRange range,
                      const std::function<Party()>& receiver) override {
    const StoredMarks& marks = shadow_of(buffer).marks;
    if (marks.empty()) return;
    for (const auto [address, mark] : delivered_marks(marks, range)) {
      if (undefined_.is_bulk_copy(mark)) continue;
      undefined_.report_delivery(mark.source, buffer, address, receiver());
    }
  }

  void report_use(MarkSource source, const std::string& fate, const Party& user) override {
    undefined_.report_use(source, fate, user);
  }

 private:
  [[nodiscard]] bool is_profiling() const { return profiler_ != nullptr && !context_.replaying(); }

  void begin_run() {
    order_.begin_launch(context_.launch());
    races_.begin_launch();
    arrivals_.begin_launch();
    early_.begin_launch(context_.launch());
  }

  // A range is quicker to test than the bits of its stores, so later loads gain by this.
  static void note_whole_writes(const Footprint& footprint) {
    constexpr uint64_t kWorthARange = 256;
    Allocation& buffer = *footprint.allocation;
    if (footprint.writes.ranges.size() != 1 || buffer.freed()) return;
    const auto [begin, end] = footprint.writes.ranges.front();
    if (end - begin >= kWorthARange || end - begin == buffer.size_bytes) {
      shadow_of(buffer).written.insert({buffer.address + begin, buffer.address + end});
    }
  }

  // What a kernel leaves in the host's own memory has reached it, and may be overwritten unseen.
  void hand_to_host(Allocation& buffer) {
    if (!is_host_visible(buffer.kind)) return;
    check_delivery(buffer, {buffer.address, buffer.address + buffer.size_bytes},
                   [] { return Party{.action = "the host, which can read that memory"}; });
    shadow_of(buffer).marks.clear();
  }

  // Does nothing and returns false unless the lanes are aligned and all within one buffer.
  [[gnu::always_inline]] bool check_if_valid(const MemoryEvent& event) {
    LocatedAccess access(event, event.buffer);
    const uint64_t span_bytes = access.shape->span_bytes;
    if (!access.shape->aligned) return false;
    if (event.space == Space::kLocal) {
      if (is_atomic(event.kind)) report_local_atomic(context_, event);
      return BoundsChecker::frames_hold(event, access.begin(), span_bytes);
    }
    AccessHistory* history = nullptr;
    if (event.space == Space::kShared) {
      if (bounds_.shared_range_holding(event.site, access.begin(), span_bytes) == nullptr)
        return false;
      marks_.check_shared(access);
      history = &races_.shared_history(event.owner_slot());
    } else {
      if (access.allocation == nullptr)
        access.allocation = bounds_.allocation_holding(access.begin(), span_bytes);
      if (access.allocation == nullptr) return false;
      BufferShadow& shadow = shadow_of(*access.allocation);
      BufferUse& use = uses_.of(*access.allocation, shadow);
      if (use.touch(access, context_) && writes_memory(event.kind)) undo_.save(access);
      early_.check(access);
      tensor_maps_.check(access, shadow);
      if (!context_.replaying()) marks_.check_global(access, shadow);
      history = &use.history;
    }
    races_.check(access, *history);
    if (access.allocation != nullptr) check_permission(access);
    return true;
  }

  void check_permission(const LocatedAccess& access) {
    if (access.event.traits.non_coherent) {
      check_non_coherent_load(context_, access, *shadow_of(*access.allocation).use);
    } else if (access.allocation->kind == MemoryKind::kConstant &&
               writes_memory(access.event.kind)) {
      report_constant_write(context_, access);
    }
  }

  [[gnu::noinline]] void check_by_groups(const MemoryEvent& event) {
    for (const LaneMask lanes : bounds_.sort_lanes(event)) {
      const bool valid = check_if_valid(AccessPart(event, lanes).event());
      assert(valid);
    }
  }

  // A free races with whatever a store to all of its block would.
  void check_free(const FreeEvent& call, ByteRange range, BufferUse& use) {
    constexpr uint32_t kPartBytes = 32;
    const SharedShape whole({lane_bit(call.lane), kPartBytes}, {}, 0);
    for (uint64_t start = range.begin & ~uint64_t{kPartBytes - 1}; start < range.end;
         start += kPartBytes) {
      const AccessPart part({.warp = call.warp,
                             .site = call.site,
                             .kind = AccessKind::kFree,
                             .size_bytes = kPartBytes,
                             .shape = &whole,
                             .anchor = start},
                            lane_bit(call.lane),
                            bytes_in_line(start / kLineBytes, range) >> start % kLineBytes);
      races_.check({part.event(), use.allocation}, use.history);
    }
  }

  LaunchContext context_;

  HappensBefore order_;
  BufferUses uses_;
  BoundsChecker bounds_;
  UndefinedValues undefined_;
  MemoryMarks marks_;
  UndoLog undo_;
  RacingLoads racing_loads_;
  RaceChecker races_;
  EarlyAccesses early_;
  TensorMapChecker tensor_maps_;
  BarrierChecker barriers_;
  ArrivalChecker arrivals_;
  MbarrierChecker mbarriers_;
  LifetimeChecker lifetimes_;
  std::vector<Footprint> footprint_;
  Observer* profiler_ = nullptr;
};

}  // namespace

std::unique_ptr<Checkers> Checkers::create(DeviceMemory& memory, FindingList& findings) {
  return std::make_unique<AllCheckers>(memory, findings);
}

}  // namespace lockstep::sim
