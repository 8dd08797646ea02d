#include "harness/simulator/checkers/barriers/early_returns.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "harness/simulator/checkers/barriers/returning_if.h"

namespace lockstep::sim {
namespace {

using Graph = std::vector<std::vector<SiteId>>;

Graph predecessors_of(const KernelInfo& kernel) {
  Graph predecessors(kernel.sites.size());
  for (SiteId site = 0; site < kernel.sites.size(); ++site) {
    if (kernel.sites[site].falls_through) predecessors[site + 1].push_back(site);
    for (const SiteId target : kernel.sites[site].targets) predecessors[target].push_back(site);
  }
  return predecessors;
}

std::vector<bool> leading_to(const Graph& predecessors, SiteId end) {
  std::vector<bool> leads(predecessors.size());
  for (std::vector<SiteId> pending = {end}; !pending.empty();) {
    const SiteId site = pending.back();
    pending.pop_back();
    if (leads[site]) continue;
    leads[site] = true;
    pending.insert(pending.end(), predecessors[site].begin(), predecessors[site].end());
  }
  return leads;
}

// The `return` must leave the function that holds the destination. One that leaves an inlined
// function carries on in its caller.
bool returns_early(const KernelInfo& kernel, SiteId branch, SiteId barrier, SiteId destination) {
  const auto outermost_first = [&](SiteId site) {
    std::vector<SourceFrame> chain = source_chain(kernel, site);
    std::ranges::reverse(chain);
    return chain;
  };
  const std::vector<SourceFrame> parting = outermost_first(branch);
  const std::vector<SourceFrame> waiting = outermost_first(barrier);
  const std::vector<SourceFrame> ending = outermost_first(destination);
  for (size_t depth = 0; depth < std::min(parting.size(), ending.size()); ++depth) {
    const SourceFrame& frame = parting[depth];
    const bool holds_barrier = depth < waiting.size() && waiting[depth] == frame;
    if (!holds_barrier && frame.line != 0) {
      std::ifstream source(frame.file);
      if (is_returning_if(source, frame.line, frame.column)) return true;
    }
    if (ending[depth] != frame) break;
  }
  return false;
}

}  // namespace

EarlyReturns early_returns(const KernelInfo& kernel, SiteId barrier, SiteId destination) {
  const Graph predecessors = predecessors_of(kernel);
  const std::vector<bool> to_barrier = leading_to(predecessors, barrier);
  const std::vector<bool> to_destination = leading_to(predecessors, destination);
  size_t ways = 0;
  size_t returns = 0;
  for (SiteId site = 0; site < predecessors.size(); ++site) {
    if (to_barrier[site] || !to_destination[site]) continue;
    for (const SiteId branch : predecessors[site]) {
      if (!to_barrier[branch] || branch == barrier) continue;
      ++ways;
      returns += returns_early(kernel, branch, barrier, destination) ? 1 : 0;
    }
  }
  if (returns == 0) return EarlyReturns::kNone;
  return returns == ways ? EarlyReturns::kAll : EarlyReturns::kSome;
}

}  // namespace lockstep::sim
