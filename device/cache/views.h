// Pitched slices of host and device memory. A view owns nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "device/runtime/memory.h"

namespace lockstep::device {

// `rows` runs of `row_bytes`, whose starts lie `pitch_bytes` apart.
struct Pitched {
  std::byte* data = nullptr;
  size_t rows = 0;
  size_t row_bytes = 0;
  size_t pitch_bytes = 0;

  [[nodiscard]] bool contiguous() const { return rows <= 1 || pitch_bytes == row_bytes; }
  [[nodiscard]] size_t size_bytes() const { return rows * row_bytes; }
};

// Where a slice lies within a buffer.
struct Extent {
  size_t offset_bytes = 0;
  size_t rows = 1;
  size_t row_bytes = 0;
  size_t pitch_bytes = 0;
};

struct DeviceView : Pitched {
  // The same bytes of every row. Throws std::out_of_range if they are not all in the view.
  [[nodiscard]] DeviceView columns(size_t first_byte, size_t byte_count) const;
};

struct HostView : Pitched {
  bool pinned = false;

  // As for a device view. A slice of pinned memory stays pinned.
  [[nodiscard]] HostView columns(size_t first_byte, size_t byte_count) const;
  [[nodiscard]] std::span<std::byte> row(size_t index) const;
};

// Throws std::out_of_range if the rows overlap or leave the buffer.
DeviceView view_of(const DeviceBuffer<std::byte>& buffer, const Extent& extent);

enum class HostMemory : uint8_t { kPageable, kPinned };

class HostBuffer {
 public:
  HostBuffer() = default;
  HostBuffer(size_t size_bytes, HostMemory memory, Allocator& allocator = cuda_allocator());

  [[nodiscard]] std::span<std::byte> bytes();
  // Throws std::out_of_range if the rows overlap or leave the buffer.
  [[nodiscard]] HostView view(const Extent& extent);

 private:
  PinnedBuffer<std::byte> pinned_;
  std::vector<std::byte> pageable_;
};

// A view's rows without the gaps between them.
struct PackedCopy {
  HostBuffer buffer;
  HostView view;
};

// The copy is pageable, whatever the source is, unless pinned memory is asked for.
PackedCopy packed_copy(const HostView& source, HostMemory memory = HostMemory::kPageable);

}  // namespace lockstep::device
