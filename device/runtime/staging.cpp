#include "device/runtime/staging.h"

#include <algorithm>
#include <stdexcept>

namespace lockstep::device {

StagingRing::StagingRing(const Stream& stream, StreamProgress& progress, size_t block_count,
                         size_t block_bytes, Allocator& allocator)
    : stream_(stream), progress_(progress) {
  for (size_t i = 0; i < block_count; ++i) {
    blocks_.push_back({.bytes = PinnedBuffer<std::byte>(block_bytes, allocator)});
  }
}

StagingRing::~StagingRing() { stream_.drain(); }

void StagingRing::begin() {
  const size_t next = (current_ + 1) % blocks_.size();
  Block& block = blocks_[next];
  if (block.batch > progress_.finished) {
    if (block.recorded) {
      block.emptied.synchronize();
    } else {
      stream_.synchronize();
    }
  }
  block.batch = ++progress_.queued;
  block.recorded = false;
  current_ = next;
  used_bytes_ = 0;
}

void StagingRing::upload_bytes(void* device, std::span<const std::byte> bytes) {
  const std::span<std::byte> room = blocks_[current_].bytes.span().subspan(used_bytes_);
  if (bytes.size() > room.size()) throw std::logic_error("an upload does not fit in its block");
  std::ranges::copy(bytes, room.begin());
  used_bytes_ += bytes.size();
  stream_.upload(device, room.data(), bytes.size());
}

void StagingRing::end() {
  blocks_[current_].emptied.record(stream_.get());
  blocks_[current_].recorded = true;
}

}  // namespace lockstep::device
