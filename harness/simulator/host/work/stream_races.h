#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "harness/simulator/checkers/first_touches.h"
#include "harness/simulator/host/work/range_map.h"
#include "harness/simulator/host/work/work_queue.h"
#include "harness/simulator/memory/allocation.h"
#include "harness/verdict/finding_list.h"

namespace lockstep::sim::host {

// Finds operations that touch the same bytes with nothing to order them. It goes by their clocks,
// so the order in which they happened to run does not matter.
class StreamRaces {
 public:
  enum class Use : uint8_t { kRead, kWrite, kAtomic, kAtomicRead, kAllocate, kFree };
  static constexpr std::array kFootprintUses = {
      std::pair(Use::kRead, &Footprint::reads), std::pair(Use::kWrite, &Footprint::writes),
      std::pair(Use::kAtomic, &Footprint::atomics),
      std::pair(Use::kAtomicRead, &Footprint::atomic_reads)};

  // One side of a race.
  struct Side {
    const Origin& origin;
    Use use;
    const FirstTouches* threads;
  };

  static bool only_reads(Use use) { return use == Use::kRead || use == Use::kAtomicRead; }
  static bool conflict(Use first, Use second) {
    const auto is_strong = [](Use use) { return use == Use::kAtomic || use == Use::kAtomicRead; };
    return !(only_reads(first) && only_reads(second)) && !(is_strong(first) && is_strong(second));
  }
  // The later side uses the offsets `used`, and shares `shared` of them.
  static Finding race(const Side& later, const Side& earlier, const Allocation& buffer,
                      ByteRange used, ByteRange shared);

  StreamRaces(const WorkQueue& queue, FindingList& findings) : queue_(queue), findings_(findings) {}

  // `operation` is running now.
  void on_use(const Operation& operation, const Allocation& buffer,
              std::span<const ByteRange> offsets, Use use) {
    record(operation, buffer, offsets, {use}, nullptr);
  }
  void on_use(const Operation& operation, const Allocation& buffer, const Region& region, Use use);
  void on_footprint(const Operation& operation, const Footprint& footprint);
  // `operation` need not be a queued one: the host's own frees have no epoch.
  void on_free(const Operation& operation, const Allocation& buffer);

  std::shared_ptr<const FirstTouches> keep(const FirstTouches& threads);
  static Party party(const Side& side, uint64_t address);

 private:
  struct Visit {
    uint64_t tick = 0;
    Origin origin;
    std::shared_ptr<const FirstTouches> threads;
  };

  struct Manner {
    Use use = Use::kRead;
    uint32_t update_bytes = 0;  // If set, it is compared only with updates of other sizes.

    bool operator==(const Manner&) const = default;
    [[nodiscard]] bool conflicts_with(Manner other) const {
      if (update_bytes == 0 && other.update_bytes == 0) return conflict(use, other.use);
      return update_bytes != 0 && other.update_bytes != 0 && update_bytes != other.update_bytes;
    }
  };

  // The latest use in one manner by one track, for each byte of a buffer. Whatever is ordered after
  // the latest is ordered after the earlier ones too.
  struct History {
    TrackId track = 0;
    Manner manner;
    uint64_t last_tick = 0;
    RangeMap<Visit> visits;
  };

  void record(const Operation& operation, const Allocation& buffer,
              std::span<const ByteRange> offsets, Manner manner, const FirstTouches* threads);
  void check(const Operation& operation, const Allocation& buffer,
             std::span<const ByteRange> offsets, Manner manner, const FirstTouches* threads,
             const History& history);

  const WorkQueue& queue_;
  FindingList& findings_;
  std::unordered_map<const Allocation*, std::vector<History>> histories_;
  std::vector<ByteRange> rows_;
  std::deque<std::shared_ptr<FirstTouches>> kept_;  // oldest first
  uint64_t kept_lines_ = 0;
  std::vector<std::shared_ptr<FirstTouches>> spares_;  // so that a small launch allocates none
};

// Of two sorted lists.
std::optional<ByteRange> first_shared(std::span<const ByteRange> left,
                                      std::span<const ByteRange> right);

// Such as "bytes 0 to 63 of device buffer #3 (4096 bytes)".
Resource bytes_of(const Allocation& buffer, ByteRange range);

}  // namespace lockstep::sim::host
