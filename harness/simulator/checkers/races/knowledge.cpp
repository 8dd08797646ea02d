#include "harness/simulator/checkers/races/knowledge.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <utility>

#include "harness/simulator/events/debug_checks.h"
#include "harness/simulator/events/lane_masks.h"

namespace lockstep::sim {

// A binary trie with one block in each node. The bits of block + 1, lowest first and without the
// leading one, are its path.
struct Knowledge::Node {
  Clock whole_block_before = 0;
  std::vector<Fact> facts;  // by warp, then newest first; no lane is in two
  std::array<SharedNode, 2> children;
};

namespace {

using Fact = Knowledge::Fact;

constexpr auto kByWarpThenNewest = [](const Fact& left, const Fact& right) {
  return left.warp != right.warp ? left.warp < right.warp : left.before > right.before;
};

// Keeps the newest fact about each lane, in one canonical form so that equal sets compare equal.
// They must be in order.
void keep_newest(std::vector<Fact>& facts, Clock whole_block_before) {
  size_t kept = 0;
  LaneMask seen = 0;
  for (Fact fact : facts) {
    const bool same_warp = kept > 0 && facts[kept - 1].warp == fact.warp;
    if (same_warp) fact.lanes &= ~seen;
    if (fact.lanes == 0 || (fact.before <= whole_block_before && !Agent(fact.warp))) continue;
    seen = same_warp ? seen | fact.lanes : fact.lanes;
    if (same_warp && facts[kept - 1].before == fact.before) {
      facts[kept - 1].lanes |= fact.lanes;
    } else {
      facts[kept++] = fact;
    }
  }
  facts.resize(kept);
}

}  // namespace

Knowledge::Knowledge(uint32_t block, Clock whole_block_before, const std::vector<Fact>& facts) {
  Node own = {whole_block_before, facts, {}};
  std::ranges::sort(own.facts, kByWarpThenNewest);
  keep_newest(own.facts, whole_block_before);
  root_ = std::make_shared<const Node>(std::move(own));
  const uint64_t path = uint64_t{block} + 1;
  for (int depth = static_cast<int>(std::bit_width(path)) - 2; depth >= 0; --depth) {
    Node parent;
    parent.children[path >> depth & 1] = std::move(root_);
    root_ = std::make_shared<const Node>(std::move(parent));
  }
}

Knowledge::SharedNode Knowledge::join(const SharedNode& left, const SharedNode& right) {
  if (left == nullptr || left == right) return right;
  if (right == nullptr) return left;
  std::array children = {join(left->children[0], right->children[0]),
                         join(left->children[1], right->children[1])};
  const Clock whole_block_before = std::max(left->whole_block_before, right->whole_block_before);
  // Usually one side already knows it all, so nothing is allocated until that is ruled out.
  static std::vector<Fact> facts;
  facts.resize(left->facts.size() + right->facts.size());
  std::ranges::merge(left->facts, right->facts, facts.begin(), kByWarpThenNewest);
  keep_newest(facts, whole_block_before);
  for (const SharedNode* side : {&right, &left}) {
    const Node& node = **side;
    if (node.whole_block_before == whole_block_before && node.children == children &&
        node.facts == facts)
      return *side;
  }
  return std::make_shared<const Node>(Node{whole_block_before, facts, std::move(children)});
}

void Knowledge::add_views(const std::shared_ptr<const Roots>& others) {
  Roots both = *others;
  for (size_t view = 0; views_ != nullptr && view < kViewCount; ++view) {
    both[view] = join((*views_)[view], both[view]);
  }
  if (both == *others) {
    views_ = others;
  } else if (both != *views_) {
    views_ = std::make_shared<const Roots>(std::move(both));
  }
}

Knowledge::SharedNode Knowledge::joined(Views views) const {
  SharedNode all = (views & kOrdered) != 0 ? root_ : nullptr;
  for (const uint32_t view : SetBits(views_ != nullptr ? views & ~kOrdered : 0)) {
    all = join(all, (*views_)[view]);
  }
  return all;
}

Knowledge Knowledge::seen_as(View to, Views from) const {
  Roots roots;
  roots[to] = joined(from);
  Knowledge seen;
  if (roots[to] != nullptr) seen.views_ = std::make_shared<const Roots>(std::move(roots));
  return seen;
}

Knowledge Knowledge::narrowed() const {
  Knowledge narrow = seen_as(kNarrow);
  if (views_ != nullptr) narrow.add_views(views_);
  return narrow;
}

Knowledge Knowledge::relaxed() const {
  Knowledge progress = seen_as(kProgress, kHasRun);
  progress.add(seen_as(kInitFenced, view_bit(kInitFenced)));
  return progress;
}

template <typename Visit>
void Knowledge::for_each_node(uint32_t block, Views views, const Visit& visit) const {
  for (const uint32_t view : SetBits(views_ != nullptr ? views : views & kOrdered)) {
    const Node* node = view == kViewCount ? root_.get() : (*views_)[view].get();
    for (uint64_t path = uint64_t{block} + 1; path > 1 && node != nullptr; path >>= 1) {
      node = node->children[path & 1].get();
    }
    if (node != nullptr) visit(*node);
  }
}

LaneMask Knowledge::look_up(const Moment& moment, Views views) const {
  LaneMask lanes = 0;
  for_each_node(moment.block, views, [&](const Node& node) {
    if (moment.clock < node.whole_block_before && !moment.agent()) lanes = kAllLanes;
    if (lanes == kAllLanes) return;
    for (auto fact = std::ranges::lower_bound(node.facts, moment.warp, {}, &Fact::warp);
         fact != node.facts.end() && fact->warp == moment.warp && moment.clock < fact->before;
         ++fact) {
      lanes |= fact->lanes;
    }
  });
  return lanes;
}

bool Knowledge::mentions(uint32_t block) const {
  bool found = false;
  for_each_node(block, kHasRun, [&](const Node& node) {
    found = found || node.whole_block_before != 0 || !node.facts.empty();
  });
  return found;
}

void LaneKnowledge::add(LaneMask lanes, const Knowledge& knowledge) {
  assert(lanes != 0);
  if (knowledge.empty()) return;
  const size_t count = groups_.size();
  for (size_t index = 0; index < count && lanes != 0; ++index) {
    const LaneMask learning = groups_[index].lanes & lanes;
    if (learning == 0) continue;
    if (const LaneMask others = groups_[index].lanes & ~lanes; others != 0) {
      groups_.push_back({others, groups_[index].knowledge});
    }
    groups_[index].lanes = learning;
    groups_[index].knowledge.add(knowledge);
    lanes &= ~learning;
  }
  if (lanes != 0) groups_.push_back({lanes, knowledge});
  if constexpr (kDebugChecks) {
    LaneMask seen = 0;
    for (const Group& group : groups_) {
      assert(group.lanes != 0 && (group.lanes & seen) == 0 && !group.knowledge.empty());
      seen |= group.lanes;
    }
  }
}

void LaneKnowledge::add_own(LaneMask lanes, const LaneKnowledge& other) {
  for (const Group& group : other.groups_) {
    if ((group.lanes & lanes) != 0) add(group.lanes & lanes, group.knowledge);
  }
}

void LaneKnowledge::forget(LaneMask lanes) {
  for (Group& group : groups_) group.lanes &= ~lanes;
  std::erase_if(groups_, [](const Group& group) { return group.lanes == 0; });
}

Knowledge LaneKnowledge::of_any(LaneMask lanes) const {
  Knowledge knowledge;
  for (const Group& group : groups_) {
    if ((group.lanes & lanes) != 0) knowledge.add(group.knowledge);
  }
  return knowledge;
}

LaneMask LaneKnowledge::lanes_at(const Moment& moment, LaneMask lanes, Views views) const {
  LaneMask known = kAllLanes;
  for (const Group& group : groups_) {
    if ((group.lanes & lanes) == 0) continue;
    known &= group.knowledge.lanes_at(moment, views);
    lanes &= ~group.lanes;
  }
  return lanes == 0 ? known : 0;
}

void Observations::add(LaneMask lanes, const Knowledge& knowledge) {
  if (knowledge.empty()) return;
  if (!unjoined_.empty() && unjoined_.back().knowledge.is_copy_of(knowledge)) {
    unjoined_.back().lanes |= lanes;
    return;
  }
  if (unjoined_.size() == kMaxUnjoined) join_all();
  unjoined_.push_back({lanes, knowledge});
}

void Observations::absorb(Observations& other) {
  for (const Observation& observation : other.unjoined_)
    add(observation.lanes, observation.knowledge);
  other.unjoined_.clear();
  add(kAllLanes, other.all());
  other.joined_.clear();
}

void Observations::join_all() {
  for (const Observation& observation : unjoined_)
    joined_.add(observation.lanes, observation.knowledge);
  unjoined_.clear();
}

void Observations::move_to(LaneMask lanes, LaneKnowledge& known) {
  join_all();
  known.add_own(lanes, joined_);
  joined_.forget(lanes);
}

Knowledge Observations::all() {
  join_all();
  return joined_.of_any(kAllLanes);
}

LaneMask Observations::lanes_at(const Moment& moment) const {
  LaneMask lanes = joined_.of_any(kAllLanes).lanes_at(moment);
  for (const Observation& observation : unjoined_) lanes |= observation.knowledge.lanes_at(moment);
  return lanes;
}

}  // namespace lockstep::sim
