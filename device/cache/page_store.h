// The device pool, the pinned host pool, and the two copy streams between them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "device/cache/kv_pool.h"
#include "device/cache/page_mover.h"
#include "device/runtime/stream.h"

namespace lockstep::device {

class PageStore final : public PageMover {
 public:
  // The pool and the stream must outlive the store. The host pool is pinned here and now, since
  // pinning later would stall the device. Without host pages there are no copy streams either.
  PageStore(const DevicePool& pool, int32_t host_pages, const Stream& compute,
            Allocator& allocator = cuda_allocator());
  ~PageStore() override;

  void copy(const PageMove& move) override;
  void offload(std::span<const PageMove> moves) override;
  void restore(std::span<const PageMove> moves) override;
  void follow_offloads() override;
  void follow_restores() override;

  // Blocks the host until every offload and restore is done.
  void synchronize() const;

 private:
  struct HostSide;

  const PoolViews<DeviceView>& device_;
  const Stream& compute_;
  std::unique_ptr<HostSide> host_;
};

}  // namespace lockstep::device
