// Devices, versions and errors.
#include <cuda_profiler_api.h>

#include <algorithm>
#include <utility>

#include "harness/simulator/runtime/api/call.h"
#include "harness/simulator/runtime/api/generated.h"

using namespace lockstep::sim::runtime;

namespace {

ErrorText text_of(cudaError_t error) {
  const auto texts = error_texts();
  const auto found = std::ranges::find(texts, static_cast<int>(error), &ErrorText::code);
  constexpr const char* kUnknown = "unrecognized error code";
  return found == texts.end() ? ErrorText{error, kUnknown, kUnknown} : *found;
}

cudaError_t pending_error(const Context& context, cudaError_t last_error) {
  return context.sticky_error == cudaSuccess ? last_error : context.sticky_error;
}

}  // namespace

cudaError_t cudaGetLastError() {
  return query(__func__, [](Context& context) {
    return pending_error(context, std::exchange(this_thread().last_error, cudaSuccess));
  });
}

cudaError_t cudaPeekAtLastError() {
  return query(__func__,
               [](Context& context) { return pending_error(context, this_thread().last_error); });
}

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  return query(__func__, [&](Context&) { output(runtimeVersion) = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return query(__func__, [&](Context&) { output(driverVersion) = CUDART_VERSION; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return query(__func__, [&](Context& context) { output(count) = context.settings.device_count; });
}

cudaError_t cudaGetDevice(int* device) {
  return query(__func__, [&](Context&) { output(device) = this_thread().device; });
}

cudaError_t cudaSetDevice(int device) {
  return query(__func__, [&](Context& context) {
    context.check_device(device);
    this_thread().device = device;
  });
}

cudaError_t cudaInitDevice(int device, unsigned int /*deviceFlags*/, unsigned int /*flags*/) {
  return query(__func__, [&](Context& context) { context.check_device(device); });
}

// The flags say how the host waits and whether memory can be mapped, which it always can.
cudaError_t cudaSetDeviceFlags(unsigned int flags) {
  return query(__func__, [&](Context&) { require((flags & ~cudaDeviceMask) == 0); });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache /*cacheConfig*/) {
  return query(__func__, [](Context&) {});
}

// The simulator has no fixed stack, heap or printf buffer for a limit to size.
cudaError_t cudaDeviceSetLimit(cudaLimit /*limit*/, size_t /*value*/) {
  return query(__func__, [](Context&) {});
}

cudaError_t cudaProfilerStart() {
  return query(__func__, [](Context&) {});
}

cudaError_t cudaProfilerStop() {
  return query(__func__, [](Context&) {});
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return query(__func__, [&](Context& context) {
    context.check_device(device);
    output(prop) = context.model.properties();
    prop->pciBusID = device;
    prop->uuid.bytes[0] = static_cast<char>(device + 1);
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return query(__func__, [&](Context& context) {
    context.check_device(device);
    output(value) = attr == cudaDevAttrPciBusId ? device : context.model.attribute(attr);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call(__func__, CallClass::kOther, [](Context& context) {
    context.wait(context.streams.work_of_device(this_thread().device));
  });
}

cudaError_t cudaDeviceReset() {
  return query(__func__, [](Context& context) {
    context.reset_device(this_thread().device);
    this_thread().last_error = cudaSuccess;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  return query(__func__, [&](Context& context) {
    context.check_device(device);
    context.check_device(peerDevice);
    output(canAccessPeer) = device == peerDevice ? 0 : 1;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned int flags) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    context.check_device(peerDevice);
    require(peerDevice != this_thread().device, cudaErrorInvalidDevice);
    require(flags == 0);
    require(context.worker.peer_access.emplace(this_thread().device, peerDevice).second,
            cudaErrorPeerAccessAlreadyEnabled);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peerDevice) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    context.check_device(peerDevice);
    context.scheduler.run_until(context.streams.queued_on(this_thread().device));
    require(context.worker.peer_access.erase({this_thread().device, peerDevice}) == 1,
            cudaErrorPeerAccessNotEnabled);
  });
}
