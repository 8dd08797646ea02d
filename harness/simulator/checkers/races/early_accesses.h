// A dependent launch may start before the kernel ahead of it ends. This collects the accesses that
// no griddepcontrol.wait orders after that end.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "harness/simulator/checkers/buffer_uses.h"
#include "harness/simulator/checkers/races/happens_before.h"

namespace lockstep::sim {

class EarlyAccesses {
 public:
  EarlyAccesses(const LaunchContext& context, HappensBefore& order)
      : context_(context), order_(order) {}

  void begin_launch(const LaunchEvent& launch);
  void begin_block(uint32_t slot);
  void end_block();
  void wait(WarpId warp, LaneMask lanes);
  void release_dependents(WarpId warp);

  void check(const LocatedAccess& access) {
    if (is_dependent_) record(access);
  }

  Overlap take();

 private:
  struct Wait {
    Moment at;
    LaneMask lanes = 0;
  };

  struct Block {
    std::vector<LaneMask> waited;  // by warp: the lanes that are known to come after a wait
    bool has_released = false;
  };

  using Uses = std::map<uint64_t, BufferUse>;  // by address

  LaneMask early_lanes(const MemoryEvent& event);
  void record(const LocatedAccess& access);

  const LaunchContext& context_;
  HappensBefore& order_;

  bool is_dependent_ = false;
  Overlap overlap_;
  std::vector<Block> blocks_;  // by slot
  std::vector<Wait> waits_;    // that another thread may yet be ordered after
  Uses uses_;
  Uses non_coherent_uses_;
};

}  // namespace lockstep::sim
