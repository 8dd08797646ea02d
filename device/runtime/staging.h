// Pinned memory that uploads pass through.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "device/runtime/memory.h"
#include "device/runtime/stream.h"

namespace lockstep::device {

// Numbers the batches of work on one stream, and knows how far the host has seen them finish.
struct StreamProgress {
  uint64_t queued = 0;
  uint64_t finished = 0;
};

// A ring of blocks, one for each batch of uploads. A copy reads its source when it runs, not when
// it is queued, so a block is refilled only once its last batch is known to have finished.
class StagingRing {
 public:
  StagingRing(const Stream& stream, StreamProgress& progress, size_t block_count,
              size_t block_bytes, Allocator& allocator);
  ~StagingRing();
  StagingRing(const StagingRing&) = delete;
  StagingRing& operator=(const StagingRing&) = delete;

  // Starts a batch in the next block. It waits only if no read has shown that block to be free.
  void begin();
  template <typename T>
  void upload(T* device, const std::vector<T>& values) {
    upload_bytes(device, std::as_bytes(std::span(values)));
  }
  void upload_bytes(void* device, std::span<const std::byte> bytes);
  void end();

 private:
  struct Block {
    PinnedBuffer<std::byte> bytes;
    Event emptied;
    uint64_t batch = 0;
    bool recorded = false;  // False if its batch failed before the end.
  };

  const Stream& stream_;
  StreamProgress& progress_;
  std::vector<Block> blocks_;
  size_t current_ = 0;
  size_t used_bytes_ = 0;
};

}  // namespace lockstep::device
