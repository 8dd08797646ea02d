#include "device/cache/page_pool.h"

#include <fmt/core.h>

#include <cassert>
#include <stdexcept>
#include <utility>

namespace lockstep::device {

PagePool::PagePool(int32_t pages, PageOrder order)
    : usable_pages_(pages - 1), order_(order ? std::move(order) : ascending_page_order()) {}

int32_t PagePool::free_count() const {
  return usable_pages_ - frames_used() + static_cast<int32_t>(free_.size()) +
         static_cast<int32_t>(free_in_transit_.size());
}

Frame PagePool::take() {
  assert(free_count() > 0);
  if (free_.empty() && frames_used() < usable_pages_) return first_use();
  std::vector<Frame>& list = free_.empty() ? free_in_transit_ : free_;
  const Frame frame = list.back();
  list.pop_back();
  add_owner(frame);
  return frame;
}

Frame PagePool::first_use() {
  const PageId page = order_(frames_used());
  if (page < 1 || page > usable_pages_) {
    throw std::out_of_range(
        fmt::format("the page order gave page {}, outside 1 to {}", page, usable_pages_));
  }
  frames_.push_back({.page = page, .owners = 1});
  return frames_used() - 1;
}

bool PagePool::remove_owner(Frame frame) {
  assert(owners(frame) > 0);
  return --frames_[frame].owners == 0;
}

void PagePool::free(Frame frame) {
  assert(owners(frame) == 0);
  (in_transit(frame) ? free_in_transit_ : free_).push_back(frame);
}

void PagePool::compute_follows(uint64_t offload) {
  if (offload <= offloads_followed_) return;
  offloads_followed_ = offload;
  for (const Frame frame : std::exchange(free_in_transit_, {})) free(frame);
}

std::vector<Frame> PagePool::returned_frames() const {
  std::vector<Frame> frames = free_;
  frames.insert(frames.end(), free_in_transit_.begin(), free_in_transit_.end());
  return frames;
}

}  // namespace lockstep::device
