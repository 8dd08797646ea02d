#include "harness/simulator/runtime/graph.h"

#include <algorithm>
#include <utility>

namespace lockstep::sim::runtime {

NodeId Graph::add(Node node) {
  const auto id = static_cast<NodeId>(nodes_.size());
  const auto end = std::ranges::find_first_of(branch_ends_, node.dependencies);
  node.branch = end - branch_ends_.begin();
  if (end == branch_ends_.end()) {
    branch_ends_.push_back(id);
  } else {
    *end = id;
  }
  nodes_.push_back(std::move(node));
  return id;
}

bool Graph::ends_in(const std::vector<NodeId>& ends) const {
  std::vector<bool> reached(nodes_.size());
  for (const NodeId end : ends) reached[end] = true;
  for (size_t id = nodes_.size(); id-- > 0;) {
    if (!reached[id]) return false;
    for (const NodeId dependency : nodes_[id].dependencies) reached[dependency] = true;
  }
  return true;
}

bool Graph::has_shape_of(const Graph& other) const {
  return std::ranges::equal(nodes_, other.nodes_, [](const Node& ours, const Node& theirs) {
    return ours.work.index() == theirs.work.index() && ours.device == theirs.device &&
           ours.dependencies == theirs.dependencies;
  });
}

}  // namespace lockstep::sim::runtime
