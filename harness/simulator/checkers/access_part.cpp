#include "harness/simulator/checkers/access_part.h"

#include "harness/simulator/events/lane_pattern.h"

namespace lockstep::sim {

AccessPart::AccessPart(const MemoryEvent& whole, LaneMask lanes, uint32_t used_bytes)
    : event_(whole) {
  static PatternCache patterns(/*bits=*/8);
  const uint64_t first = whole.address(first_lane(lanes));
  const AccessForm form = {lanes, whole.size_bytes, used_bytes};
  shape_ = patterns.pattern_of(whole.site, form, (*whole.shape)->offsets.data()).shape_at(first);
  event_.active = lanes;
  event_.used_bytes = used_bytes;
  event_.shape = &shape_;
  event_.anchor = anchor_of(first);
}

}  // namespace lockstep::sim
