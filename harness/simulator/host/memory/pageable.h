// The checks on a copy from or to pageable memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "harness/simulator/host/code/registry.h"
#include "harness/simulator/host/ledger.h"
#include "harness/simulator/host/work/operation.h"

namespace lockstep::sim::host {

// Adds a finding and throws ApiError if the region leaves a block of malloc that it starts in.
void check_heap_bounds(const Region& region, const Origin& origin, FindingList& findings);

// Warns of asynchronous copies, except those inside Thrust and CUB, which their user cannot change.
class PageableCopies {
 public:
  PageableCopies(Registry& registry, Ledger& ledger) : registry_(registry), ledger_(ledger) {}

  void on_copy(const Origin& origin, const Allocation& device_end, bool is_upload);
  void on_call_begin() {
    if (!held_.empty()) decide_by_this_call();
  }
  void on_exit();

 private:
  bool links_cub();
  void decide_by_this_call();

  Registry& registry_;
  Ledger& ledger_;
  std::optional<bool> links_cub_;
  std::map<uint64_t, Finding> held_;  // by thread, until its next call
  // By call and buffer: a loop must not word its warning again and again.
  std::map<std::pair<const CallStack*, uint64_t>, size_t> warned_;
};

}  // namespace lockstep::sim::host
