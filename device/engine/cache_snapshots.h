// Copies a request's cached keys and values to the host for an observer, in stream order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "device/cache/kv_pool.h"
#include "device/engine/observer.h"
#include "device/engine/request.h"
#include "device/runtime/stream.h"

namespace lockstep::device {

struct CacheSnapshot {
  HostBuffer buffer;
  Event copied;
  std::vector<CachedRun> runs;  // Into the buffer.
};

// Freeing pinned memory would stall the device, so buffers are kept and used again.
class CacheSnapshots {
 public:
  CacheSnapshots(const PoolViews<DeviceView>& pool, const Geometry& geometry, const Stream& stream)
      : pool_(pool), geometry_(geometry), stream_(stream) {}

  // Queues the copies. The request's written pages must be readable.
  std::unique_ptr<CacheSnapshot> take(const Request& request);
  void recycle(std::unique_ptr<CacheSnapshot> snapshot);

 private:
  [[nodiscard]] std::vector<CachedRun> held_runs(const Request& request) const;
  void download_run(const CachedRun& run, const Sequence& sequence,
                    const KvViews<HostView>& to) const;

  const PoolViews<DeviceView>& pool_;
  Geometry geometry_;
  const Stream& stream_;
  std::multimap<size_t, std::unique_ptr<CacheSnapshot>> spares_;  // By size.
};

}  // namespace lockstep::device
