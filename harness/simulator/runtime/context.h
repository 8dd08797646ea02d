#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

#include "harness/simulator/control/control.h"
#include "harness/simulator/runtime/device_model.h"
#include "harness/simulator/runtime/faults.h"
#include "harness/simulator/runtime/registry.h"
#include "harness/simulator/runtime/streams.h"
#include "harness/simulator/runtime/worker.h"

namespace lockstep::sim::runtime {

// All that belongs to one case: what the API's entry points work on.
class Context {
 public:
  Context(const control::Settings& case_settings, DeviceMemory& process_memory,
          Registry& process_registry, Report& process_report);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const control::Settings settings;
  const DeviceModel model;
  DeviceMemory& memory;
  Registry& registry;
  Report& report;
  Scheduler scheduler;
  Worker worker;
  Streams streams;
  Handles<cudaGraph_t, Graph> graphs{cudaErrorInvalidValue};
  Handles<cudaGraphExec_t, ExecutableGraph> executable_graphs{cudaErrorInvalidValue};
  FaultInjector faults;
  control::Counters counters;
  const char* call = "";  // the API call in progress
  // A failed operation's error, from when the host learns of it. Every later call returns it.
  cudaError_t sticky_error = cudaSuccess;

  void check_device(int device) const;
  [[nodiscard]] Target target() const;
  [[nodiscard]] Origin origin_on(const Stream& stream) const;

  // Queues the work, or adds it to the graph that the stream is capturing.
  void submit(Stream& stream, Work work, const std::string* kernel = nullptr);
  void launch(ExecutableGraph& executable, Stream& stream);
  // Both throw the sticky error, if the work failed.
  void wait(const VectorClock& work);
  bool poll(const VectorClock& work);

  [[nodiscard]] bool has_host_functions_queued() const {
    return !scheduler.known().covers(host_functions_);
  }
  // One of them may be how the host learns that its stream is done, so it does learn.
  void run_host_functions();

  Allocation& allocate(MemoryKind kind, uint64_t size_bytes, int device);
  Allocation& register_host(std::span<std::byte> bytes);
  // The live buffer that starts at `pointer`. A second free is a finding.
  Allocation& buffer_to_free(const void* pointer);
  void free_now(Allocation& buffer);
  void free_in_order(Allocation& buffer, Stream& stream);
  void mark_stream_ordered(const Allocation& buffer) { stream_ordered_[buffer.address] = false; }
  [[nodiscard]] bool is_stream_ordered(const Allocation& buffer) const {
    return stream_ordered_.contains(buffer.address);
  }
  [[nodiscard]] uint64_t used_bytes(int device) const { return used_bytes_.at(device); }

  void reset_device(int device);
  void check_leaks();

 private:
  void enqueue(TrackId track, VectorClock& position, Operation operation);
  void count(const Work& work);
  void on_learn();
  void count_allocation(const Allocation& buffer);
  void count_free(const Allocation& buffer);
  [[nodiscard]] bool free_is_queued(const Allocation& buffer) const;

  VectorClock host_functions_;
  std::array<uint64_t, kMostDevices> used_bytes_ = {};
  // By address: buffers from cudaMallocAsync or given to cudaFreeAsync, and whether the latter.
  std::unordered_map<uint64_t, bool> stream_ordered_;
};

}  // namespace lockstep::sim::runtime
