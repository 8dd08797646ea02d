#include "device/cache/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace lockstep::device {
namespace {

Pitched slice_columns(const Pitched& view, size_t first_byte, size_t byte_count) {
  if (first_byte > view.row_bytes || byte_count > view.row_bytes - first_byte) {
    throw std::out_of_range(fmt::format("{} bytes at offset {} do not fit in a row of {}",
                                        byte_count, first_byte, view.row_bytes));
  }
  return {view.data + first_byte, view.rows, byte_count, view.pitch_bytes};
}

bool fits(const Extent& extent, size_t size_bytes) {
  if (extent.offset_bytes > size_bytes) return false;
  if (extent.rows == 0 || extent.row_bytes == 0) return true;
  const size_t room = size_bytes - extent.offset_bytes;
  if (extent.row_bytes > room) return false;
  return extent.rows == 1 || (extent.pitch_bytes >= extent.row_bytes &&
                              extent.rows - 1 <= (room - extent.row_bytes) / extent.pitch_bytes);
}

Pitched slice_buffer(std::byte* data, size_t size_bytes, const Extent& extent) {
  if (!fits(extent, size_bytes)) {
    throw std::out_of_range(fmt::format(
        "{} rows of {} bytes, {} apart from offset {}, overlap or leave a buffer of {} bytes",
        extent.rows, extent.row_bytes, extent.pitch_bytes, extent.offset_bytes, size_bytes));
  }
  return {data + extent.offset_bytes, extent.rows, extent.row_bytes,
          std::max(extent.pitch_bytes, extent.row_bytes)};
}

}  // namespace

DeviceView DeviceView::columns(size_t first_byte, size_t byte_count) const {
  return {slice_columns(*this, first_byte, byte_count)};
}

HostView HostView::columns(size_t first_byte, size_t byte_count) const {
  return {slice_columns(*this, first_byte, byte_count), pinned};
}

std::span<std::byte> HostView::row(size_t index) const {
  if (index >= rows) throw std::out_of_range(fmt::format("no row {} among {}", index, rows));
  return {data + index * pitch_bytes, row_bytes};
}

DeviceView view_of(const DeviceBuffer<std::byte>& buffer, const Extent& extent) {
  return {slice_buffer(buffer.data(), buffer.size_bytes(), extent)};
}

HostBuffer::HostBuffer(size_t size_bytes, HostMemory memory, Allocator& allocator)
    : pinned_(memory == HostMemory::kPinned ? size_bytes : 0, allocator),
      pageable_(memory == HostMemory::kPageable ? size_bytes : 0) {}

std::span<std::byte> HostBuffer::bytes() {
  return pinned_.empty() ? std::span(pageable_) : pinned_.span();
}

HostView HostBuffer::view(const Extent& extent) {
  return {slice_buffer(bytes().data(), bytes().size(), extent), !pinned_.empty()};
}

PackedCopy packed_copy(const HostView& source, HostMemory memory) {
  PackedCopy copy{.buffer = HostBuffer(source.size_bytes(), memory)};
  copy.view = copy.buffer.view(
      {.rows = source.rows, .row_bytes = source.row_bytes, .pitch_bytes = source.row_bytes});
  for (size_t row = 0; row < source.rows; ++row) {
    std::ranges::copy(source.row(row), copy.view.row(row).begin());
  }
  return copy;
}

}  // namespace lockstep::device
