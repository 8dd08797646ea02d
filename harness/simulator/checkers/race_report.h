// Why two accesses race, how bad that is, and the words for it.
#pragma once

#include <cstdint>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/checkers/access_history.h"
#include "harness/simulator/checkers/happens_before.h"
#include "harness/simulator/checkers/launch_context.h"

namespace lockstep::sim {

// The access being checked, and its surroundings.
struct CurrentAccess {
  LaunchContext& context;
  const HappensBefore& order;
  const Access& access;
  const PastAccess& record;
};

enum class RaceCause : uint8_t {
  // Warnings: today's hardware keeps these in order, though nothing promises it.
  kConvergedWarp,
  kOnlyAnotherLaneSynchronised,
  kNoFenceAfterAtomic,
  // Errors.
  kSameInstruction,
  kCopyInFlight,
  kDivergedWarp,
  kOtherWarp,
  kOtherBlock,
  kScopeTooNarrow,
};

constexpr Severity severity_of(RaceCause cause) {
  return cause < RaceCause::kSameInstruction ? Severity::kWarning : Severity::kError;
}

struct Race {
  const PastAccess* earlier = nullptr;
  uint32_t earlier_lane = 0;
  uint32_t lane = 0;
  uint64_t address = 0;
  RaceCause cause = RaceCause::kOtherBlock;
};

// For two lanes that happens-before leaves unordered.
RaceCause cause_of_race(const CurrentAccess& current, uint32_t lane,
                        const AccessHistory::Entry& earlier, uint32_t earlier_lane);

void report_race(const CurrentAccess& current, const Race& race);

}  // namespace lockstep::sim
