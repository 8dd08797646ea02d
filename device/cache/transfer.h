// Copies between views of one shape. Each is one pitched copy call, unless a pitch is past the
// 2 GiB that CUDA allows: then it is a call for each row. Unequal shapes throw
// std::invalid_argument, and a failed call throws CudaError.
#pragma once

#include "device/cache/views.h"
#include "device/runtime/stream.h"

namespace lockstep::device {

// These only queue the copy. CUDA would stage pageable memory and stall the host, so they refuse
// it with std::invalid_argument.
void upload(const DeviceView& to, const HostView& from, const Stream& stream);
void download(const HostView& to, const DeviceView& from, const Stream& stream);
void copy_on_device(const DeviceView& to, const DeviceView& from, const Stream& stream);

// Off the hot path, for any host memory. These wait for the stream's work, and then for the copy.
void upload_blocking(const DeviceView& to, const HostView& from, const Stream& stream);
void download_blocking(const HostView& to, const DeviceView& from, const Stream& stream);

}  // namespace lockstep::device
