// Owners of streams, events and graphs. Each belongs to the device that was current at its
// creation, and throws CudaError on failure. None can be queried: what the device path decides
// never depends on timing.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>

#include "device/kernels/cuda_error.h"

namespace lockstep::device {

struct CudaHandleDeleter {
  void operator()(cudaStream_t stream) const noexcept;
  void operator()(cudaEvent_t event) const noexcept;
  void operator()(cudaGraph_t graph) const noexcept;
  void operator()(cudaGraphExec_t graph) const noexcept;
};

class Event {
 public:
  Event();

  void record(cudaStream_t stream);
  // Blocks the host until the work before the last record is done. Without one, returns at once.
  void synchronize() const;

  [[nodiscard]] cudaEvent_t get() const { return event_.get(); }

 private:
  std::unique_ptr<CUevent_st, CudaHandleDeleter> event_;
};

// A non-blocking stream. Destroying it waits for its work, so an owner that declares it after its
// buffers never frees memory that is still in use.
class Stream {
 public:
  Stream();

  void wait(const Event& event) const;
  void synchronize() const;
  // For the destructor of something that the stream's work may still use.
  void drain() const noexcept;
  [[nodiscard]] bool capturing() const;

  // The host side of a copy must be pinned, and must stay as it is until the copy has run.
  void upload(void* device, const void* pinned, size_t size_bytes) const;
  void download(void* pinned, const void* device, size_t size_bytes) const;
  void copy(void* device_to, const void* device_from, size_t size_bytes) const;
  void fill(void* device, int byte, size_t size_bytes) const;

  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  [[nodiscard]] int device() const { return device_; }

 private:
  int device_;
  std::unique_ptr<CUstream_st, CudaHandleDeleter> stream_;
};

class Graph {
 public:
  // Captures what `enqueue` puts on the stream, without running it. The capture ends even if
  // `enqueue` throws. `adjust` may then change the nodes.
  Graph(const Stream& stream, const std::function<void()>& enqueue,
        void (*adjust)(cudaGraph_t, cudaGraphExec_t) = nullptr);

  void launch(const Stream& stream) const;

 private:
  std::unique_ptr<CUgraphExec_st, CudaHandleDeleter> graph_;
};

}  // namespace lockstep::device
