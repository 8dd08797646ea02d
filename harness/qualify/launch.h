// Runs the text of a kernel on whichever device this process has. All of it throws CudaError.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace lockstep::qualify {

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 128;
  unsigned dynamic_shared_bytes = 0;
  unsigned cluster_blocks = 0;  // 0 leaves the attribute out.
  // The kernel is launched again as its own dependent, with one more byte of dynamic shared memory.
  bool has_dependent = false;
};

// Device memory. It is 256-byte aligned.
std::shared_ptr<void> allocate(size_t size_bytes);

// PTX or a fat binary.
std::shared_ptr<CUlib_st> load_library(const void* image);

class LoadedKernel {
 public:
  // `ptx` is from `kernel_text`.
  explicit LoadedKernel(const std::string& ptx);

  // Uploads the buffer, runs, and downloads it. `place` is first told where the buffer will lie.
  void run(const Shape& shape, std::span<std::byte> buffer,
           const std::function<void(std::byte*)>& place = {}) const;
  // Only queues it, and throws nothing.
  cudaError_t launch(const Shape& shape, void* buffer) const;

  [[nodiscard]] const void* handle() const { return kernel_; }

 private:
  std::shared_ptr<CUlib_st> library_;
  cudaKernel_t kernel_ = nullptr;
};

template <typename Range>
std::span<std::byte> bytes_of(Range& range) {
  return std::as_writable_bytes(std::span(range));
}

}  // namespace lockstep::qualify
