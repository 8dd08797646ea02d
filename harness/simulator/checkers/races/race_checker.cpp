#include "harness/simulator/checkers/races/race_checker.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "harness/simulator/checkers/access_part.h"
#include "harness/simulator/checkers/buffer_uses.h"
#include "harness/simulator/checkers/races/line_check.h"

namespace lockstep::sim {

void RaceChecker::begin_launch() {
  for (BlockState& block : blocks_) {
    for (WarpState& warp : block.warps) warp.sources.clear();
  }
}

void RaceChecker::begin_block(uint32_t slot) {
  BlockState& block = grow_to_slot(blocks_, slot);
  block.history.reset({0, std::max<uint64_t>(context_.shared_bytes(), 1)});
  for (WarpState& warp : block.warps) warp.copies.clear();
}

void RaceChecker::forget_shared(uint32_t slot) {
  if (context_.launch().kernel->has_agents || context_.launch().has_peers()) return;
  blocks_[slot].history.keep_copies_in_flight(order_);
}

// It takes over the caller's hold on the entry.
void RaceChecker::start_copy(const MemoryEvent& event, AccessHistory::Index entry) {
  BlockState& block = blocks_[event.warp.slot];
  block.history.entry(entry).in_flight = event.active;
  grow_to_slot(block.warps, event.warp.index).copies.push_back({event.operation, entry});
  CopiedValues& values = grow_to_slot(block.copied_values, entry);
  assert(kWarpSize * event.size_bytes <= values.size());
  std::memcpy(values.data(), event.values, kWarpSize * event.size_bytes);
}

void RaceChecker::complete_copy(WarpId warp, LaneMask lanes, uint32_t copy_id) {
  AccessHistory& history = blocks_[warp.slot].history;
  auto& [copies, sources] = grow_to_slot(blocks_[warp.slot].warps, warp.index);
  end_reading(sources, warp, lanes, copy_id);
  // One copy has several records if its lanes wrote to several variables.
  for (size_t index = copies.size(); index-- > 0;) {
    if (copies[index].copy_id != copy_id) continue;
    AccessHistory::Entry& entry = history.entry(copies[index].entry);
    assert(entry.in_flight != 0 && entry.holders > 0);
    if ((entry.in_flight & lanes) == 0) continue;
    entry.in_flight &= ~lanes;
    entry.access.moment = order_.tick(warp);
    if (entry.in_flight != 0) continue;
    history.drop(copies[index].entry);
    copies[index] = copies.back();
    copies.pop_back();
  }
}

void RaceChecker::start_reading(const LocatedAccess& access, const PastAccess& current,
                                AccessHistory& history) {
  const MemoryEvent& event = access.event;
  history.is_copied_from = true;
  grow_to_slot(blocks_[event.warp.slot].warps, event.warp.index)
      .sources.push_back({event.operation, event.active, access.allocation, current});
}

// The read is recorded again, so that a later write must be ordered after the wait.
void RaceChecker::end_reading(std::vector<SourceInFlight>& sources, WarpId warp, LaneMask lanes,
                              uint32_t copy_id) {
  for (size_t index = sources.size(); index-- > 0;) {
    SourceInFlight& source = sources[index];
    if (source.copy_id != copy_id) continue;
    source.lanes &= ~lanes;
    if (source.lanes != 0) continue;
    if (!source.buffer->freed()) {
      AccessHistory& history = shadow_of(*source.buffer).use->history;
      history.prepare(source.access.anchor, *source.access.shape, kRead, /*rivals=*/0, order_);
      source.access.moment = order_.tick(warp);
      history.add_to_log(std::move(source.access));
    }
    std::swap(source, sources.back());
    sources.pop_back();
  }
}

void RaceChecker::check_sources(const LocatedAccess& access, const PastAccess& current) {
  const auto check_piece = [&](const SourceInFlight& source, const AccessShape::Piece& read) {
    const AccessShape& shape = *source.access.shape;
    for (const AccessShape::Piece& written : access.shape->pieces) {
      const uint64_t line = access.line_of(written);
      if (line != source.access.anchor / kLineBytes + read.line) continue;
      for (const uint32_t lane : LanesOf(read.lanes & source.lanes)) {
        const ByteMask bytes = shape.bytes_of(lane) & written.bytes;
        if (bytes == 0) continue;
        const Racer writer(current, access.shape->lane_touching(written.lanes, bytes));
        report(access, {Racer(source.access, lane), writer, access.allocation, line, bytes,
                        RaceCause::kCopyInFlight});
        return;
      }
    }
  };
  const auto check_source = [&](const SourceInFlight& source) {
    const AccessShape& shape = *source.access.shape;
    const uint64_t begin = source.access.anchor + shape.begin;
    if (begin >= access.end() || access.begin() >= begin + shape.span_bytes) return;
    for (const AccessShape::Piece& read : shape.pieces) check_piece(source, read);
  };
  for (const BlockState& block : blocks_) {
    for (const WarpState& warp : block.warps) std::ranges::for_each(warp.sources, check_source);
  }
}

// A compare-and-swap writes only the bytes in which its operands differ, which is how an atomic of
// under 32 bits leaves its neighbours alone.
void RaceChecker::compare_swap(const LocatedAccess& access, AccessHistory& history) {
  const uint8_t* swapped = access.event.swapped_bytes;
  for (LaneMask rest = access.event.active; rest != 0;) {
    const uint8_t bytes = swapped[first_lane(rest)];
    LaneMask lanes = 0;
    for (const uint32_t lane : LanesOf(rest)) {
      if (swapped[lane] == bytes) lanes |= lane_bit(lane);
    }
    rest &= ~lanes;
    const auto used_bytes = static_cast<uint32_t>(bytes & bit_range(0, access.event.size_bytes));
    if (used_bytes == 0) continue;
    const AccessPart part(access.event, lanes, used_bytes);
    compare({part.event(), access.allocation}, history);
  }
}

bool RaceChecker::report(const LocatedAccess& access, Race race) {
  race.last_barrier = context_.last_barrier(access.event.warp.slot);
  if (is_exempt(*context_.launch().kernel, race)) return false;
  const bool frees = race.later.kind == AccessKind::kFree;
  if (race.has_load() && !frees) {
    loads_.add(access, race);
  } else {
    report_race(context_, race);
  }
  return true;
}

void RaceChecker::check_each_line(const LocatedAccess& access, const PastAccess& current,
                                  RoleSet rivals, AccessHistory& history) {
  const MemoryEvent& event = access.event;
  const uint32_t slot = event.owner_slot();
  OrderBefore before(order_, event.warp);
  const CurrentAccess checked{
      context_.launch(),           access, current, context_.block(slot).shared_memory,
      blocks_[slot].copied_values, order_, before,  *this};
  const AccessHistory::Index entry = history.add_entry(current);
  for (const AccessShape::Piece& piece : access.shape->pieces) {
    AccessHistory::Line& line = history.line(access.line_of(piece));
    if ((line.bytes_of(rivals) & piece.bytes) != 0)
      LineCheck(checked, history, piece, line).run(rivals);
    history.file(line, entry, piece, order_);
  }
  if (event.kind == AccessKind::kAsyncStore) {
    assert(&history == &blocks_[slot].history);
    start_copy(event, entry);
  } else {
    history.drop(entry);
  }
}

void RaceChecker::check_lanes_against_each_other(const LocatedAccess& access,
                                                 const PastAccess& current) {
  const MemoryEvent& event = access.event;
  const auto value_of = [&](uint32_t lane) { return event.values + lane * event.size_bytes; };
  for (const AccessShape::Piece& piece : access.shape->pieces) {
    // Lanes are aligned, so two that overlap start at the same byte.
    ByteMask starts = 0;
    std::array<uint8_t, kLineBytes> first_at;
    for (const uint32_t lane : LanesOf(piece.lanes)) {
      const uint64_t start = access.shape->offsets[lane] % kLineBytes;
      if ((starts >> start & 1) == 0) first_at[start] = static_cast<uint8_t>(lane);
      starts |= ByteMask{1} << start;
      const uint32_t first = first_at[start];
      if (first == lane || std::memcmp(value_of(first), value_of(lane), event.size_bytes) == 0) {
        continue;
      }
      report(access, {.earlier = {current, first},
                      .later = {current, lane},
                      .allocation = access.allocation,
                      .line = access.line_of(piece),
                      .bytes = access.shape->bytes_of(lane),
                      .cause = RaceCause::kSameInstruction});
      return;
    }
  }
}

}  // namespace lockstep::sim
