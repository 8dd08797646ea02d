// Owners of device and pinned memory, and the seam that they allocate through.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep::device {

enum class MemoryKind : uint8_t { kDevice, kPinned };

// Both calls throw on failure. Memory whose release failed is still allocated.
class Allocator {
 public:
  virtual ~Allocator() = default;
  // Device memory comes from the current device.
  virtual void* allocate(MemoryKind kind, size_t size_bytes) = 0;
  virtual void release(MemoryKind kind, void* memory) = 0;
};

// cudaMalloc and cudaHostAlloc. Its errors say which of the two failed, and for how many bytes.
Allocator& cuda_allocator();

// One allocation. An empty one never reaches the allocator. Work that uses it must have finished
// before it is destroyed.
class Memory {
 public:
  Memory() = default;
  Memory(Allocator& allocator, MemoryKind kind, size_t size_bytes);
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory&& other) noexcept;
  ~Memory();

  // Unlike the destructor, this throws on failure, and can then be called again.
  void release();

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] size_t size_bytes() const { return size_bytes_; }

 private:
  Allocator* allocator_ = nullptr;
  MemoryKind kind_ = MemoryKind::kDevice;
  void* data_ = nullptr;
  size_t size_bytes_ = 0;
};

// An uninitialised array.
template <typename T, MemoryKind kKind>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t count, Allocator& allocator = cuda_allocator())
      : memory_(allocator, kKind, count * sizeof(T)) {}

  void release() { memory_.release(); }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.data()); }
  [[nodiscard]] size_t size() const { return size_bytes() / sizeof(T); }
  [[nodiscard]] size_t size_bytes() const { return memory_.size_bytes(); }
  [[nodiscard]] bool empty() const { return size_bytes() == 0; }
  [[nodiscard]] std::span<T> span() const requires(kKind == MemoryKind::kPinned) {
    return {data(), size()};
  }

 private:
  Memory memory_;
};

template <typename T>
using DeviceBuffer = Buffer<T, MemoryKind::kDevice>;
template <typename T>
using PinnedBuffer = Buffer<T, MemoryKind::kPinned>;

}  // namespace lockstep::device
