// The accesses to one buffer, or to one block's shared memory, that a later one could race with.
#pragma once

#include <array>
#include <bit>
#include <cassert>
#include <cstdint>
#include <vector>

#include "harness/simulator/checkers/access.h"
#include "harness/simulator/checkers/byte_set.h"
#include "harness/simulator/checkers/footprint.h"
#include "harness/simulator/checkers/line_table.h"
#include "harness/simulator/checkers/races/happens_before.h"
#include "harness/simulator/events/debug_checks.h"
#include "harness/simulator/memory/large_pages.h"

namespace lockstep::sim {

// Strong accesses are the atomic, volatile, relaxed, acquiring and releasing ones. But a volatile
// or relaxed load that nothing tests is no signal, and so is a kRead.
enum Role : uint8_t {
  kRead,
  kWrite,
  kStrongRead,
  kStrongWrite,
  kDisplaced,  // what came before the value that a byte now holds; see LineCheck::check_store
  kRoleCount
};

constexpr bool is_strong(Role role) { return role == kStrongRead || role == kStrongWrite; }

using RoleSet = uint32_t;
constexpr RoleSet role_bit(Role role) { return RoleSet{1} << role; }

struct PastAccess {
  SharedShape shape;
  uint64_t anchor = 0;
  Moment moment;
  SiteId site = 0;
  AccessTraits traits;
  AccessKind kind = AccessKind::kLoad;
  Role role = kRead;
  bool block_scoped = false;
};

// Most accesses meet no rival: they read what nobody is writing, or write fresh bytes. Those only
// go into a log, and are filed under their lines if a rival ever comes near. The region is cut into
// 64 zones to tell, and plain writes are also kept to the byte.
class AccessHistory {
 public:
  using Index = uint32_t;
  static constexpr Index kNone = 0;

  struct Entry {
    PastAccess access;
    LaneMask in_flight = 0;  // lanes whose cp.async has not landed
    uint32_t holders = 0;
  };

  // An entry's part in one line, in a list with the newest first.
  struct Link {
    ByteMask bytes = 0;
    LaneMask lanes = 0;
    Index entry = kNone;
    Index next = kNone;
  };

  struct Line {
    std::array<ByteMask, kRoleCount> bytes;  // at least those of the role's links
    std::array<Index, kRoleCount> first;
    uint32_t added : 20;    // links, since it was last tidied
    uint32_t patience : 5;  // it is tidied again after kTidyAfter << patience of them
    // Strong accesses can race with each other only if they are of several blocks, one
    // block-scoped, or atomics of several sizes.
    uint32_t atomic_sizes : 4;
    uint32_t has_strong : 1;
    uint32_t several_blocks : 1;
    uint32_t block_scoped : 1;
    uint32_t first_strong_block;

    [[nodiscard]] ByteMask bytes_of(RoleSet roles) const {
      ByteMask all = 0;
      for (const Role role : {kRead, kWrite, kStrongRead, kStrongWrite}) {
        if ((roles & role_bit(role)) != 0) all |= bytes[role];
      }
      return all;
    }

    void note_strong(const PastAccess& access) {
      if (!has_strong) first_strong_block = access.moment.block;
      has_strong = true;
      several_blocks |= access.moment.block != first_strong_block;
      block_scoped |= access.block_scoped;
      if (is_atomic(access.kind)) atomic_sizes |= access.shape->size_bytes;
    }
    [[nodiscard]] bool strong_may_race() const {
      return (several_blocks && block_scoped) || (atomic_sizes & (atomic_sizes - 1)) != 0;
    }
  };

  bool is_copied_from = false;  // by a cp.async

  // Forgets everything, and starts on a region.
  void reset(ByteRange region);
  void clear();
  // Forgets all but the copies in flight, whose entries keep their indices.
  void keep_copies_in_flight(const HappensBefore& order);

  // The roles that an access conflicts with.
  RoleSet rivals_of(const MemoryEvent& event, Role role, bool block_scoped) {
    if (is_atomic(event.kind) || block_scoped) {
      if (is_atomic(event.kind)) atomic_sizes_ |= event.size_bytes;
      strong_may_race_ |= block_scoped || (atomic_sizes_ & (atomic_sizes_ - 1)) != 0;
    }
    return strong_may_race_ ? kRivalsAmongStrong[role] : kRivals[role];
  }

  // If it returns true, nothing recorded can conflict with the access, and it belongs in the log.
  // Otherwise, all that can is now filed under its lines.
  [[gnu::always_inline]] bool prepare(uint64_t anchor, const AccessShape& shape, Role role,
                                      RoleSet rivals, const HappensBefore& order) {
    const uint64_t zones = zones_of(anchor, shape);
    const auto zones_of_rival = [&](Role rival) {
      return (rivals & role_bit(rival)) != 0 ? zones_of_role_[rival] & zones : 0;
    };
    const uint64_t near_writes = zones_of_rival(kWrite);
    const uint64_t near_others =
        zones_of_rival(kRead) | zones_of_rival(kStrongRead) | zones_of_rival(kStrongWrite);
    const bool meets_rival =
        near_others != 0 || (near_writes != 0 && ((near_writes & filed_zones_) != 0 ||
                                                  written_.overlaps(anchor, shape)));
    if constexpr (kDebugChecks) audit_access(anchor, shape, role, meets_rival ? 0 : rivals);
    zones_of_role_[role] |= zones;
    if (role == kWrite && (zones & ~filed_zones_) != 0) written_.insert(anchor, shape);
    if (!meets_rival) {
      logged_zones_ |= zones;
      if (log_.size() >= log_limit_) shorten_log(order);
      return true;
    }
    filed_zones_ |= near_writes | near_others;
    if ((logged_zones_ & (near_writes | near_others)) != 0)
      file_logged(near_writes | near_others, order);
    return false;
  }
  // These follow a `prepare` that returned true.
  [[gnu::always_inline]] void add_to_log(PastAccess&& access) { append(log_, std::move(access)); }
  void add_to_log(Index copy) {
    ++entries_[copy].holders;
    logged_copies_.push_back(copy);
  }

  // The caller holds the new entry until it calls drop().
  Index add_entry(const PastAccess& access);
  void drop(Index entry);
  Entry& entry(Index index) { return entries_[index]; }
  [[nodiscard]] const Link& link(Index index) const { return links_[index]; }
  Line& line(uint64_t number) { return lines_[number]; }

  void add_link(Line& line, Role role, Index entry, LaneMask lanes, ByteMask bytes) {
    assert(entries_[entry].holders > 0 && lanes != 0 && bytes != 0);
    ++entries_[entry].holders;
    Index index = free_links_;
    if (index == kNone) {
      index = links_.size();
      links_.emplace_back();
    } else {
      free_links_ = links_[index].next;
    }
    links_[index] = {bytes, lanes, entry, line.first[role]};
    line.first[role] = index;
    line.bytes[role] |= bytes;
  }

  // Adds a piece of an entry under the entry's role.
  void file(Line& line, Index entry, const AccessShape::Piece& piece, const HappensBefore& order) {
    const Role role = entries_[entry].access.role;
    if (is_strong(role)) line.note_strong(entries_[entry].access);
    add_link(line, role, entry, piece.lanes, piece.bytes);
    if (role != kWrite && ++line.added >= kTidyAfter << line.patience) tidy(line, order);
  }
  // The same for all its pieces, unchecked.
  void file(Index entry, const HappensBefore& order);

  // Removes the bytes that `visit(link)` returns from each link that overlaps `bytes`, until `done`
  // is set. The visitor may add links to other roles.
  template <typename Visit>
  void prune(Line& line, Role role, ByteMask bytes, const Visit& visit, const bool& done = false) {
    Index previous = kNone;
    for (Index index = line.first[role]; index != kNone && !done;) {
      const Link link = links_[index];
      if ((link.bytes & bytes) != 0) {
        const ByteMask removed = visit(link);
        links_[index].bytes &= ~removed;
      }
      if (links_[index].bytes == 0) {
        (previous == kNone ? line.first[role] : links_[previous].next) = link.next;
        free_link(index);
      } else {
        previous = index;
      }
      index = link.next;
    }
    if (line.first[role] == kNone) line.bytes[role] = 0;
  }

  // Takes bytes from a link. One that is left with none stays in its list until a sweep.
  void trim(Index link, ByteMask bytes) { links_[link].bytes &= ~bytes; }
  void sweep(Line& line, Role role) {
    prune(line, role, 0, [](const Link&) { return ByteMask{0}; });
  }

 private:
  static constexpr RoleSet kPlain = role_bit(kRead) | role_bit(kWrite);
  static constexpr RoleSet kStrong = role_bit(kStrongRead) | role_bit(kStrongWrite);
  static constexpr RoleSet kWrites = role_bit(kWrite) | role_bit(kStrongWrite);
  static constexpr std::array<RoleSet, 4> kRivals = {kWrites, kPlain | kStrong, role_bit(kWrite),
                                                     kPlain};
  // Strong accesses race when one's scope leaves the other out, or they overlap only in part.
  static constexpr std::array<RoleSet, 4> kRivalsAmongStrong = {kWrites, kPlain | kStrong, kWrites,
                                                                kPlain | kStrong};
  static constexpr uint32_t kTidyAfter = 32;
  static constexpr size_t kShortLog = 1 << 16;

  [[nodiscard]] uint64_t zones_of(uint64_t anchor, const AccessShape& shape) const {
    const uint64_t begin = anchor + shape.begin - origin_;
    const uint64_t last_zone = (begin + shape.span_bytes - 1) >> zone_bits_;
    assert(last_zone < 64);
    return (uint64_t{2} << last_zone) - (uint64_t{1} << (begin >> zone_bits_));
  }

  void forget_accesses();
  void file_logged(uint64_t zones, const HappensBefore& order);
  void shorten_log(const HappensBefore& order);
  void tidy(Line& line, const HappensBefore& order);
  void free_link(Index index);
  // Asserts that the lists, the masks of the lines and the counts of holders agree.
  void audit() const;
  // Asserts that no access in one of these roles has ever touched its bytes.
  void audit_access(uint64_t anchor, const AccessShape& shape, Role role, RoleSet absent);

  uint64_t origin_ = 0;
  uint32_t zone_bits_ = 0;
  bool strong_may_race_ = false;
  uint32_t atomic_sizes_ = 0;
  std::array<uint64_t, kDisplaced> zones_of_role_ = {};
  uint64_t logged_zones_ = 0;
  uint64_t filed_zones_ = 0;  // Rivals have met there, so `written_` is neither asked nor kept up.
  size_t log_limit_ = kShortLog;
  Log<PastAccess> log_;
  std::vector<Index> logged_copies_;  // These need an entry, which changes when they land.
  ByteSet written_;
  std::vector<ByteSet> audited_bytes_;  // by role; only in a debug build

  LineTable<Line> lines_;
  std::vector<Entry> entries_ = std::vector<Entry>(1);  // the first of each stands for kNone
  std::vector<Link> links_ = std::vector<Link>(1);
  std::vector<Index> free_entries_;
  Index free_links_ = kNone;
};

}  // namespace lockstep::sim
