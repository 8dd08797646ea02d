#include "device/runtime/stream.h"

#include "device/runtime/cuda_scope.h"

namespace lockstep::device {
namespace {

using CapturedGraph = std::unique_ptr<CUgraph_st, CudaHandleDeleter>;

void drain_stream(cudaStream_t stream) noexcept {
  finish_quietly([stream] { check(cudaStreamSynchronize(stream), "waiting for a stream"); });
}

// Ends a capture that failed. Its error is dropped: the first one is already on its way up.
void abandon_capture(cudaStream_t stream) noexcept {
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(stream, &graph);
  cudaGetLastError();
  const CapturedGraph discarded(graph);
}

CapturedGraph capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "beginning a capture");
  try {
    enqueue();
  } catch (...) {
    abandon_capture(stream);
    throw;
  }
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph), "ending a capture");
  return CapturedGraph(graph);
}

}  // namespace

void CudaHandleDeleter::operator()(cudaStream_t stream) const noexcept {
  drain_stream(stream);
  finish_quietly([stream] { check(cudaStreamDestroy(stream), "destroying a stream"); });
}

void CudaHandleDeleter::operator()(cudaEvent_t event) const noexcept {
  finish_quietly([event] { check(cudaEventDestroy(event), "destroying an event"); });
}

void CudaHandleDeleter::operator()(cudaGraph_t graph) const noexcept {
  finish_quietly([graph] { check(cudaGraphDestroy(graph), "destroying a captured graph"); });
}

void CudaHandleDeleter::operator()(cudaGraphExec_t graph) const noexcept {
  finish_quietly([graph] { check(cudaGraphExecDestroy(graph), "destroying a graph"); });
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  event_.reset(event);
}

void Event::record(cudaStream_t stream) {
  check(cudaEventRecord(get(), stream), "recording an event");
}

void Event::synchronize() const { check(cudaEventSynchronize(get()), "waiting for an event"); }

Stream::Stream() : device_(current_device()) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_.reset(stream);
}

void Stream::wait(const Event& event) const {
  check(cudaStreamWaitEvent(get(), event.get()), "making a stream wait for an event");
}

void Stream::synchronize() const { check(cudaStreamSynchronize(get()), "waiting for a stream"); }

void Stream::drain() const noexcept { drain_stream(get()); }

bool Stream::capturing() const {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(get(), &status), "asking whether a stream is capturing");
  return status != cudaStreamCaptureStatusNone;
}

void Stream::upload(void* device, const void* pinned, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check(cudaMemcpyAsync(device, pinned, size_bytes, cudaMemcpyHostToDevice, get()),
        "queueing an upload");
}

void Stream::download(void* pinned, const void* device, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check(cudaMemcpyAsync(pinned, device, size_bytes, cudaMemcpyDeviceToHost, get()),
        "queueing a download");
}

void Stream::copy(void* device_to, const void* device_from, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check(cudaMemcpyAsync(device_to, device_from, size_bytes, cudaMemcpyDeviceToDevice, get()),
        "queueing a device copy");
}

void Stream::fill(void* device, int byte, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check(cudaMemsetAsync(device, byte, size_bytes, get()), "queueing a fill");
}

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue,
             void (*adjust)(cudaGraph_t, cudaGraphExec_t)) {
  const CapturedGraph captured = capture(stream.get(), enqueue);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, captured.get(), 0), "instantiating a graph");
  graph_.reset(graph);
  if (adjust != nullptr) adjust(captured.get(), graph);
}

void Graph::launch(const Stream& stream) const {
  check(cudaGraphLaunch(graph_.get(), stream.get()), "launching a graph");
}

}  // namespace lockstep::device
