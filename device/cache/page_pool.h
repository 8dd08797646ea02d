// Counts the owners of the device's pages, and keeps the free ones. Every operation is O(1).
#pragma once

#include <cstdint>
#include <vector>

#include "device/cache/page_order.h"

namespace lockstep::device {

// Numbers the pages in order of first use, so that an untouched page costs no memory.
using Frame = int32_t;
inline constexpr Frame kNoFrame = -1;

class PagePool {
 public:
  PagePool(int32_t pages, PageOrder order);

  [[nodiscard]] int32_t free_count() const;
  [[nodiscard]] int32_t frames_used() const { return static_cast<int32_t>(frames_.size()); }
  [[nodiscard]] PageId page(Frame frame) const { return frames_[frame].page; }
  [[nodiscard]] int32_t owners(Frame frame) const { return frames_[frame].owners; }

  // A free page, with one owner. One that an offload may still be reading comes last.
  Frame take();
  void add_owner(Frame frame) { ++frames_[frame].owners; }
  // Returns whether that was the last. The page is not free until `free` says so.
  bool remove_owner(Frame frame);
  void free(Frame frame);

  // Offloads are numbered from 1. A page is in transit from the time that one reads it until
  // compute is known to follow that offload.
  void mark_offload(Frame frame, uint64_t offload) { frames_[frame].last_offload = offload; }
  void compute_follows(uint64_t offload);
  [[nodiscard]] bool in_transit(Frame frame) const {
    return frames_[frame].last_offload > offloads_followed_;
  }

  // The pages that were used and are now free.
  [[nodiscard]] std::vector<Frame> returned_frames() const;

 private:
  struct FrameState {
    PageId page = kNoPage;
    int32_t owners = 0;
    uint64_t last_offload = 0;
  };

  Frame first_use();

  int32_t usable_pages_;
  PageOrder order_;
  std::vector<FrameState> frames_;
  std::vector<Frame> free_;
  std::vector<Frame> free_in_transit_;
  uint64_t offloads_followed_ = 0;
};

}  // namespace lockstep::device
