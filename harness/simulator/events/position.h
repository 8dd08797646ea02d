// Where an instruction would stand in its kernel if every call were inlined.
#pragma once

#include <cstdint>

#include "harness/simulator/events/kernel_info.h"

namespace lockstep::sim {

using Position = int64_t;

// A callee's instructions share the gap between its call and the next instruction. Where calls nest
// until no gap is left, they all have the position of the call.
struct CallPlace {
  Position start = 0;
  Position end = INT64_MAX;
  Position gap = Position{1} << 40;
  SiteId first_site = 0;

  [[nodiscard]] constexpr Position position_of(SiteId site) const {
    return start + gap * (site - first_site + 1);
  }
  [[nodiscard]] constexpr CallPlace calling(SiteId call, SiteId first, uint32_t count) const {
    return {position_of(call), position_of(call) + gap, gap / (count + 1), first};
  }
  [[nodiscard]] constexpr bool holds(Position position) const {
    return gap != 0 && position >= start + gap && position < end;
  }
  // The instruction at a position that it holds, or the call that leads there.
  [[nodiscard]] constexpr SiteId site_at(Position position) const {
    return first_site + static_cast<SiteId>((position - start) / gap) - 1;
  }
  [[nodiscard]] constexpr bool is_in_a_call() const { return start != 0; }

  bool operator==(const CallPlace&) const = default;
};

inline constexpr CallPlace kKernelBody;

}  // namespace lockstep::sim
