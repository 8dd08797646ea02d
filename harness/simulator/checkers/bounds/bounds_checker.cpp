#include "harness/simulator/checkers/bounds/bounds_checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <string>

namespace lockstep::sim {

const void* BoundsChecker::holder_of(const MemoryEvent& event, uint64_t address) const {
  const uint64_t used = bit_range(0, event.size_bytes) & event.used_bytes;
  const uint64_t begin = address + std::countr_zero(used);
  const uint64_t size_bytes = std::bit_width(used) - std::countr_zero(used);
  switch (event.space) {
    case Space::kGlobal:
      return allocation_holding(begin, size_bytes);
    case Space::kShared:
      return shared_range_holding(event.site, begin, size_bytes);
    case Space::kLocal:
      return frames_hold(event, begin, size_bytes) ? &event : nullptr;
  }
  return nullptr;
}

bool BoundsChecker::lanes_share_a_holder(const MemoryEvent& event) const {
  const void* holder = holder_of(event, event.address(first_lane(event.active)));
  for (const uint32_t lane : LanesOf(event.active)) {
    const uint64_t address = event.address(lane);
    if (address % event.size_bytes != 0 || holder_of(event, address) != holder) return false;
  }
  return holder != nullptr;
}

std::vector<LaneMask> BoundsChecker::sort_lanes(const MemoryEvent& event) {
  std::vector<const void*> holders;
  std::vector<LaneMask> groups;
  for (const uint32_t lane : LanesOf(event.active)) {
    const void* holder = holder_of(event, event.address(lane));
    if (holder == nullptr || event.address(lane) % event.size_bytes != 0) {
      report(event, lane, holder != nullptr);
      continue;
    }
    const auto group = static_cast<size_t>(std::ranges::find(holders, holder) - holders.begin());
    if (group == holders.size()) {
      holders.push_back(holder);
      groups.push_back(0);
    }
    groups[group] |= lane_bit(lane);
  }
  return groups;
}

void BoundsChecker::report(const MemoryEvent& event, uint32_t lane, bool in_bounds) {
  FindingKind kind = in_bounds ? FindingKind::kMisaligned : FindingKind::kOutOfBounds;
  if (event.space == Space::kGlobal) {
    const Allocation* nearest = memory_.find(event.address(lane));
    if (nearest != nullptr && nearest->freed()) kind = FindingKind::kUseAfterFree;
  }
  context_.report({kind, Severity::kError, event.site},
                  [&] { return describe(event, lane, kind); });
}

Finding BoundsChecker::describe(const MemoryEvent& event, uint32_t lane, FindingKind kind) const {
  const uint64_t address = event.address(lane);
  Finding finding{.parties = {context_.party(event, lane)}};
  const std::string& access = finding.parties.front().action;

  LaunchContext::Place place;
  if (event.space == Space::kLocal) {
    place = {{fmt::format("the thread's local memory ({} bytes)", event.local_bytes)},
             static_cast<int64_t>(address)};
  } else if (event.space == Space::kShared) {
    const Pointee& meant = context_.launch().kernel->sites[event.site].pointee;
    const uint64_t within = meant.kind == Pointee::Kind::kShared ? meant.offset : address;
    place = context_.place_of(nullptr, within);
    place.offset += static_cast<int32_t>(address - within);
  } else if (const Allocation* nearest = memory_.find(address)) {
    place = context_.place_of(nearest, address);
  } else {
    finding.message = fmt::format(
        "{} at address {:#x}, which is in no buffer that a kernel can reach", access, address);
    return finding;
  }

  std::string fault = place.offset < 0 ? "is before the start of" : "runs past the end of";
  if (kind == FindingKind::kUseAfterFree) fault = "is in the freed";
  if (kind == FindingKind::kMisaligned) fault = "is not aligned to its size, in";
  finding.message =
      fmt::format("{} at offset {} {} {}", access, place.offset, fault, place.buffer.name);
  finding.buffer = place.buffer;
  return finding;
}

}  // namespace lockstep::sim
