// Allocating, pinning and freeing, and questions about pointers.
#include <fmt/core.h>

#include "harness/simulator/runtime/api/call.h"

using namespace lockstep::sim;
using namespace lockstep::sim::runtime;

namespace {

constexpr size_t kPitchAlignment = 512;

void* pointer_to(const Allocation& buffer) { return reinterpret_cast<void*>(buffer.address); }

void allocate(Context& context, void** pointer, MemoryKind kind, size_t size_bytes) {
  require(pointer != nullptr);
  context.streams.refuse_if_capturing();
  *pointer = size_bytes == 0 ? nullptr
                             : pointer_to(context.allocate(kind, size_bytes, this_thread().device));
}

// As on hardware, a free waits for the work that could be using the memory.
void wait_and_free(Context& context, Allocation& buffer) {
  context.streams.refuse_if_capturing();
  if (is_host_visible(buffer.kind)) {
    context.wait(context.scheduler.queued());
  } else if (!context.is_stream_ordered(buffer)) {
    VectorClock work = context.streams.queued_on(buffer.device);
    work.join(context.streams.queued_on(this_thread().device));
    context.wait(work);
  }
  context.free_now(buffer);
}

Stream& uncaptured(Context& context, cudaStream_t handle) {
  Stream& stream = context.streams.at(handle);
  if (stream.position.capture) {
    throw Unsupported{fmt::format("the simulator does not support {} in a graph", context.call)};
  }
  return stream;
}

Allocation* live_buffer_at(Context& context, const void* pointer) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  Allocation* buffer = context.memory.find(address);
  return buffer != nullptr && buffer->contains(address, 1) ? buffer : nullptr;
}

void check_managed(Context& context, const void* pointer, size_t size_bytes) {
  const Allocation* buffer = live_buffer_at(context, pointer);
  require(buffer != nullptr && buffer->kind == MemoryKind::kManaged &&
          buffer->contains(reinterpret_cast<uint64_t>(pointer), size_bytes));
}

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return call(__func__, CallClass::kAllocation,
              [&](Context& context) { allocate(context, devPtr, MemoryKind::kDevice, size); });
}

cudaError_t cudaMallocPitch(void** devPtr, size_t* pitch, size_t width, size_t height) {
  return call(__func__, CallClass::kAllocation, [&](Context& context) {
    require(width <= context.model.properties().memPitch && height <= UINT32_MAX,
            cudaErrorMemoryAllocation);
    output(pitch) = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
    allocate(context, devPtr, MemoryKind::kDevice, *pitch * height);
  });
}

cudaError_t cudaMallocManaged(void** devPtr, size_t size, unsigned int flags) {
  return call(__func__, CallClass::kAllocation, [&](Context& context) {
    require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost);
    allocate(context, devPtr, MemoryKind::kManaged, size);
  });
}

cudaError_t cudaFree(void* devPtr) {
  return call(__func__, CallClass::kFree, [&](Context& context) {
    if (devPtr == nullptr) return;
    Allocation& buffer = context.buffer_to_free(devPtr);
    require(!is_pinned(&buffer), "the buffer is pinned host memory");
    wait_and_free(context, buffer);
  });
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  return call(__func__, CallClass::kAllocation, [&](Context& context) {
    Stream& stream = uncaptured(context, hStream);
    output(devPtr) = nullptr;
    if (size == 0) return;
    context.streams.begin_work(stream);
    const Allocation& buffer = context.allocate(MemoryKind::kDevice, size, stream.device);
    context.mark_stream_ordered(buffer);
    context.submit(stream, AllocateWork{buffer.address});
    *devPtr = pointer_to(buffer);
  });
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  return call(__func__, CallClass::kFree, [&](Context& context) {
    if (devPtr == nullptr) return;
    Allocation& buffer = context.buffer_to_free(devPtr);
    require(buffer.kind == MemoryKind::kDevice);
    context.free_in_order(buffer, uncaptured(context, hStream));
  });
}

// A pool keeps no freed memory here, so there is nothing to tune or trim.
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* memPool, int device) {
  return query(__func__, [&](Context& context) {
    context.check_device(device);
    output(memPool) = reinterpret_cast<cudaMemPool_t>(intptr_t{device} + 1);
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr /*attr*/, void* value) {
  return query(__func__, [&](Context&) { require(memPool != nullptr && value != nullptr); });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t /*minBytesToKeep*/) {
  return query(__func__, [&](Context&) { require(memPool != nullptr); });
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return call(__func__, CallClass::kPinning,
              [&](Context& context) { allocate(context, ptr, MemoryKind::kPinned, size); });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned int flags) {
  return call(__func__, CallClass::kPinning, [&](Context& context) {
    require(flags <= (cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined));
    allocate(context, pHost, MemoryKind::kPinned, size);
  });
}

cudaError_t cudaFreeHost(void* ptr) {
  return call(__func__, CallClass::kFree, [&](Context& context) {
    if (ptr == nullptr) return;
    Allocation& buffer = context.buffer_to_free(ptr);
    require(buffer.kind == MemoryKind::kPinned,
            "the buffer is not from cudaMallocHost or cudaHostAlloc");
    wait_and_free(context, buffer);
  });
}

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned int flags) {
  return call(__func__, CallClass::kPinning, [&](Context& context) {
    constexpr unsigned kKnown = cudaHostRegisterPortable | cudaHostRegisterMapped |
                                cudaHostRegisterIoMemory | cudaHostRegisterReadOnly;
    require(ptr != nullptr && size != 0 && flags <= kKnown &&
            !DeviceMemory::is_device_address(reinterpret_cast<uint64_t>(ptr)));
    context.streams.refuse_if_capturing();
    context.register_host({static_cast<std::byte*>(ptr), size});
  });
}

cudaError_t cudaHostUnregister(void* ptr) {
  return call(__func__, CallClass::kFree, [&](Context& context) {
    const Allocation* buffer = live_buffer_at(context, ptr);
    require(buffer != nullptr && buffer->kind == MemoryKind::kRegistered,
            cudaErrorHostMemoryNotRegistered);
    wait_and_free(context, context.buffer_to_free(ptr));
  });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned int flags) {
  return query(__func__, [&](Context& context) {
    require(flags == 0 && is_pinned(live_buffer_at(context, pHost)));
    output(pDevice) = pHost;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return query(__func__, [&](Context& context) {
    const size_t total_bytes = context.model.properties().totalGlobalMem;
    if (total != nullptr) *total = total_bytes;
    if (free != nullptr) *free = total_bytes - context.used_bytes(this_thread().device);
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return query(__func__, [&](Context& context) {
    const Allocation* buffer = live_buffer_at(context, ptr);
    void* const pointer = const_cast<void*>(ptr);
    output(attributes) = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    if (buffer == nullptr || is_host_visible(buffer->kind)) attributes->hostPointer = pointer;
    if (buffer == nullptr) return;
    attributes->device = buffer->device;
    attributes->devicePointer = pointer;
    attributes->type = is_pinned(buffer)                      ? cudaMemoryTypeHost
                       : buffer->kind == MemoryKind::kManaged ? cudaMemoryTypeManaged
                                                              : cudaMemoryTypeDevice;
  });
}

// Managed memory has one home here, so where it should live changes nothing.
cudaError_t cudaMemPrefetchAsync(const void* devPtr, size_t count, cudaMemLocation /*location*/,
                                 unsigned int /*flags*/, cudaStream_t stream) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    check_managed(context, devPtr, count);
    context.streams.at(stream);
  });
}

cudaError_t cudaMemAdvise(const void* devPtr, size_t count, cudaMemoryAdvise /*advice*/,
                          cudaMemLocation /*location*/) {
  return query(__func__, [&](Context& context) { check_managed(context, devPtr, count); });
}

cudaError_t cudaGetSymbolAddress(void** devPtr, const void* symbol) {
  return query(__func__, [&](Context& context) {
    output(devPtr) = pointer_to(context.registry.variable(symbol, context.target()));
  });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return query(__func__, [&](Context& context) {
    output(size) = context.registry.variable(symbol, context.target()).size_bytes;
  });
}
