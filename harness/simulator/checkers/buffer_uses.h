// What the running launch has done to each allocation.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <vector>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/checkers/buffer_shadow.h"
#include "harness/simulator/checkers/byte_set.h"
#include "harness/simulator/checkers/first_touches.h"
#include "harness/simulator/checkers/footprint.h"
#include "harness/simulator/checkers/races/access_history.h"

namespace lockstep::sim {

struct BufferUse {
  struct Touched {
    ByteSet bytes;
    FirstTouches threads;
  };

  // Returns whether the launch had yet to touch some of these bytes in this way.
  [[gnu::always_inline]] bool touch(const LocatedAccess& access, const LaunchContext& context) {
    const bool strong = is_strong_across_launches(access.event);
    Touched& touched = writes_memory(access.event.kind) ? (strong ? atomics : writes)
                                                        : (strong ? atomic_reads : reads);
    const bool is_new = touched.bytes.insert(access.anchor, *access.shape);
    if (strong && is_atomic(access.event.kind)) {
      updates.at(std::countr_zero(access.event.size_bytes)).insert(access.anchor, *access.shape);
    }
    if (is_new) touched.threads.add(access, context);
    return is_new;
  }

  std::array<Touched*, 4> all() { return {&reads, &writes, &atomics, &atomic_reads}; }
  // Every address that was touched in any way. The ranges may overlap.
  std::vector<ByteRange> touched_ranges();
  // Empties the sets of bytes.
  Footprint take_footprint();

  Allocation* allocation = nullptr;
  size_t position = 0;  // in BufferUses
  Touched reads;
  Touched writes;
  Touched atomics;
  Touched atomic_reads;
  std::array<ByteSet, kUpdateSizes> updates;
  AccessHistory history;
};

// The objects are reused from launch to launch, so that a small launch allocates little and memory
// stays at what the largest needed.
class BufferUses {
 public:
  BufferUse& of(Allocation& allocation, BufferShadow& shadow) {
    if (shadow.use == nullptr) shadow.use = &begin_use(allocation);
    return *shadow.use;
  }

  // Its allocation is about to be freed.
  void end_use(BufferUse& use);
  std::vector<Footprint> end_launch();

 private:
  BufferUse& begin_use(Allocation& allocation);

  std::vector<std::unique_ptr<BufferUse>> uses_;  // the first in_use_ belong to this launch
  size_t in_use_ = 0;
  std::vector<Footprint> freed_;
};

}  // namespace lockstep::sim
