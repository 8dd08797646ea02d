#include "harness/simulator/host/memory/pageable.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "harness/simulator/control/exec_hook/host_hooks.h"
#include "harness/simulator/host/calls/thread_state.h"
#include "harness/simulator/host/error.h"

namespace lockstep::sim::host {

void check_heap_bounds(const Region& region, const Origin& origin, FindingList& findings) {
  if (control::lockstep_find_heap_block == nullptr) return;
  control::HeapBlock block;
  control::lockstep_find_heap_block(reinterpret_cast<const void*>(region.address), &block);
  const uint64_t offset = region.address - reinterpret_cast<uint64_t>(block.first);
  if (block.first == nullptr || region.extent_bytes() <= block.size_bytes - offset) return;
  findings.add(
      {.kind = FindingKind::kOutOfBounds,
       .message = fmt::format("{} reaches outside its buffer", origin.subject()),
       .buffer = {fmt::format("bytes {} to {} of a block from malloc or new ({} bytes)", offset,
                              offset + region.extent_bytes() - 1, block.size_bytes)},
       .parties = {origin.party()}});
  throw ApiError{.code = cudaErrorInvalidValue, .accounted_for = true};
}

bool PageableCopies::links_cub() {
  if (!links_cub_) {
    links_cub_ = std::ranges::any_of(registry_.kernel_names(), [](const std::string& name) {
      return name.find("cub::") != std::string::npos;
    });
  }
  return *links_cub_;
}

void PageableCopies::on_copy(const Origin& origin, const Allocation& device_end, bool is_upload) {
  if (origin.call->is_from_cuda_library()) return;
  const std::pair key(origin.call, 2 * device_end.address + (is_upload ? 1 : 0));
  if (const auto known = warned_.find(key); known != warned_.end() && ledger_.repeat(known->second))
    return;
  Finding finding = {
      .kind = FindingKind::kPageableCopy,
      .severity = Severity::kWarning,
      .message = fmt::format(
          "{} copies {} pageable memory, so it may block the host and cannot overlap other work",
          origin.subject(), is_upload ? "from" : "to"),
      .buffer = device_end.resource(),
      .parties = {origin.party()}};
  // Without debug information, inlined code looks like its caller's. Thrust waits for its copies at
  // once, and a copy that is waited for at once loses nothing.
  const auto& frames = origin.call->describe().frames;
  if ((frames.empty() || frames.front().line == 0) && links_cub()) {
    held_[this_thread().id] = std::move(finding);
  } else {
    if (warned_.size() == FindingList::kMaxDistinct) warned_.clear();
    warned_[key] = ledger_.add_revisable(std::move(finding));
  }
}

void PageableCopies::decide_by_this_call() {
  auto held = held_.extract(this_thread().id);
  if (held.empty() || this_call().name.starts_with("cudaStreamSynchronize")) return;
  ledger_.findings().add(std::move(held.mapped()));
}

void PageableCopies::on_exit() {
  for (auto& [thread, finding] : std::exchange(held_, {}))
    ledger_.findings().add(std::move(finding));
}

}  // namespace lockstep::sim::host
