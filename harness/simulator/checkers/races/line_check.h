// The exact half of the race checker: one piece of an access against the history of its line.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "harness/simulator/checkers/races/access_history.h"
#include "harness/simulator/checkers/races/race_checker.h"

namespace lockstep::sim {

// What is ordered before one access. Its lines ask the same questions, so the answers are kept.
class OrderBefore {
 public:
  OrderBefore(const HappensBefore& order, WarpId warp) : order_(order), warp_(warp) {}

  // As HappensBefore::ordered_lanes.
  LaneMask ordered_lanes(const Moment& earlier, LaneMask lanes, Views views);

 private:
  struct Answer {
    std::array<uint32_t, 5> question;
    LaneMask ordered;
  };

  const HappensBefore& order_;
  WarpId warp_;
  uint32_t known_ = 0;  // a bit for each answer
  std::array<Answer, 32> answers_;
};

// The access being checked, and its surroundings.
struct CurrentAccess {
  const LaunchEvent& launch;
  const LocatedAccess& access;
  const PastAccess& record;
  const std::byte* shared_memory;  // of its block, like the copies
  const std::vector<CopiedValues>& copied_values;
  const HappensBefore& order;
  OrderBefore& before;
  RaceChecker& checker;
};

// It keeps one invariant: the kWrite links of a byte are unordered stores of the same value.
class LineCheck {
 public:
  LineCheck(const CurrentAccess& current, AccessHistory& history, const AccessShape::Piece& piece,
            AccessHistory::Line& line)
      : current_(current),
        shape_(*current.access.shape),
        history_(history),
        piece_(piece),
        line_(line) {}

  void run(RoleSet rivals);

 private:
  using Link = AccessHistory::Link;

  void check_store();
  [[nodiscard]] bool has_seen_earlier_atomics(const PastAccess& access) const;
  void check_load_against_stores();
  void check_lane_against_stores(uint32_t lane, ByteMask bytes);
  void check_against_all(Role role, ByteMask bytes);

  void check_proxies(RoleSet rivals);
  // The lanes of a thread's access that have come through the fence that this agent needs.
  [[nodiscard]] std::pair<LaneMask, RaceCause> fenced_lanes(const PastAccess& earlier) const;

  [[nodiscard]] bool are_in_scope(const PastAccess& earlier) const;
  // The lanes of an earlier access that are ordered before all of these.
  [[nodiscard]] LaneMask ordered_lanes(const PastAccess& earlier, LaneMask lanes) const;
  [[nodiscard]] bool same_warp(const PastAccess& earlier) const;
  [[nodiscard]] LaneMask suspect_lanes(const Link& link) const;
  [[nodiscard]] LaneMask lanes_ordered_before(const Link& link, uint32_t lane) const;
  // Returns those of `bytes` on which the link is unordered, and reports any among `forbidden`.
  ByteMask check_link(const Link& link, ByteMask bytes, ByteMask forbidden);
  // Returns false if the race is exempt.
  bool report(const Link& link, uint32_t earlier_lane, uint32_t lane, ByteMask bytes);

  // The bytes to which this access gives another value than the link did.
  ByteMask bytes_differing_from(const Link& link);
  [[nodiscard]] ByteMask bytes_differing_from_memory() const;

  const CurrentAccess& current_;
  const AccessShape& shape_;
  AccessHistory& history_;
  const AccessShape::Piece& piece_;
  AccessHistory::Line& line_;
  std::optional<ByteMask> differing_from_memory_;
  // For each lane, the bytes on which it has been found to race with one site.
  std::optional<SiteId> rival_site_;
  std::array<ByteMask, kWarpSize> reported_;
};

}  // namespace lockstep::sim
