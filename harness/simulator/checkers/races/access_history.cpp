#include "harness/simulator/checkers/races/access_history.h"

#include <algorithm>
#include <tuple>

#include "harness/simulator/memory/junk.h"

namespace lockstep::sim {
namespace {

// Accesses with equal keys are the same threads touching the same bytes in the same way. Whatever
// races with the earlier of two such races with the later, so only that need be kept.
auto key_of(const PastAccess& access) {
  return std::tuple(access.moment.block, access.moment.warp, access.anchor,
                    access.shape->fingerprint, access.role, access.kind, access.block_scoped,
                    access.traits.ordering, access.traits.operation,
                    bool{access.traits.is_volatile});
}

uint64_t hash_of(const PastAccess& access) {
  const uint64_t warp = uint64_t{access.moment.block} * kWarpSize + access.moment.warp;
  return scramble(access.anchor + access.shape->begin + (warp << 40) +
                  (uint64_t{access.site} << 20));
}

bool is_before_by_key_then_newest(const PastAccess& left, const PastAccess& right) {
  const auto order = key_of(left) <=> key_of(right);
  return order != 0 ? order < 0 : left.moment.clock > right.moment.clock;
}

// Every later rival races with a sealed access, so one for each byte and role is enough. That does
// not hold among strong accesses of mixed scope, among stores that an equal value may excuse, or
// for a relaxed load, which an atomic does not race with.
bool can_stand_for_others(const PastAccess& access, const HappensBefore& order) {
  const bool is_relaxed_data =
      access.role == kRead && access.traits.is_strong() && !access.traits.is_volatile;
  return !access.block_scoped && !is_store(access.kind) && !is_relaxed_data &&
         order.is_sealed(access.moment);
}

}  // namespace

void AccessHistory::reset(ByteRange region) {
  assert(region.begin < region.end);
  clear();
  origin_ = region.begin;
  zone_bits_ = std::bit_width((region.end - region.begin - 1) / 64);
}

void AccessHistory::forget_accesses() {
  if constexpr (kDebugChecks) {
    audit();
    audited_bytes_.clear();
  }
  strong_may_race_ = false;
  atomic_sizes_ = 0;
  is_copied_from = false;
  zones_of_role_ = {};
  logged_zones_ = filed_zones_ = 0;
  log_limit_ = kShortLog;
  log_.clear();
  logged_copies_.clear();
  written_.clear();
  lines_.clear();
  links_.resize(1);
  free_entries_.clear();
  free_links_ = kNone;
}

void AccessHistory::clear() {
  // Every access passes through `prepare`, and most histories are cleared more often than used.
  if (zones_of_role_ == decltype(zones_of_role_){} && entries_.size() == 1) return;
  forget_accesses();
  entries_.resize(1);
}

void AccessHistory::keep_copies_in_flight(const HappensBefore& order) {
  forget_accesses();
  while (entries_.size() > 1 && entries_.back().in_flight == 0) entries_.pop_back();
  for (Index index = 1; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    entry.holders = entry.in_flight != 0 ? 1 : 0;
    if (entry.in_flight == 0) free_entries_.push_back(index);
  }
  for (Index index = 1; index < entries_.size(); ++index) {
    if (entries_[index].in_flight == 0) continue;
    const PastAccess& copy = entries_[index].access;
    prepare(copy.anchor, *copy.shape, kWrite, /*rivals=*/0, order);
    add_to_log(index);
  }
}

AccessHistory::Index AccessHistory::add_entry(const PastAccess& access) {
  if (free_entries_.empty()) {
    entries_.push_back({.access = access, .holders = 1});
    return entries_.size() - 1;
  }
  const Index index = free_entries_.back();
  assert(entries_[index].holders == 0);
  free_entries_.pop_back();
  entries_[index] = {.access = access, .holders = 1};
  return index;
}

void AccessHistory::drop(Index entry) {
  assert(entry != kNone && entries_[entry].holders > 0);
  if (--entries_[entry].holders == 0) free_entries_.push_back(entry);
}

void AccessHistory::free_link(Index index) {
  assert(index != kNone && links_[index].bytes == 0);
  drop(links_[index].entry);
  links_[index].next = free_links_;
  free_links_ = index;
}

void AccessHistory::file(Index entry, const HappensBefore& order) {
  const PastAccess& access = entries_[entry].access;
  for (const AccessShape::Piece& piece : access.shape->pieces) {
    file(line(access.anchor / kLineBytes + piece.line), entry, piece, order);
  }
}

void AccessHistory::file_logged(uint64_t zones, const HappensBefore& order) {
  logged_zones_ = 0;
  const auto is_due = [&](const PastAccess& access) {
    const uint64_t own_zones = zones_of(access.anchor, *access.shape);
    if ((own_zones & zones) == 0) logged_zones_ |= own_zones;
    return (own_zones & zones) != 0;
  };
  std::erase_if(log_, [&](const PastAccess& access) {
    if (!is_due(access)) return false;
    const Index entry = add_entry(access);
    file(entry, order);
    drop(entry);
    return true;
  });
  std::erase_if(logged_copies_, [&](Index copy) {
    if (!is_due(entries_[copy].access)) return false;
    file(copy, order);
    drop(copy);
    return true;
  });
}

void AccessHistory::shorten_log(const HappensBefore& order) {
  std::array<ByteSet, kDisplaced> sealed_bytes;
  // Two keys that collide here only leave a repeat in the log.
  std::vector<const PastAccess*> newer(std::bit_ceil(log_.size()));
  for (auto access = log_.rbegin(); access != log_.rend(); ++access) {
    if (access->role == kWrite) continue;  // It would have been filed, had it repeated any.
    bool needed = true;
    if (can_stand_for_others(*access, order)) {
      needed = sealed_bytes[access->role].insert(access->anchor, *access->shape);
    } else {
      const PastAccess*& alike = newer[hash_of(*access) & (newer.size() - 1)];
      needed = alike == nullptr || key_of(*alike) != key_of(*access);
      if (needed) alike = &*access;
    }
    if (!needed) access->shape = {};
  }
  std::erase_if(log_, [](const PastAccess& access) { return !access.shape; });
  log_limit_ = std::max(kShortLog, 4 * log_.size());
}

void AccessHistory::tidy(Line& line, const HappensBefore& order) {
  size_t survivors = 0;
  std::vector<Index> open;
  for (const Role role : {kRead, kStrongRead, kStrongWrite}) {
    const auto access_of = [&](Index link) -> const PastAccess& {
      return entries_[links_[link].entry].access;
    };
    open.clear();
    ByteMask sealed_bytes = 0;
    for (Index index = line.first[role]; index != kNone; index = links_[index].next) {
      if (can_stand_for_others(access_of(index), order)) {
        links_[index].bytes &= ~sealed_bytes;
        sealed_bytes |= links_[index].bytes;
      } else {
        open.push_back(index);
      }
    }
    std::ranges::sort(open, is_before_by_key_then_newest, access_of);
    ByteMask newer_bytes = 0;
    for (size_t position = 0; position < open.size(); ++position) {
      Link& link = links_[open[position]];
      if (position == 0 ||
          key_of(access_of(open[position - 1])) != key_of(access_of(open[position]))) {
        newer_bytes = 0;
      }
      link.bytes &= ~newer_bytes;
      newer_bytes |= link.bytes;
      if (link.bytes != 0) ++survivors;
    }
    sweep(line, role);
  }
  line.added = 0;
  line.patience = std::bit_width(survivors / kTidyAfter);
}

void AccessHistory::audit_access(uint64_t anchor, const AccessShape& shape, Role role,
                                 RoleSet absent) {
  audited_bytes_.resize(kDisplaced);
  for (const uint32_t rival : SetBits(absent))
    assert(!audited_bytes_[rival].overlaps(anchor, shape));
  audited_bytes_[role].insert(anchor, shape);
}

void AccessHistory::audit() const {
  std::vector<uint32_t> holders(entries_.size());
  size_t link_count = 1;
  const auto count_list = [&](const Line& line, size_t role) {
    for (Index index = line.first[role]; index != kNone; index = links_[index].next) {
      const Link& link = links_[index];
      const PastAccess& access = entries_[link.entry].access;
      assert(link.bytes != 0 && is_subset(link.bytes, line.bytes[role]));
      assert(is_subset(link.lanes, access.shape->active));
      assert(role == kDisplaced || role == access.role);
      ++holders[link.entry];
      ++link_count;
    }
  };
  for (size_t page = 0; page < lines_.page_count(); ++page) {
    for (const Line& line : lines_.page(page).lines) {
      for (size_t role = 0; role < kRoleCount; ++role) count_list(line, role);
    }
  }
  for (Index index = free_links_; index != kNone; index = links_[index].next) ++link_count;
  assert(link_count == links_.size());
  for (const Index copy : logged_copies_) ++holders[copy];

  // Between accesses, only a copy in flight holds an entry besides its links and the log.
  size_t unheld = 0;
  for (Index index = 1; index < entries_.size(); ++index) {
    assert(entries_[index].holders == holders[index] + (entries_[index].in_flight != 0 ? 1 : 0));
    if (entries_[index].holders == 0) ++unheld;
  }
  assert(unheld == free_entries_.size());
}

}  // namespace lockstep::sim
