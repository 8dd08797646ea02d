#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "device/kernels/device_info.h"
#include "device/runtime/memory.h"
#include "device/runtime/stream.h"
#include "harness/simulator/control/control.h"
#include "reference/attention.h"

namespace lockstep::device {

// A fresh device, and arrays on it of their exact sizes. The simulator is strict, and anything that
// it finds or cannot check fails the test.
class KernelTest : public testing::Test {
 public:
  template <typename T>
  T* unwritten(size_t count) {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }

  template <typename T>
  T* upload(const std::vector<T>& values) {
    T* array = unwritten<T>(values.size());
    write(array, std::as_bytes(std::span(values)));
    return array;
  }

  template <typename T>
  std::vector<T> download(const T* array, size_t count) {
    std::vector<T> values(count);
    read(std::as_writable_bytes(std::span(values)), array);
    return values;
  }

  void write(void* array, std::span<const std::byte> bytes);
  [[nodiscard]] const Stream& stream() const { return *stream_; }
  [[nodiscard]] reference::Arithmetic arithmetic(model::Profile profile) const;

  // A test may shrink it: the dispatcher believes what it is told.
  DeviceInfo device;

 protected:
  void SetUp() override { use_device(sim::kH100); }
  void TearDown() override;

  // Frees every array. A real GPU stays what it is.
  void use_device(sim::DeviceId model) { use_device({.model = model}); }
  void use_device(sim::control::Settings settings);

 private:
  void* allocate(size_t size_bytes);
  void read(std::span<std::byte> bytes, const void* array);

  std::vector<DeviceBuffer<std::byte>> arrays_;
  std::optional<Stream> stream_;
};

// Seeded values in a bell around `mean`.
std::vector<float> bell(uint64_t seed, size_t count, float deviation = 1, float mean = 0);

// Every NaN gives the same bits.
std::vector<uint32_t> bits_of(std::span<const float> numbers);

}  // namespace lockstep::device
