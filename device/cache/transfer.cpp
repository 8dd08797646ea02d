#include "device/cache/transfer.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "device/kernels/cuda_error.h"

namespace lockstep::device {
namespace {

// cudaDeviceProp::memPitch on every supported device.
constexpr size_t kMaxPitchBytes = std::numeric_limits<int32_t>::max();

void require_same_shape(const Pitched& to, const Pitched& from) {
  if (to.rows == from.rows && to.row_bytes == from.row_bytes) return;
  throw std::invalid_argument(fmt::format("cannot copy {} rows of {} bytes into {} rows of {}",
                                          from.rows, from.row_bytes, to.rows, to.row_bytes));
}

void require_pinned(const HostView& view) {
  if (view.pinned || view.size_bytes() == 0) return;
  throw std::invalid_argument("a queued copy needs pinned host memory, and this view is pageable");
}

bool pitches_allowed(const Pitched& to, const Pitched& from) {
  return std::max(to.pitch_bytes, from.pitch_bytes) <= kMaxPitchBytes;
}

void queue_copy(const Pitched& to, const Pitched& from, cudaMemcpyKind kind, const Stream& stream) {
  require_same_shape(to, from);
  if (to.size_bytes() == 0) return;
  if (pitches_allowed(to, from)) {
    check(cudaMemcpy2DAsync(to.data, to.pitch_bytes, from.data, from.pitch_bytes, to.row_bytes,
                            to.rows, kind, stream.get()),
          "queueing a pitched copy");
    return;
  }
  for (size_t row = 0; row < to.rows; ++row) {
    check(cudaMemcpyAsync(to.data + row * to.pitch_bytes, from.data + row * from.pitch_bytes,
                          to.row_bytes, kind, stream.get()),
          "queueing a copy of one row");
  }
}

void copy_now(const Pitched& to, const Pitched& from, cudaMemcpyKind kind, const Stream& stream) {
  require_same_shape(to, from);
  stream.synchronize();
  if (to.size_bytes() == 0) return;
  if (pitches_allowed(to, from)) {
    check(cudaMemcpy2D(to.data, to.pitch_bytes, from.data, from.pitch_bytes, to.row_bytes, to.rows,
                       kind),
          "making a pitched copy");
    return;
  }
  for (size_t row = 0; row < to.rows; ++row) {
    check(cudaMemcpy(to.data + row * to.pitch_bytes, from.data + row * from.pitch_bytes,
                     to.row_bytes, kind),
          "copying one row");
  }
}

}  // namespace

void upload(const DeviceView& to, const HostView& from, const Stream& stream) {
  require_pinned(from);
  queue_copy(to, from, cudaMemcpyHostToDevice, stream);
}

void download(const HostView& to, const DeviceView& from, const Stream& stream) {
  require_pinned(to);
  queue_copy(to, from, cudaMemcpyDeviceToHost, stream);
}

void copy_on_device(const DeviceView& to, const DeviceView& from, const Stream& stream) {
  queue_copy(to, from, cudaMemcpyDeviceToDevice, stream);
}

void upload_blocking(const DeviceView& to, const HostView& from, const Stream& stream) {
  copy_now(to, from, cudaMemcpyHostToDevice, stream);
  // An upload from pageable memory returns once it is staged, and may not have landed.
  check(cudaStreamSynchronize(cudaStreamLegacy), "waiting for an upload");
}

void download_blocking(const HostView& to, const DeviceView& from, const Stream& stream) {
  copy_now(to, from, cudaMemcpyDeviceToHost, stream);
}

}  // namespace lockstep::device
