#include "harness/simulator/checkers/races/line_check.h"

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstring>
#include <utility>

namespace lockstep::sim {
namespace {

using LineImage = std::array<std::byte, kLineBytes>;

LineImage image_of(const AccessShape& shape, LaneMask lanes, const std::byte* values) {
  constexpr size_t kUsualBytes = 16;
  LineImage image = {};
  for (const uint32_t lane : LanesOf(lanes)) {
    std::byte* const place = &image[shape.offsets[lane] % kLineBytes];
    if (shape.size_bytes == kUsualBytes) {  // with a size that the compiler can see
      std::memcpy(place, values + lane * kUsualBytes, kUsualBytes);
    } else {
      std::memcpy(place, values + size_t{lane} * shape.size_bytes, shape.size_bytes);
    }
  }
  return image;
}

ByteMask differing_bytes(const LineImage& left, const LineImage& right) {
  ByteMask differing = 0;
  for (size_t first = 0; first < kLineBytes; first += sizeof(__m256i)) {
    const auto half_of = [&](const LineImage& image) {
      return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&image[first]));
    };
    const auto equal = static_cast<uint32_t>(
        _mm256_movemask_epi8(_mm256_cmpeq_epi8(half_of(left), half_of(right))));
    differing |= ByteMask{~equal} << first;
  }
  return differing;
}

ByteMask bytes_of_lanes(const AccessShape& shape, LaneMask lanes) {
  ByteMask bytes = 0;
  for (const uint32_t lane : LanesOf(lanes)) bytes |= shape.bytes_of(lane);
  return bytes;
}

}  // namespace

LaneMask OrderBefore::ordered_lanes(const Moment& earlier, LaneMask lanes, Views views) {
  const std::array question = {earlier.block, earlier.warp, earlier.clock, lanes, views};
  const uint32_t place = (earlier.warp + (earlier.clock << 8) + (views << 16)) * 0x9e3779b1 >> 27;
  Answer& answer = answers_[place];
  if ((known_ >> place & 1) == 0 || answer.question != question) {
    answer = {question, order_.ordered_lanes(earlier, warp_, lanes, views)};
    known_ |= 1U << place;
  }
  if constexpr (kDebugChecks)
    assert(answer.ordered == order_.ordered_lanes(earlier, warp_, lanes, views));
  return answer.ordered;
}

void LineCheck::run(RoleSet rivals) {
  if (current_.access.event.agent) check_proxies(rivals);
  if (current_.record.role == kWrite) return check_store();
  for (const Role role : {kRead, kWrite, kStrongRead, kStrongWrite}) {
    if ((rivals & role_bit(role)) == 0 || (line_.bytes[role] & piece_.bytes) == 0) continue;
    if (role == kWrite && current_.record.role != kStrongWrite) {
      check_load_against_stores();
    } else {
      check_against_all(role, piece_.bytes);
    }
  }
}

// A plain store stands for all that is ordered before it, which can therefore be dropped.
//
// Unordered stores of one value are allowed, and so are the reads that follow any of them. But a
// store that joins such a group must still come after the last different value and its readers:
// those are kept as kDisplaced. Without them, the verdict would depend on who stored first.
void LineCheck::check_store() {
  const ByteMask bytes = piece_.bytes;
  ByteMask repeated = 0;  // bytes that keep the value of an earlier store
  ByteMask joined = 0;    // those of them where that store is unordered
  bool done = false;
  const AccessHistory::Index older_displaced = line_.first[kDisplaced];
  const auto displace = [&](const Link& link, ByteMask displaced) {
    if (displaced != 0) history_.add_link(line_, kDisplaced, link.entry, link.lanes, displaced);
  };

  const auto replace_store = [&](const Link& link) {
    const ByteMask overlap = link.bytes & bytes;
    const ByteMask differing = bytes_differing_from(link);
    const ByteMask equal = overlap & ~differing;
    const ByteMask unordered = check_link(link, overlap, differing);
    repeated |= equal;
    joined |= equal & unordered;
    // The rest of the group holds the same value, and may be as large as the grid.
    done = joined == bytes;
    displace(link, overlap & differing & ~unordered);
    return overlap & ~(equal & unordered);
  };
  history_.prune(line_, kWrite, bytes, replace_store, done);

  assert(is_subset(joined, repeated) && is_subset(repeated, bytes));

  bool is_older = false;
  for (auto index = line_.first[kDisplaced]; index != AccessHistory::kNone;
       index = history_.link(index).next) {
    is_older |= index == older_displaced;
    if (!is_older) continue;
    const Link& link = history_.link(index);
    if ((link.bytes & joined) != 0) check_link(link, link.bytes & joined, joined);
    history_.trim(index, bytes & ~repeated);
  }
  history_.sweep(line_, kDisplaced);

  for (const Role role : {kRead, kStrongRead, kStrongWrite}) {
    const ByteMask checked = role == kStrongWrite ? bytes : bytes & ~joined;
    if ((line_.bytes[role] & checked) == 0) continue;
    ByteMask seen = 0;  // bytes whose older atomics an ordered one has observed
    history_.prune(line_, role, checked, [&](const Link& link) {
      const PastAccess& earlier = history_.entry(link.entry).access;
      const ByteMask overlap = link.bytes & checked;
      const ByteMask forbidden = bytes_differing_from(link);
      const bool in_chain = is_atomic(earlier.kind) && !earlier.block_scoped;
      const ByteMask unordered = check_link(link, in_chain ? overlap & ~seen : overlap, forbidden);
      if (in_chain && has_seen_earlier_atomics(earlier)) seen |= overlap & ~unordered;
      displace(link, overlap & forbidden & ~unordered & ~repeated);
      return overlap & ~(unordered & ~forbidden);
    });
  }
}

// The last block to count itself in may reset the counter. Only a test of its atomic's result can
// tell that it was the last: without one, the order was luck.
bool LineCheck::has_seen_earlier_atomics(const PastAccess& access) const {
  const ValueUse& use = current_.launch.kernel->sites[access.site].use;
  return access.kind == AccessKind::kAtomic && (use.tested_for_equality || use.escapes);
}

// The stores of a byte all gave it one value, so coming after any of them is enough.
void LineCheck::check_load_against_stores() {
  ByteMask left = piece_.bytes & line_.bytes[kWrite];
  for (auto index = line_.first[kWrite]; index != AccessHistory::kNone && left != 0;
       index = history_.link(index).next) {
    const Link& link = history_.link(index);
    if ((link.bytes & left) == 0) continue;
    if (suspect_lanes(link) != 0) break;
    left &= ~link.bytes;
  }
  if (left == 0) return;
  for (const uint32_t lane : LanesOf(piece_.lanes)) {
    check_lane_against_stores(lane, shape_.bytes_of(lane) & left);
  }
}

void LineCheck::check_lane_against_stores(uint32_t lane, ByteMask bytes) {
  for (auto index = line_.first[kWrite]; index != AccessHistory::kNone && bytes != 0;
       index = history_.link(index).next) {
    const Link& link = history_.link(index);
    if ((link.bytes & bytes) == 0) continue;
    const AccessShape& shape = *history_.entry(link.entry).access.shape;
    bytes &= ~(link.bytes & bytes_of_lanes(shape, lanes_ordered_before(link, lane)));
  }
  for (auto index = line_.first[kWrite]; index != AccessHistory::kNone && bytes != 0;
       index = history_.link(index).next) {
    const Link& link = history_.link(index);
    const AccessShape& shape = *history_.entry(link.entry).access.shape;
    while ((link.bytes & bytes) != 0) {
      const uint32_t earlier_lane = shape.lane_touching(link.lanes, link.bytes & bytes);
      const ByteMask overlap = shape.bytes_of(earlier_lane) & link.bytes & bytes;
      report(link, earlier_lane, lane, overlap);
      bytes &= ~overlap;
    }
  }
}

void LineCheck::check_against_all(Role role, ByteMask bytes) {
  const PastAccess& record = current_.record;
  const bool both_strong = is_strong(role) && is_strong(record.role);
  if (both_strong) {
    line_.note_strong(record);
    if (!line_.strong_may_race()) return;
  }
  for (auto index = line_.first[role]; index != AccessHistory::kNone;
       index = history_.link(index).next) {
    const Link& link = history_.link(index);
    if ((link.bytes & bytes) == 0) continue;
    const PastAccess& earlier = history_.entry(link.entry).access;
    const bool overlaps_in_part = is_atomic(earlier.kind) && is_atomic(record.kind) &&
                                  earlier.shape->size_bytes != shape_.size_bytes;
    if (both_strong && are_in_scope(earlier) && !overlaps_in_part) continue;
    check_link(link, link.bytes & bytes, bytes_differing_from(link));
  }
}

// Agents reach memory by another path than threads do. Completion orders an agent before a thread,
// but the other way round takes a fence.
void LineCheck::check_proxies(RoleSet rivals) {
  const LocatedAccess& access = current_.access;
  const Channel channel = access.event.agent.channel();
  if (channel == Channel::kSignalledStore) return;
  // No cache holds a load from global memory back once its value has been returned.
  if (access.allocation != nullptr) rivals &= ~(role_bit(kRead) | role_bit(kStrongRead));
  for (const uint32_t role : SetBits(rivals)) {
    for (auto index = line_.first[role]; index != AccessHistory::kNone;
         index = history_.link(index).next) {
      const Link& link = history_.link(index);
      const auto& [earlier, in_flight, holders] = history_.entry(link.entry);
      if ((link.bytes & piece_.bytes) == 0 || earlier.moment.agent()) continue;
      const auto [fenced, cause] = fenced_lanes(earlier);
      if (is_subset(link.lanes, fenced)) continue;
      const LaneMask lanes =
          link.lanes & ~fenced & ~in_flight & ordered_lanes(earlier, piece_.lanes);
      const ByteMask bytes = bytes_of_lanes(*earlier.shape, lanes) & link.bytes & piece_.bytes;
      if (bytes == 0) continue;
      const Racer thread(earlier, earlier.shape->lane_touching(lanes, bytes));
      current_.checker.report_unfenced(
          {thread, {current_.record, 0}, access.allocation, access.line_of(piece_), bytes, cause});
    }
  }
}

std::pair<LaneMask, RaceCause> LineCheck::fenced_lanes(const PastAccess& earlier) const {
  const MemoryEvent& event = current_.access.event;
  const LaneMask issuers = event.issuers_of(piece_.lanes);
  const auto lanes_in = [&](View view) {
    return current_.before.ordered_lanes(earlier.moment, issuers, view_bit(view));
  };
  if (event.agent.channel() == Channel::kTensorMap) {
    return {current_.order.acquired_lanes(earlier.moment, event.warp, issuers, event.address(0)),
            RaceCause::kNoMapFence};
  }
  const LaneMask fenced = lanes_in(event.space == Space::kShared ? kSharedFenced : kGlobalFenced);
  // CUDA's guide has each thread fence its own writes before a bulk copy reads them.
  if (fenced != 0 && event.space == Space::kShared && event.kind == AccessKind::kLoad &&
      event.agent.channel() != Channel::kProduct) {
    return {lanes_in(kSelfFenced), RaceCause::kProxyFenceAfterBarrier};
  }
  return {fenced, RaceCause::kNoProxyFence};
}

bool LineCheck::are_in_scope(const PastAccess& earlier) const {
  const PastAccess& record = current_.record;
  if (earlier.moment.block == record.moment.block) return true;
  if (!earlier.block_scoped && !record.block_scoped) return true;
  return std::min(earlier.traits.scope, record.traits.scope) == Scope::kCluster &&
         current_.launch.cluster_of(earlier.moment.block) ==
             current_.launch.cluster_of(record.moment.block);
}

LaneMask LineCheck::ordered_lanes(const PastAccess& earlier, LaneMask lanes) const {
  const MemoryEvent& event = current_.access.event;
  const LaneMask issuers = event.issuers_of(lanes);
  const LaneMask ordered = current_.before.ordered_lanes(
      earlier.moment, issuers, views_that_order(earlier.moment, writes_memory(earlier.kind)));
  const bool is_of_issuing_warp = event.agent && earlier.moment.warp == event.warp.index &&
                                  earlier.moment.block == current_.record.moment.block;
  if (!is_of_issuing_warp) return ordered;
  // Triton never lets a warp's lanes branch apart.
  return current_.launch.kernel->is_triton ? kAllLanes : ordered | issuers;
}

// An agent has no program order.
bool LineCheck::same_warp(const PastAccess& earlier) const {
  const Moment& now = current_.record.moment;
  return earlier.moment.block == now.block && earlier.moment.warp == now.warp && !now.agent();
}

// The link's lanes, less those that are plainly ordered before every lane that they overlap.
LaneMask LineCheck::suspect_lanes(const Link& link) const {
  const auto& [earlier, in_flight, holders] = history_.entry(link.entry);
  LaneMask suspects = link.lanes & ~ordered_lanes(earlier, piece_.lanes);
  if (suspects != 0 && same_warp(earlier) && !shape_.lanes_overlap) {
    if (&*earlier.shape == &shape_ && earlier.anchor == current_.record.anchor) suspects = 0;
    for (const uint32_t lane : LanesOf(suspects & piece_.lanes)) {
      if (is_subset(earlier.shape->bytes_of(lane) & piece_.bytes, shape_.bytes_of(lane))) {
        suspects &= ~lane_bit(lane);
      }
    }
  }
  return suspects | (link.lanes & in_flight);
}

LaneMask LineCheck::lanes_ordered_before(const Link& link, uint32_t lane) const {
  const auto& [earlier, in_flight, holders] = history_.entry(link.entry);
  LaneMask ordered = ordered_lanes(earlier, lane_bit(lane));
  if (same_warp(earlier)) ordered |= lane_bit(lane);
  return link.lanes & ordered & ~in_flight;
}

ByteMask LineCheck::check_link(const Link& link, ByteMask bytes, ByteMask forbidden) {
  const LaneMask suspects = suspect_lanes(link);
  if (suspects == 0) return 0;
  const PastAccess& earlier = history_.entry(link.entry).access;
  bytes &= bytes_of_lanes(*earlier.shape, suspects);
  if (std::exchange(rival_site_, earlier.site) != earlier.site) reported_ = {};
  ByteMask unordered = 0;
  for (const uint32_t lane : LanesOf(piece_.lanes)) {
    const ByteMask own = shape_.bytes_of(lane) & bytes;
    if (is_subset(own, unordered) && is_subset(own & forbidden, reported_[lane])) continue;
    for (const uint32_t earlier_lane : LanesOf(suspects & ~lanes_ordered_before(link, lane))) {
      const ByteMask overlap = earlier.shape->bytes_of(earlier_lane) & own;
      unordered |= overlap;
      const ByteMask racing = overlap & forbidden & ~reported_[lane];
      if (racing != 0 && report(link, earlier_lane, lane, racing)) reported_[lane] |= racing;
    }
  }
  return unordered;
}

bool LineCheck::report(const Link& link, uint32_t earlier_lane, uint32_t lane, ByteMask bytes) {
  const AccessHistory::Entry& entry = history_.entry(link.entry);
  const LocatedAccess& access = current_.access;
  const Racer earlier(entry.access, earlier_lane);
  const Racer later(current_.record, lane);
  const RaceCause cause = has_lane(entry.in_flight, earlier_lane)
                              ? RaceCause::kCopyInFlight
                              : cause_of_race(current_.order, access.event.warp, earlier, later,
                                              access.allocation != nullptr);
  return current_.checker.report(
      access, {earlier, later, access.allocation, access.line_of(piece_), bytes, cause});
}

ByteMask LineCheck::bytes_differing_from(const Link& link) {
  const AccessHistory::Entry& earlier = history_.entry(link.entry);
  if (!is_store(earlier.access.kind) || !is_store(current_.record.kind)) return ~ByteMask{0};
  if (earlier.in_flight != 0) {
    return differing_bytes(
        image_of(shape_, piece_.lanes, current_.access.event.values),
        image_of(*earlier.access.shape, link.lanes, current_.copied_values.at(link.entry).data()));
  }
  if (!differing_from_memory_) differing_from_memory_ = bytes_differing_from_memory();
  return *differing_from_memory_;
}

ByteMask LineCheck::bytes_differing_from_memory() const {
  const LocatedAccess& access = current_.access;
  const uint64_t first = std::countr_zero(piece_.bytes);
  const uint64_t size = std::bit_width(piece_.bytes) - first;
  const uint64_t address = access.line_of(piece_) * kLineBytes + first;
  const std::byte* memory = access.allocation != nullptr ? access.allocation->bytes(address, size)
                                                         : current_.shared_memory + address;
  LineImage held = {};
  std::memcpy(&held[first], memory, size);
  return differing_bytes(image_of(shape_, piece_.lanes, access.event.values), held);
}

}  // namespace lockstep::sim
