#include "device/runtime/stream.h"

#include "device/runtime/cuda_error.h"

namespace lockstep::device {
namespace {

using CapturedGraph = std::unique_ptr<CUgraph_st, CudaHandleDeleter>;

void drain_stream(cudaStream_t stream) noexcept {
  finish_quietly([stream] { check_cuda(cudaStreamSynchronize(stream), "wait for a stream"); });
}

// Ends a capture that failed. Its error is dropped: the first one is already on its way up.
void abandon_capture(cudaStream_t stream) noexcept {
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(stream, &graph);
  cudaGetLastError();
  const CapturedGraph discarded(graph);
}

CapturedGraph capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a capture");
  try {
    enqueue();
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamEndCapture(stream, &graph), "end a capture");
    return CapturedGraph(graph);
  } catch (...) {
    abandon_capture(stream);
    throw;
  }
}

}  // namespace

void CudaHandleDeleter::operator()(cudaStream_t stream) const noexcept {
  drain_stream(stream);
  finish_quietly([stream] { check_cuda(cudaStreamDestroy(stream), "destroy a stream"); });
}

void CudaHandleDeleter::operator()(cudaEvent_t event) const noexcept {
  finish_quietly([event] { check_cuda(cudaEventDestroy(event), "destroy an event"); });
}

void CudaHandleDeleter::operator()(cudaGraph_t graph) const noexcept {
  finish_quietly([graph] { check_cuda(cudaGraphDestroy(graph), "destroy a captured graph"); });
}

void CudaHandleDeleter::operator()(cudaGraphExec_t graph) const noexcept {
  finish_quietly([graph] { check_cuda(cudaGraphExecDestroy(graph), "destroy a graph"); });
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  event_.reset(event);
}

void Event::record(cudaStream_t stream) {
  check_cuda(cudaEventRecord(get(), stream), "record an event");
}

void Event::synchronize() const { check_cuda(cudaEventSynchronize(get()), "wait for an event"); }

Stream::Stream() : device_(current_device()) {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  stream_.reset(stream);
}

void Stream::wait(const Event& event) const {
  check_cuda(cudaStreamWaitEvent(get(), event.get()), "make a stream wait for an event");
}

void Stream::synchronize() const { check_cuda(cudaStreamSynchronize(get()), "wait for a stream"); }

void Stream::drain() const noexcept { drain_stream(get()); }

void Stream::upload(void* device, const void* pinned, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check_cuda(cudaMemcpyAsync(device, pinned, size_bytes, cudaMemcpyHostToDevice, get()),
             "queue an upload");
}

void Stream::download(void* pinned, const void* device, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check_cuda(cudaMemcpyAsync(pinned, device, size_bytes, cudaMemcpyDeviceToHost, get()),
             "queue a download");
}

void Stream::copy(void* device_to, const void* device_from, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check_cuda(cudaMemcpyAsync(device_to, device_from, size_bytes, cudaMemcpyDeviceToDevice, get()),
             "queue a device copy");
}

void Stream::fill(void* device, int byte, size_t size_bytes) const {
  if (size_bytes == 0) return;
  check_cuda(cudaMemsetAsync(device, byte, size_bytes, get()), "queue a fill");
}

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue) {
  const CapturedGraph captured = capture(stream.get(), enqueue);
  cudaGraphExec_t graph = nullptr;
  check_cuda(cudaGraphInstantiate(&graph, captured.get(), 0), "instantiate a graph");
  graph_.reset(graph);
}

void Graph::launch(const Stream& stream) const {
  check_cuda(cudaGraphLaunch(graph_.get(), stream.get()), "launch a graph");
}

}  // namespace lockstep::device
