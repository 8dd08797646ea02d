// Copies and memsets. Each blocking one has a twin, ending in _ptds, for code that is built with a
// default stream per thread.
#include "harness/simulator/runtime/api/call.h"
#include "harness/simulator/runtime/transfers.h"

using namespace lockstep::sim;
using namespace lockstep::sim::runtime;

namespace {

constexpr Queueing kBlocking = {};

Queueing blocking_per_thread() { return {.stream = cudaStreamPerThread}; }

Queueing async_on(cudaStream_t stream) { return {.stream = stream, .async = true}; }

struct Rows {
  const void* pointer;
  size_t pitch_bytes;
};

cudaError_t copy_rows(const char* name, Rows to, Rows from, size_t width_bytes, size_t height,
                      cudaMemcpyKind kind, Queueing how) {
  return call(name, CallClass::kOther, [&](Context& context) {
    require(width_bytes <= to.pitch_bytes && width_bytes <= from.pitch_bytes,
            cudaErrorInvalidPitchValue);
    copy(context, pitched(to.pointer, to.pitch_bytes, width_bytes, height),
         pitched(from.pointer, from.pitch_bytes, width_bytes, height), kind, how);
  });
}

cudaError_t copy_bytes(const char* name, void* to, const void* from, size_t size_bytes,
                       cudaMemcpyKind kind, Queueing how) {
  return copy_rows(name, {to, size_bytes}, {from, size_bytes}, size_bytes, 1, kind, how);
}

cudaError_t fill_rows(const char* name, Rows rows, size_t width_bytes, size_t height, int value,
                      Queueing how) {
  return call(name, CallClass::kOther, [&](Context& context) {
    require(height <= 1 || width_bytes <= rows.pitch_bytes);
    fill(context, pitched(rows.pointer, rows.pitch_bytes, width_bytes, height), value, how);
  });
}

struct SymbolBytes {
  const void* symbol;
  size_t offset_bytes;
  size_t size_bytes;

  [[nodiscard]] Region region(Context& context) const {
    require(offset_bytes <= UINT32_MAX);
    const Allocation& variable = context.registry.variable(symbol, context.target());
    return {variable.address + offset_bytes, size_bytes, 1, size_bytes};
  }
};

cudaError_t copy_to_symbol(const char* name, SymbolBytes to, const void* from, cudaMemcpyKind kind,
                           Queueing how) {
  return call(name, CallClass::kOther, [&](Context& context) {
    require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost,
            cudaErrorInvalidMemcpyDirection);
    copy(context, to.region(context), Region::linear(from, to.size_bytes), kind, how);
  });
}

cudaError_t copy_from_symbol(const char* name, void* to, SymbolBytes from, cudaMemcpyKind kind,
                             Queueing how) {
  return call(name, CallClass::kOther, [&](Context& context) {
    require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice,
            cudaErrorInvalidMemcpyDirection);
    copy(context, Region::linear(to, from.size_bytes), from.region(context), kind, how);
  });
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return copy_bytes(__func__, dst, src, count, kind, kBlocking);
}

cudaError_t cudaMemcpy_ptds(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return copy_bytes("cudaMemcpy", dst, src, count, kind, blocking_per_thread());
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return copy_bytes(__func__, dst, src, count, kind, async_on(stream));
}

cudaError_t cudaMemcpy2D(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  return copy_rows(__func__, {dst, dpitch}, {src, spitch}, width, height, kind, kBlocking);
}

cudaError_t cudaMemcpy2D_ptds(void* dst, size_t dpitch, const void* src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind) {
  return copy_rows("cudaMemcpy2D", {dst, dpitch}, {src, spitch}, width, height, kind,
                   blocking_per_thread());
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return copy_rows(__func__, {dst, dpitch}, {src, spitch}, width, height, kind, async_on(stream));
}

cudaError_t cudaMemcpyPeer(void* dst, int dstDevice, const void* src, int srcDevice, size_t count) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    context.check_device(dstDevice);
    context.check_device(srcDevice);
    // It comes after all earlier work on these devices, and before all later work.
    const std::array devices = {this_thread().device, dstDevice, srcDevice};
    VectorClock& position = context.streams.at(nullptr).position.clock;
    for (const int device : devices) position.join(context.streams.queued_on(device));
    copy(context, Region::linear(dst, count), Region::linear(src, count), cudaMemcpyDeviceToDevice,
         kBlocking);
    for (const int device : devices) context.streams.hold_until(device, position);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice,
                                size_t count, cudaStream_t stream) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    context.check_device(dstDevice);
    context.check_device(srcDevice);
    context.streams.at(stream).refuse_if_captured();
    copy(context, Region::linear(dst, count), Region::linear(src, count), cudaMemcpyDeviceToDevice,
         async_on(stream));
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* src, size_t count, size_t offset,
                               cudaMemcpyKind kind) {
  return copy_to_symbol(__func__, {symbol, offset, count}, src, kind, kBlocking);
}

cudaError_t cudaMemcpyToSymbol_ptds(const void* symbol, const void* src, size_t count,
                                    size_t offset, cudaMemcpyKind kind) {
  return copy_to_symbol("cudaMemcpyToSymbol", {symbol, offset, count}, src, kind,
                        blocking_per_thread());
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* src, size_t count,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_to_symbol(__func__, {symbol, offset, count}, src, kind, async_on(stream));
}

cudaError_t cudaMemcpyFromSymbol(void* dst, const void* symbol, size_t count, size_t offset,
                                 cudaMemcpyKind kind) {
  return copy_from_symbol(__func__, dst, {symbol, offset, count}, kind, kBlocking);
}

cudaError_t cudaMemcpyFromSymbol_ptds(void* dst, const void* symbol, size_t count, size_t offset,
                                      cudaMemcpyKind kind) {
  return copy_from_symbol("cudaMemcpyFromSymbol", dst, {symbol, offset, count}, kind,
                          blocking_per_thread());
}

cudaError_t cudaMemcpyFromSymbolAsync(void* dst, const void* symbol, size_t count, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_from_symbol(__func__, dst, {symbol, offset, count}, kind, async_on(stream));
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return fill_rows(__func__, {devPtr, count}, count, 1, value, kBlocking);
}

cudaError_t cudaMemset_ptds(void* devPtr, int value, size_t count) {
  return fill_rows("cudaMemset", {devPtr, count}, count, 1, value, blocking_per_thread());
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return fill_rows(__func__, {devPtr, count}, count, 1, value, async_on(stream));
}

cudaError_t cudaMemset2D(void* devPtr, size_t pitch, int value, size_t width, size_t height) {
  return fill_rows(__func__, {devPtr, pitch}, width, height, value, kBlocking);
}

cudaError_t cudaMemset2D_ptds(void* devPtr, size_t pitch, int value, size_t width, size_t height) {
  return fill_rows("cudaMemset2D", {devPtr, pitch}, width, height, value, blocking_per_thread());
}

cudaError_t cudaMemset2DAsync(void* devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return fill_rows(__func__, {devPtr, pitch}, width, height, value, async_on(stream));
}

}  // extern "C"
