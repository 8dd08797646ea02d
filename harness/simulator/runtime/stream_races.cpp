#include "harness/simulator/runtime/stream_races.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep::sim::runtime {
namespace {

using Use = StreamRaces::Use;

bool conflict(Use first, Use second) {
  return first != second || (first != Use::kRead && first != Use::kAtomic);
}

Actor actor(const Origin& origin, Use use) {
  constexpr std::array kNouns = {"read", "write", "atomic update", "allocation", "free"};
  return {.action = fmt::format("{} by {}", kNouns.at(static_cast<size_t>(use)), origin.describe()),
          .source = origin.code == nullptr ? std::vector<SourceFrame>{}
                                           : source_chain(*origin.code, origin.site)};
}

control::Access access(const Origin& origin, Use use, ByteRange offsets) {
  return {origin.actor(), origin.subject(), use != Use::kRead, offsets.begin, offsets.end};
}

Finding race(const Origin& later, Use later_use, const Origin& earlier, Use earlier_use) {
  Finding finding = {.kind = FindingKind::kStreamRace,
                     .actors = {actor(later, later_use), actor(earlier, earlier_use)}};
  // Sorted, so that the finding is the same whichever of the two ran first.
  std::array origins = {&later, &earlier};
  std::ranges::sort(origins, {}, &Origin::subject);
  for (const Origin* origin : origins) {
    if (origin->kernel != nullptr && finding.kernel.empty()) finding.kernel = *origin->kernel;
  }
  if (later_use == Use::kFree) {
    finding.kind = FindingKind::kUseAfterFree;
    finding.message = fmt::format("{} frees memory that {} may still use: nothing orders them",
                                  later.subject(), earlier.subject());
  } else {
    finding.message = fmt::format("{} and {} use the same bytes, and no event orders their streams",
                                  origins[0]->subject(), origins[1]->subject());
  }
  return finding;
}

}  // namespace

std::string describe_bytes(const Allocation& buffer, ByteRange range) {
  return fmt::format("bytes {} to {} of {}", static_cast<int64_t>(range.begin - buffer.address),
                     static_cast<int64_t>(range.end - 1 - buffer.address), buffer.name());
}

void StreamRaces::check(const Operation& operation, const Allocation& buffer,
                        std::span<const ByteRange> offsets, Use use, const History& history) {
  const uint64_t ordered_ticks = operation.after[history.track];
  if (history.last_tick <= ordered_ticks || !conflict(use, history.use)) return;
  bool reported = false;
  for (const ByteRange range : offsets) {
    history.visits.for_each_overlap(range, [&](ByteRange overlap, const Visit& visit) {
      if (visit.tick <= ordered_ticks || std::exchange(reported, true)) return;
      Finding finding = race(operation.origin, use, visit.origin, history.use);
      finding.buffer =
          describe_bytes(buffer, {buffer.address + overlap.begin, buffer.address + overlap.end});
      report_.add_hazard(std::move(finding), access(visit.origin, history.use, overlap),
                         access(operation.origin, use, range));
    });
  }
}

void StreamRaces::on_use(const Operation& operation, const Allocation& buffer,
                         std::span<const ByteRange> offsets, Use use) {
  if (offsets.empty()) return;
  std::vector<History>& histories = histories_[&buffer];
  History* own = nullptr;
  for (History& history : histories) {
    if (history.track != operation.epoch.track) {
      check(operation, buffer, offsets, use, history);
    } else if (history.use == use) {
      own = &history;
    }
  }
  if (scheduler_.precedes_the_rest(operation.epoch)) return;
  if (own == nullptr) {
    own = &histories.emplace_back(History{.track = operation.epoch.track, .use = use});
  } else if (scheduler_.precedes_the_rest({own->track, own->last_tick})) {
    own->visits = {};
  }
  own->last_tick = operation.epoch.tick;
  for (const ByteRange range : offsets) {
    own->visits.assign(range, {.tick = operation.epoch.tick, .origin = operation.origin});
  }
}

void StreamRaces::on_use(const Operation& operation, const Allocation& buffer, const Region& region,
                         Use use) {
  Region offsets = region;
  offsets.address -= buffer.address;
  rows_.clear();
  for (uint64_t row = 0; row < region.height; ++row) rows_.push_back(offsets.row(row));
  on_use(operation, buffer, rows_, use);
}

void StreamRaces::on_free(const Operation& operation, const Allocation& buffer) {
  const auto histories = histories_.extract(&buffer);
  if (histories.empty()) return;
  const ByteRange whole = {0, buffer.size_bytes};
  for (const History& history : histories.mapped()) {
    check(operation, buffer, {&whole, 1}, Use::kFree, history);
  }
}

}  // namespace lockstep::sim::runtime
