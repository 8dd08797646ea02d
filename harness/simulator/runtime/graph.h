#pragma once

#include <cstdint>
#include <vector>

#include "harness/simulator/runtime/operation.h"

namespace lockstep::sim::runtime {

using NodeId = uint32_t;

// Captured work, with its arguments as they were then. A node depends only on earlier ones.
class Graph {
 public:
  struct Node {
    Work work;
    Origin origin;
    int device = 0;
    std::vector<NodeId> dependencies;
    uint32_t branch = 0;  // the nodes of one branch are in order, so a track can run them
  };

  NodeId add(Node node);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] size_t branch_count() const { return branch_ends_.size(); }
  // Whether every node is one of `ends` or comes before one.
  [[nodiscard]] bool ends_in(const std::vector<NodeId>& ends) const;
  // Whether the two differ in arguments alone.
  [[nodiscard]] bool has_shape_of(const Graph& other) const;

 private:
  std::vector<Node> nodes_;
  std::vector<NodeId> branch_ends_;
};

struct ExecutableGraph {
  Graph graph;
  VectorClock last_launch;  // launches of one executable graph never overlap
};

}  // namespace lockstep::sim::runtime
