// Brings a step's outputs to the host without blocking it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "device/runtime/memory.h"
#include "device/runtime/stream.h"

namespace lockstep::device {

struct DeviceRegion {
  const void* data = nullptr;
  size_t size_bytes = 0;
};

// A read borrows its device regions, and owns only the host memory that they land in.
class OutputReader {
 public:
  using Ticket = int32_t;

  virtual ~OutputReader() = default;

  // Queues the copies behind the stream's work. If it throws, there is nothing to release.
  virtual Ticket start(const std::vector<DeviceRegion>& regions) = 0;
  // Blocks until they have landed, back to back. The bytes stay valid until the release.
  virtual std::span<const std::byte> wait(Ticket ticket) = 0;
  // If it throws, the ticket is still held.
  virtual void release(Ticket ticket) = 0;
};

// A fixed number of pinned blocks, each with the event that says when it is full.
class PinnedOutputReader final : public OutputReader {
 public:
  PinnedOutputReader(const Stream& stream, size_t block_count, size_t block_bytes,
                     Allocator& allocator);
  ~PinnedOutputReader() override;

  Ticket start(const std::vector<DeviceRegion>& regions) override;
  std::span<const std::byte> wait(Ticket ticket) override;
  void release(Ticket ticket) override;

 private:
  enum class State : uint8_t { kFree, kFilling, kFull };
  struct Block {
    PinnedBuffer<std::byte> bytes;
    Event filled;
    size_t used_bytes = 0;
    State state = State::kFree;
  };

  const Stream& stream_;
  std::vector<Block> blocks_;
};

}  // namespace lockstep::device
