#include <fmt/core.h>

#include "device/kernels/device_info.h"
#include "harness/bench/cases.h"
#include "harness/bench/inputs.h"
#include "harness/bench/probes.h"

namespace lockstep::bench {
namespace {

class CopyWorkload final : public Workload {
 public:
  explicit CopyWorkload(size_t size_bytes)
      : from_(random_halves(size_bytes / 2)), to_(from_.size()) {}

  void enqueue(int32_t /*repetition*/) const override {
    stream().copy(to_.data(), from_.data(), from_.size_bytes());
  }

 private:
  DeviceBuffer<uint16_t> from_;
  DeviceBuffer<uint16_t> to_;
};

class ReadWorkload final : public Workload {
 public:
  ReadWorkload(size_t size_bytes, int32_t blocks_each, int32_t threads)
      : data_(random_halves(size_bytes / 2)),
        blocks_(blocks_each * device::query_device().multiprocessors),
        threads_(threads),
        sink_(static_cast<size_t>(blocks_) * threads) {}

  void enqueue(int32_t /*repetition*/) const override {
    launch_read({data_.data(), data_.size_bytes(), blocks_, threads_, sink_.data()},
                stream().get());
  }

 private:
  DeviceBuffer<uint16_t> data_;
  int32_t blocks_;
  int32_t threads_;
  DeviceBuffer<uint32_t> sink_;
};

class LatencyWorkload final : public Workload {
 public:
  LatencyWorkload(size_t size_bytes, int32_t loads)
      : links_(size_bytes / sizeof(uint32_t)),
        cursor_(1),
        chain_{links_.data(), static_cast<uint32_t>(size_bytes / kLinkBytes), cursor_.data()},
        loads_(loads) {
    launch_link(chain_, stream().get());
    stream().synchronize();
  }

  void enqueue(int32_t /*repetition*/) const override {
    launch_follow(chain_, loads_, stream().get());
  }

 private:
  DeviceBuffer<uint32_t> links_;
  DeviceBuffer<uint32_t> cursor_;
  Chain chain_;
  int32_t loads_;
};

std::string size_text(size_t bytes) {
  return bytes < (1 << 20) ? fmt::format("{} KiB", bytes >> 10)
                           : fmt::format("{} MiB", bytes >> 20);
}

}  // namespace

Case copy_case(size_t size_bytes) {
  return {.group = "memory",
          .shape = size_text(size_bytes),
          .kernel = "copy",
          .minimum_bytes = 2 * size_bytes,
          .make = [=](int32_t) { return std::make_unique<CopyWorkload>(size_bytes); }};
}

Case read_case(size_t size_bytes) {
  return {.group = "memory",
          .shape = size_text(size_bytes),
          .kernel = "read",
          .minimum_bytes = size_bytes,
          .make = [=](int32_t) { return std::make_unique<ReadWorkload>(size_bytes, 4, 256); }};
}

Case in_flight_case(size_t size_bytes, int32_t in_flight_bytes) {
  return {.group = "bytes in flight",
          .shape = size_text(in_flight_bytes) + " for each multiprocessor",
          .kernel = "read",
          .minimum_bytes = size_bytes,
          .make = [=](int32_t) {
            return std::make_unique<ReadWorkload>(size_bytes, 1, in_flight_bytes / kReaderBytes);
          }};
}

Case latency_case(size_t size_bytes, int32_t loads) {
  return {.group = "latency",
          .shape = fmt::format("{} loads over {}", loads, size_text(size_bytes)),
          .kernel = "chain",
          .minimum_bytes = loads * sizeof(uint32_t),
          .dependent_loads = loads,
          .make = [=](int32_t) { return std::make_unique<LatencyWorkload>(size_bytes, loads); }};
}

}  // namespace lockstep::bench
