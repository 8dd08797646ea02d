#include "device/runtime/memory.h"

#include <fmt/core.h>

#include <utility>

#include "device/kernels/cuda_error.h"
#include "device/runtime/cuda_scope.h"

namespace lockstep::device {
namespace {

class CudaAllocator final : public Allocator {
 public:
  void* allocate(MemoryKind kind, size_t size_bytes) override {
    void* memory = nullptr;
    if (kind == MemoryKind::kDevice) {
      check(cudaMalloc(&memory, size_bytes),
            fmt::format("allocating {} bytes of device memory", size_bytes));
    } else {
      check(cudaHostAlloc(&memory, size_bytes, cudaHostAllocPortable),
            fmt::format("pinning {} bytes of host memory", size_bytes));
    }
    return memory;
  }

  void release(MemoryKind kind, void* memory) override {
    if (kind == MemoryKind::kDevice) {
      check(cudaFree(memory), "freeing device memory");
    } else {
      check(cudaFreeHost(memory), "freeing pinned memory");
    }
  }
};

}  // namespace

Allocator& cuda_allocator() {
  static CudaAllocator allocator;
  return allocator;
}

Memory::Memory(Allocator& allocator, MemoryKind kind, size_t size_bytes)
    : allocator_(&allocator),
      kind_(kind),
      data_(size_bytes == 0 ? nullptr : allocator.allocate(kind, size_bytes)),
      size_bytes_(size_bytes) {}

Memory::Memory(Memory&& other) noexcept
    : allocator_(other.allocator_),
      kind_(other.kind_),
      data_(std::exchange(other.data_, nullptr)),
      size_bytes_(std::exchange(other.size_bytes_, 0)) {}

Memory& Memory::operator=(Memory&& other) noexcept {
  Memory taken(std::move(other));
  std::swap(allocator_, taken.allocator_);
  std::swap(kind_, taken.kind_);
  std::swap(data_, taken.data_);
  std::swap(size_bytes_, taken.size_bytes_);
  return *this;
}

Memory::~Memory() {
  finish_quietly([this] { release(); });
}

void Memory::release() {
  if (data_ == nullptr) return;
  allocator_->release(kind_, data_);
  data_ = nullptr;
  size_bytes_ = 0;
}

}  // namespace lockstep::device
