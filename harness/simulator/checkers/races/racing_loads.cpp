#include "harness/simulator/checkers/races/racing_loads.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

namespace lockstep::sim {
namespace {

std::string remark_on(ValueUseKind use, const Party& user) {
  const std::optional<SourceFrame> line = user.location();
  return fmt::format("the loaded value {} at {}", describe_use(use),
                     line ? fmt::format("{}:{}", line->file, line->line)
                          : fmt::format("PTX line {}", user.ptx_line));
}

}  // namespace

RacingLoads::Place RacingLoads::place_of(const MemoryEvent& event, uint64_t line) const {
  return {event.space == Space::kGlobal ? kGlobal : context_.block(event.owner_slot()).index, line};
}

size_t RacingLoads::suspect_of(const Race& race) {
  const auto [entry, is_new] =
      by_sites_.try_emplace({race.reader().site, race.writer().site}, suspects_.size());
  if (is_new) suspects_.push_back({race});
  return entry->second;
}

void RacingLoads::add(const LocatedAccess& access, const Race& race) {
  const bool load_is_later = race.later.kind == AccessKind::kLoad;
  if (context_.replaying()) {
    if (load_is_later) mark(access, race);
    return;
  }
  Suspect& suspect = suspects_[suspect_of(race)];
  ++suspect.count;
  if (!load_is_later) remember_write(access.event, race, suspect);
}

void RacingLoads::remember_write(const MemoryEvent& event, const Race& race, Suspect& suspect) {
  if (late_write_count_ == kMaxLateWrites) {
    suspect.is_beyond_limit = true;
    return;
  }
  std::vector<LateWrite>& writes = late_writes_[place_of(event, race.line)];
  for (auto write = writes.rbegin(); write != writes.rend() && write->access == accesses_;
       ++write) {
    if (write->writer.lane != race.later.lane && !event.agent) continue;
    write->bytes |= race.bytes;
    return;
  }
  writes.push_back({accesses_, race.bytes, race.later,
                    order_.past_of(event.warp, event.issuer_of(race.later.lane))});
  ++late_write_count_;
}

void RacingLoads::replay(const LocatedAccess& access, const PastAccess& record) {
  const MemoryEvent& event = access.event;
  if (!event.agent) follow_look(event, record.moment);
  if (record.kind == AccessKind::kLoad) {
    for (const AccessShape::Piece& piece : access.shape->pieces) {
      mark_before_late_writes(access, record, piece);
    }
  }
  if (event.stored_marks == nullptr || access.allocation == nullptr) return;
  for (const uint32_t lane : LanesOf(event.stored_marks->lanes() & event.active)) {
    for (uint32_t byte = 0; byte < event.size_bytes; ++byte) {
      const Mark stored = event.stored_marks->at(lane, byte);
      if (stored.bits == 0) continue;
      note_use(stored.source, ValueUseKind::kStored,
               {event.warp, event.issuer_of(lane), event.site});
    }
  }
}

void RacingLoads::mark_before_late_writes(const LocatedAccess& access, const PastAccess& record,
                                          const AccessShape::Piece& piece) {
  const bool is_global = access.allocation != nullptr;
  const uint64_t line = access.line_of(piece);
  const auto found = late_writes_.find(place_of(access.event, line));
  if (found == late_writes_.end()) return;
  const std::vector<LateWrite>& writes = found->second;
  std::array<ByteMask, kWarpSize> settled = {};
  LaneMask open = piece.lanes;
  for (auto write = std::ranges::upper_bound(writes, accesses_, {}, &LateWrite::access);
       write != writes.end() && open != 0; ++write) {
    const bool ends_at_barrier =
        !is_global && !record.moment.agent() && !context_.launch().has_peers();
    if (ends_at_barrier && write->past.barrier_at > record.moment.clock) break;
    if ((write->bytes & piece.bytes) == 0) continue;
    for (const uint32_t lane : LanesOf(open & ~write->past.lanes_at(record.moment))) {
      const ByteMask own = access.shape->bytes_of(lane);
      const ByteMask bytes = write->bytes & own & ~settled[lane];
      if (bytes == 0) continue;
      const Racer reader(record, lane);
      const Race race = {reader,
                         write->writer,
                         access.allocation,
                         line,
                         bytes,
                         cause_by_place(reader, write->writer, is_global),
                         context_.last_barrier(access.event.warp.slot)};
      const bool both_strong = is_strong(record.role) && write->writer.traits.is_strong() &&
                               race.cause != RaceCause::kScopeTooNarrow;
      if (both_strong || is_exempt(*context_.launch().kernel, race)) continue;
      mark(access, race);
      settled[lane] |= bytes;
      if (settled[lane] == own) open &= ~lane_bit(lane);
    }
  }
}

void RacingLoads::mark(const LocatedAccess& access, const Race& race) {
  const auto source =
      static_cast<MarkSource>(suspect_of(race) + 1) | (may_be_excused(race) ? 0 : kInexcusable);
  access.for_each_byte(lane_bit(race.reader().lane), race.bytes,
                       [&](uint32_t lane, uint32_t byte, uint32_t) {
                         access.event.loaded_marks->add(lane, byte, {0xff, 0, source});
                       });
}

void RacingLoads::follow_look(const MemoryEvent& event, const Moment& now) {
  if (event.kind == AccessKind::kLoad) {
    const auto suspect = by_sites_.lower_bound({event.site, 0});
    if (suspect == by_sites_.end() || suspect->first.first != event.site) return;
    Look& look = looks_[{event.warp.slot, event.warp.index}];
    look = {now.block, event.site, event.active};
    for (const uint32_t lane : LanesOf(event.active)) look.addresses[lane] = event.address(lane);
    return;
  }
  const auto found = looks_.find({event.warp.slot, event.warp.index});
  if (!writes_memory(event.kind) || found == looks_.end()) return;
  Look& look = found->second;
  const bool is_conditional = event.traits.operation == AtomicOperation::kCompareAndSwap ||
                              event.traits.operation == AtomicOperation::kExtremum;
  // One that stands earlier in the code belongs to the next pass of a loop.
  if ((is_conditional || !is_atomic(event.kind)) && look.block == now.block &&
      (event.site > look.site || event.call->is_in_a_call())) {
    for (const uint32_t lane : LanesOf(look.lanes & event.active)) {
      if (event.address(lane) == look.addresses[lane])
        (is_conditional ? leading_to_atomics_ : leading_to_stores_).insert(look.site);
    }
  }
  look.lanes &= ~event.active;
}

void RacingLoads::note_use(MarkSource source, ValueUseKind use, const LaneAt& where) {
  Suspect& suspect = suspects_.at((source & ~kInexcusable) - 1);
  RacedValues& values = suspect.values;
  if (use == ValueUseKind::kComparand) {
    values.are_compared_by_a_swap |= context_.launch().kernel->sites[where.site].use.may_decide();
    return;
  }
  values.decide_a_wait |=
      use == ValueUseKind::kBranch && context_.launch().kernel->sites[where.site].use.steers_a_wait;
  bool& is_known = use == ValueUseKind::kBranch ? values.decide_a_branch : values.reach_a_result;
  if (!std::exchange(is_known, true)) suspect.use = {use, context_.party(where, "")};
}

std::set<SiteId> RacingLoads::end_launch(bool has_replayed) {
  accesses_ = 0;
  if (suspects_.empty()) return {};
  // A value that races with several writes carries the mark of one.
  std::set<SiteId> compared;
  std::set<SiteId> awaited;
  for (const Suspect& suspect : suspects_) {
    if (suspect.values.are_compared_by_a_swap) compared.insert(suspect.race.reader().site);
    if (suspect.values.decide_a_wait) awaited.insert(suspect.race.reader().site);
  }
  std::set<SiteId> loads;
  bool has_reported = false;
  for (Suspect& suspect : suspects_) {
    const SiteId load = suspect.race.reader().site;
    loads.insert(load);
    RacedValues& values = suspect.values;
    values.are_compared_by_a_swap = compared.contains(load);
    values.decide_a_wait = awaited.contains(load);
    const ValueUse& use = context_.launch().kernel->sites[load].use;
    values.may_be_tested_for_equality = use.tested_for_equality || use.escapes;
    values.lead_to_a_store = leading_to_stores_.contains(load);
    values.lead_to_an_atomic = leading_to_atomics_.contains(load);
    if (has_replayed && !suspect.is_beyond_limit && are_harmless(suspect.race, values)) continue;
    report_race(context_, suspect.race, std::max<uint64_t>(suspect.count, 1),
                suspect.use ? remark_on(suspect.use->first, suspect.use->second) : "");
    has_reported = true;
  }
  suspects_.clear();
  by_sites_.clear();
  late_writes_.clear();
  late_write_count_ = 0;
  looks_.clear();
  leading_to_atomics_.clear();
  leading_to_stores_.clear();
  // One value can hide the marks of the others that it is combined with.
  return has_reported ? loads : std::set<SiteId>();
}

}  // namespace lockstep::sim
