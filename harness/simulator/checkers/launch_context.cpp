#include "harness/simulator/checkers/launch_context.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <utility>

#include "harness/simulator/events/thread_party.h"
#include "harness/verdict/names.h"

namespace lockstep::sim {
namespace {

const char* noun(AccessKind kind) {
  switch (kind) {
    case AccessKind::kLoad:
      return "load";
    case AccessKind::kStore:
      return "store";
    case AccessKind::kAtomic:
    case AccessKind::kReduction:
      return "atomic";
    case AccessKind::kAsyncLoad:
      return "cp.async load";
    case AccessKind::kAsyncStore:
      return "cp.async store";
    case AccessKind::kFree:
      return "free";
  }
  return "access";
}

// Shared addresses have 32 bits, so an index just below a variable may have wrapped.
int64_t signed_shared_offset(uint64_t address) { return static_cast<int32_t>(address); }

int64_t distance(const ByteRange& range, int64_t offset) {
  const auto begin = static_cast<int64_t>(range.begin);
  const auto end = static_cast<int64_t>(range.end);
  return std::max({begin - offset, offset - end + 1, int64_t{0}});
}

}  // namespace

std::string describe_access(AccessKind kind, uint32_t size_bytes, Agent agent) {
  if (agent.channel() == Channel::kProduct) return "wgmma's read";
  if (agent.channel() == Channel::kTensorMap) return "read of a tensor map";
  if (agent.channel() == Channel::kSignalledStore) return "asynchronous store";
  if (agent) return kind == AccessKind::kLoad ? "bulk copy's read" : "bulk copy's write";
  if (kind == AccessKind::kFree) return noun(kind);
  return fmt::format("{}-byte {}", size_bytes, noun(kind));
}

const char* describe_use(ValueUseKind use) {
  constexpr std::array kPhrases = {"decides a branch", "decides an address", "is printed",
                                   "is stored in global memory", "is compared by an atomic"};
  return kPhrases.at(static_cast<size_t>(use));
}

void LaunchContext::begin_launch(const LaunchEvent& launch) {
  launch_ = launch;
  reported_.clear();
  shared_ranges_.clear();
  for (const SharedVariable& variable : launch.kernel->shared_variables) {
    shared_ranges_.push_back({variable.offset, uint64_t{variable.offset} + variable.size_bytes});
  }
  const uint64_t dynamic = launch.kernel->dynamic_shared_offset;
  shared_ranges_.push_back({dynamic, dynamic + launch.dynamic_shared_bytes});
  assert(std::ranges::is_sorted(shared_ranges_, {}, &ByteRange::begin));
  first_range_of_cell_.clear();
  for (const ByteRange& range : shared_ranges_) {
    const size_t cells = (range.end + kSharedGapBytes - 1) / kSharedGapBytes;
    first_range_of_cell_.resize(std::max(cells, first_range_of_cell_.size()), &range);
  }
}

void LaunchContext::begin_block(const BlockEvent& block) {
  grow_to_slot(blocks_, block.slot) = block;
  grow_to_slot(intervals_, block.slot) = {};
}

std::string LaunchContext::cause_after(SiteId barrier) const {
  if (barrier == kNoBarrier) return "shared memory before the first barrier";
  return fmt::format("shared memory after the barrier at PTX line {}",
                     launch_.kernel->sites.at(barrier).ptx_line);
}

LaunchContext::Place LaunchContext::place_of(const Allocation* allocation, uint64_t address) const {
  if (allocation != nullptr) {
    return {allocation->resource(), static_cast<int64_t>(address - allocation->address)};
  }
  const int64_t offset = signed_shared_offset(address);
  const auto nearest = std::ranges::min_element(
      shared_ranges_, {}, [&](const ByteRange& range) { return distance(range, offset); });
  const auto& variables = launch_.kernel->shared_variables;
  const auto index = static_cast<size_t>(nearest - shared_ranges_.begin());
  const std::string name =
      index < variables.size()
          ? fmt::format("shared variable '{}'", short_name(demangle(variables[index].name)))
          : "dynamic shared memory";
  return {{fmt::format("{} ({} bytes)", name, nearest->end - nearest->begin)},
          offset - static_cast<int64_t>(nearest->begin)};
}

Party LaunchContext::party(const MemoryEvent& event, uint32_t lane) const {
  return party({event.warp, event.issuer_of(lane), event.site},
               describe_access(event.kind, event.size_bytes, event.agent));
}

Party LaunchContext::party(const LaneAt& where, std::string action) const {
  return thread_party(launch_, block(where.warp.slot).index,
                      where.warp.index * kWarpSize + where.lane, where.site, std::move(action));
}

bool LaunchContext::count_repeat(const Identity& identity) {
  const auto known = reported_.find(identity);
  if (known != reported_.end()) findings_.repeat(known->second);
  return known != reported_.end();
}

void LaunchContext::add(const Identity& identity, Finding finding) {
  finding.kind = identity.kind;
  finding.severity = identity.severity;
  finding.kernel = demangle(launch_.kernel->name);
  reported_.emplace(identity, findings_.add(std::move(finding)));
}

}  // namespace lockstep::sim
