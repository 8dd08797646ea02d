// A racing load matters only if its value is used. But when the write comes second, the value has
// long gone by. So the first run of a launch only collects such races, with the writes that came
// second. The launch then runs again, with a mark on every value that is loaded in a race.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "harness/simulator/checkers/races/exemptions.h"
#include "harness/simulator/checkers/races/race.h"

namespace lockstep::sim {

class RacingLoads {
 public:
  RacingLoads(LaunchContext& context, HappensBefore& order) : context_(context), order_(order) {}

  [[nodiscard]] bool any() const { return !suspects_.empty(); }

  void begin_replay() { accesses_ = 0; }

  // For each access, before its races; the second only in a replay.
  void count_access() { ++accesses_; }
  void replay(const LocatedAccess& access, const PastAccess& record);
  // A race that has a load, and whose later side is `access`.
  void add(const LocatedAccess& access, const Race& race);
  void note_use(MarkSource source, ValueUseKind use, const LaneAt& where);

  // Reports the races that matter; without a replay, that is all of them. If any does, it
  // returns the racing loads.
  std::set<SiteId> end_launch(bool has_replayed);

 private:
  // Past this many, a race is an error whatever becomes of its value.
  static constexpr size_t kMaxLateWrites = 1 << 19;
  // Where two marks meet, one that may be excused must not hide one that cannot.
  static constexpr MarkSource kInexcusable = MarkSource{1} << (kMarkSourceBits - 1);

  // One instruction that loads, and one that writes.
  struct Suspect {
    Race race;
    uint64_t count = 0;
    bool is_beyond_limit = false;
    RacedValues values = {};
    std::optional<std::pair<ValueUseKind, Party>> use = {};
  };

  // One lane's write, which an earlier load races with.
  struct LateWrite {
    uint64_t access;
    ByteMask bytes;
    Racer writer;
    Past past;
  };
  // The block, or kGlobal, and the line.
  using Place = std::pair<uint64_t, uint64_t>;
  static constexpr uint64_t kGlobal = UINT64_MAX;

  // A warp's latest load at a suspect site, for the lanes that have written nothing since.
  struct Look {
    uint32_t block = 0;
    SiteId site = 0;
    LaneMask lanes = 0;
    std::array<uint64_t, kWarpSize> addresses;
  };

  [[nodiscard]] Place place_of(const MemoryEvent& event, uint64_t line) const;
  size_t suspect_of(const Race& race);
  void remember_write(const MemoryEvent& event, const Race& race, Suspect& suspect);
  void mark_before_late_writes(const LocatedAccess& access, const PastAccess& record,
                               const AccessShape::Piece& piece);
  void mark(const LocatedAccess& access, const Race& race);
  void follow_look(const MemoryEvent& event, const Moment& now);

  LaunchContext& context_;
  HappensBefore& order_;
  uint64_t accesses_ = 0;
  std::vector<Suspect> suspects_;
  std::map<std::pair<SiteId, SiteId>, size_t> by_sites_;  // of the load, and of the write
  std::map<Place, std::vector<LateWrite>> late_writes_;   // each in the order that they ran
  size_t late_write_count_ = 0;
  std::map<std::pair<uint32_t, uint32_t>, Look> looks_;  // by slot and warp
  std::set<SiteId> leading_to_atomics_;
  std::set<SiteId> leading_to_stores_;
};

}  // namespace lockstep::sim
