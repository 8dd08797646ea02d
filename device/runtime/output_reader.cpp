#include "device/runtime/output_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace lockstep::device {

PinnedOutputReader::PinnedOutputReader(const Stream& stream, size_t block_count, size_t block_bytes,
                                       Allocator& allocator)
    : stream_(stream) {
  for (size_t i = 0; i < block_count; ++i) {
    blocks_.push_back({.bytes = PinnedBuffer<std::byte>(block_bytes, allocator)});
  }
}

PinnedOutputReader::~PinnedOutputReader() { stream_.drain(); }

OutputReader::Ticket PinnedOutputReader::start(const std::vector<DeviceRegion>& regions) {
  const auto block = std::ranges::find(blocks_, State::kFree, &Block::state);
  if (block == blocks_.end()) {
    throw std::logic_error(fmt::format("all {} output blocks are in use", blocks_.size()));
  }
  block->used_bytes = 0;
  for (const DeviceRegion& region : regions) {
    if (region.size_bytes > block->bytes.size() - block->used_bytes) {
      throw std::logic_error("the outputs do not fit in a block");
    }
    stream_.download(block->bytes.data() + block->used_bytes, region.data, region.size_bytes);
    block->used_bytes += region.size_bytes;
  }
  block->filled.record(stream_.get());
  block->state = State::kFilling;
  return static_cast<Ticket>(block - blocks_.begin());
}

std::span<const std::byte> PinnedOutputReader::wait(Ticket ticket) {
  Block& block = blocks_.at(ticket);
  if (block.state == State::kFree) throw std::logic_error("the output was already released");
  if (block.state == State::kFilling) block.filled.synchronize();
  block.state = State::kFull;
  return block.bytes.span().first(block.used_bytes);
}

// A result that is dropped unread still counts as in flight, so it is waited for.
void PinnedOutputReader::release(Ticket ticket) {
  wait(ticket);
  blocks_[ticket].state = State::kFree;
}

}  // namespace lockstep::device
