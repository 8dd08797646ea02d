#pragma once

#include <cstdint>

#include "harness/simulator/events/events.h"

namespace lockstep::sim {

// Some of the lanes or bytes of an access, as an access of their own.
class AccessPart {
 public:
  AccessPart(const MemoryEvent& whole, LaneMask lanes, uint32_t used_bytes);
  AccessPart(const MemoryEvent& whole, LaneMask lanes)
      : AccessPart(whole, lanes, whole.used_bytes) {}
  AccessPart(const AccessPart&) = delete;
  AccessPart& operator=(const AccessPart&) = delete;

  [[nodiscard]] const MemoryEvent& event() const { return event_; }

 private:
  SharedShape shape_;
  MemoryEvent event_;
};

}  // namespace lockstep::sim
