#include "harness/simulator/host/work/stream_races.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "harness/simulator/host/code/registry.h"

namespace lockstep::sim::host {
namespace {

using Side = StreamRaces::Side;

Party party_of(const Side& side, uint64_t address) {
  constexpr std::array kNouns = {"read",        "write",      "atomic update",
                                 "atomic read", "allocation", "free"};
  Party party =
      side.threads == nullptr ? Party{} : side.threads->thread_at(address).value_or(Party{});
  party.action =
      fmt::format("{} by {}", kNouns.at(static_cast<size_t>(side.use)), side.origin.describe());
  party.call = describe(side.origin.call);
  return party;
}

ByteUse byte_use_of(const Side& side, ByteRange offsets) {
  return {side.origin.stream.name(), side.origin.subject(), !StreamRaces::only_reads(side.use),
          offsets.begin, offsets.end};
}

}  // namespace

Finding StreamRaces::race(const Side& later, const Side& earlier, const Allocation& buffer,
                          ByteRange used, ByteRange shared) {
  const uint64_t address = buffer.address + shared.begin;
  Finding finding = {.kind = FindingKind::kStreamRace,
                     .buffer = bytes_of(buffer, {address, buffer.address + shared.end}),
                     .parties = {party_of(later, address), party_of(earlier, address)}};
  finding.byte_uses = {byte_use_of(earlier, shared), byte_use_of(later, used)};
  // Sorted, so that the finding is the same whichever of the two ran first.
  std::array origins = {&later.origin, &earlier.origin};
  std::ranges::sort(origins, {}, &Origin::subject);
  for (const Origin* origin : origins) {
    if (origin->kernel != nullptr && finding.kernel.empty())
      finding.kernel = origin->kernel->name();
    origin->name_stream_in(finding);
  }
  if (later.use == Use::kFree) {
    finding.kind = FindingKind::kUseAfterFree;
    finding.message = fmt::format("{} frees memory that {} may still use: nothing orders them",
                                  later.origin.subject(), earlier.origin.subject());
  } else {
    finding.message = fmt::format("{} and {} use the same bytes, and no event orders their streams",
                                  origins[0]->subject(), origins[1]->subject());
  }
  // One missing wait shows in every buffer and line that two kernels share. A copy has just one.
  if (later.origin.kernel != nullptr && earlier.origin.kernel != nullptr)
    finding.cause = finding.message;
  return finding;
}

Party StreamRaces::party(const Side& side, uint64_t address) { return party_of(side, address); }

std::optional<ByteRange> first_shared(std::span<const ByteRange> left,
                                      std::span<const ByteRange> right) {
  while (!left.empty() && !right.empty()) {
    const ByteRange both = {std::max(left[0].begin, right[0].begin),
                            std::min(left[0].end, right[0].end)};
    if (both.begin < both.end) return both;
    auto& ended = left[0].end < right[0].end ? left : right;
    ended = ended.subspan(1);
  }
  return std::nullopt;
}

Resource bytes_of(const Allocation& buffer, ByteRange range) {
  Resource bytes = buffer.resource();
  bytes.name =
      fmt::format("bytes {} to {} of {}", static_cast<int64_t>(range.begin - buffer.address),
                  static_cast<int64_t>(range.end - 1 - buffer.address), buffer.name());
  return bytes;
}

void StreamRaces::check(const Operation& operation, const Allocation& buffer,
                        std::span<const ByteRange> offsets, Manner manner,
                        const FirstTouches* threads, const History& history) {
  const uint64_t ordered_ticks = operation.after[history.track];
  if (history.last_tick <= ordered_ticks || !manner.conflicts_with(history.manner)) return;
  bool reported = false;
  for (const ByteRange range : offsets) {
    history.visits.for_each_overlap(range, [&](ByteRange overlap, const Visit& visit) {
      if (visit.tick <= ordered_ticks || std::exchange(reported, true)) return;
      const Side later = {operation.origin, manner.use, threads};
      const Side earlier = {visit.origin, history.manner.use, visit.threads.get()};
      Finding finding = race(later, earlier, buffer, range, overlap);
      if (manner.update_bytes != 0) {
        finding.message += ": atomics that overlap only in part are not atomic with each other";
      }
      findings_.add(std::move(finding));
    });
  }
}

// A copy that outlasts its launch. The oldest are emptied, so that a long run's memory stays flat.
std::shared_ptr<const FirstTouches> StreamRaces::keep(const FirstTouches& threads) {
  constexpr uint64_t kMaxKeptLines = 2 * FirstTouches::kMaxLines;
  constexpr uint64_t kOverheadLines = 32;
  constexpr size_t kMostSpares = 64;
  while (!kept_.empty() &&
         (kept_.front().use_count() == 1 || kept_lines_ + threads.lines() > kMaxKeptLines)) {
    kept_lines_ -= kept_.front()->lines() + kOverheadLines;
    if (kept_.front().use_count() == 1 && kept_.front()->lines() <= kOverheadLines &&
        spares_.size() < kMostSpares) {
      spares_.push_back(std::move(kept_.front()));
    } else {
      *kept_.front() = {};
    }
    kept_.pop_front();
  }
  kept_lines_ += threads.lines() + kOverheadLines;
  if (spares_.empty() || threads.lines() > kOverheadLines)
    return kept_.emplace_back(std::make_shared<FirstTouches>(threads));
  *kept_.emplace_back(std::move(spares_.back())) = threads;
  spares_.pop_back();
  return kept_.back();
}

void StreamRaces::on_footprint(const Operation& operation, const Footprint& footprint) {
  const Allocation& buffer = *footprint.allocation;
  for (const auto& [use, bytes] : kFootprintUses) {
    const TouchedBytes& touched = footprint.*bytes;
    if (!touched.ranges.empty()) record(operation, buffer, touched.ranges, {use}, touched.threads);
  }
  for (size_t size = 0; size < kUpdateSizes; ++size) {
    if (footprint.updates[size].empty()) continue;
    record(operation, buffer, footprint.updates[size], {Use::kAtomic, 1U << size},
           footprint.atomics.threads);
  }
}

void StreamRaces::record(const Operation& operation, const Allocation& buffer,
                         std::span<const ByteRange> offsets, Manner manner,
                         const FirstTouches* threads) {
  if (offsets.empty()) return;
  std::vector<History>& histories = histories_[&buffer];
  History* own = nullptr;
  for (History& history : histories) {
    if (history.track != operation.epoch.track) {
      check(operation, buffer, offsets, manner, threads, history);
    } else if (history.manner == manner) {
      own = &history;
    }
  }
  if (queue_.precedes_the_rest(operation.epoch)) return;
  if (own == nullptr) {
    own = &histories.emplace_back(History{.track = operation.epoch.track, .manner = manner});
  } else if (queue_.precedes_the_rest({own->track, own->last_tick})) {
    own->visits = {};
  }
  own->last_tick = operation.epoch.tick;
  const Visit visit = {.tick = operation.epoch.tick,
                       .origin = operation.origin,
                       .threads = threads == nullptr ? nullptr : keep(*threads)};
  for (const ByteRange range : offsets) own->visits.assign(range, visit);
}

void StreamRaces::on_use(const Operation& operation, const Allocation& buffer, const Region& region,
                         Use use) {
  Region offsets = region;
  offsets.address -= buffer.address;
  rows_.clear();
  for (uint64_t row = 0; row < region.row_count(); ++row) rows_.push_back(offsets.row(row));
  on_use(operation, buffer, rows_, use);
}

void StreamRaces::on_free(const Operation& operation, const Allocation& buffer) {
  const auto histories = histories_.extract(&buffer);
  if (histories.empty()) return;
  const ByteRange whole = {0, buffer.size_bytes};
  for (const History& history : histories.mapped()) {
    check(operation, buffer, {&whole, 1}, {Use::kFree}, nullptr, history);
  }
}

}  // namespace lockstep::sim::host
