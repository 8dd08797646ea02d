#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/checkers/launch_context.h"
#include "harness/simulator/memory/large_pages.h"

namespace lockstep::sim {

// Which thread of a launch was the first to touch each byte of a buffer. A race between streams
// shows only after both launches have ended, and this lets it name their threads.
class FirstTouches {
 public:
  // Accesses past this many lines are not recorded. A line counts once for each access to it.
  static constexpr uint64_t kMaxLines = uint64_t{1} << 20;

  [[gnu::always_inline]] void add(const LocatedAccess& access, const LaunchContext& context) {
    if (lines_ >= kMaxLines) return;
    if (lines_ == 0) launch_ = context.launch();
    lines_ += access.shape->pieces.size();
    const MemoryEvent& event = access.event;
    append(touches_, Touch{.shape = access.shape,
                           .anchor = access.anchor,
                           .block = context.block(event.warp.slot).index,
                           .warp = event.agent ? event.agent.number() : event.warp.index,
                           .site = event.site});
  }

  void clear() {
    touches_.clear();
    lines_ = 0;
  }

  [[nodiscard]] uint64_t lines() const { return lines_; }

  // Without its action. Empty if no recorded access holds the byte.
  [[nodiscard]] std::optional<Party> thread_at(uint64_t address) const;

 private:
  struct Touch {
    SharedShape shape;
    uint64_t anchor;
    uint64_t block;
    uint32_t warp;
    SiteId site;
  };

  LaunchEvent launch_;
  Log<Touch> touches_;
  uint64_t lines_ = 0;
};

}  // namespace lockstep::sim
