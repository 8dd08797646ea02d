#include "harness/bench/measure.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "device/kernels/launch.h"

namespace lockstep::bench {
namespace {

using device::check;

constexpr int32_t kLeastRepetitions = 8;

// Unlike device::Event, it keeps a time.
auto make_timer_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating a timer");
  return std::unique_ptr<CUevent_st, device::CudaHandleDeleter>(event);
}

// Adds the counters to `counts`, or with a sign of -1 takes them away.
void tally(Counts& counts, int64_t sign, sim::control::Counters counters) {
  const uint64_t copied = 2 * counters.device_copies.bytes;
  counts.moved_bytes += sign * copied;
  counts.used_bytes += sign * copied;
  counts.warp_instructions += sign * counters.warp_instructions;
  counts.launches += sign * counters.launches;
  counts.memsets += sign * counters.memsets.calls;
  for (auto& [kernel, traffic] : counters.traffic) {
    counts.moved_bytes +=
        sign * (traffic.at("global_load_moved_bytes") + traffic.at("global_store_moved_bytes"));
    counts.used_bytes +=
        sign * (traffic.at("global_load_used_bytes") + traffic.at("global_store_used_bytes"));
    counts.loaded_bytes += sign * traffic.at("global_load_used_bytes");
    counts.wide_loaded_bytes += sign * traffic["global_load_bytes_width_16"];
    counts.bank_conflicts += sign * (traffic.at("shared_load_bank_conflicts") +
                                     traffic.at("shared_store_bank_conflicts"));
  }
}

// An engine plans once for all layers, but FlashInfer's adapters upload their plan in every call.
// The first repetition has left it on the device.
void disable_copies(cudaGraph_t captured, cudaGraphExec_t executable) {
  size_t count = 0;
  check(cudaGraphGetNodes(captured, nullptr, &count), "counting a graph's nodes");
  std::vector<cudaGraphNode_t> nodes(count);
  check(cudaGraphGetNodes(captured, nodes.data(), &count), "listing a graph's nodes");
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
    check(cudaGraphNodeGetType(node, &type), "describing a graph's node");
    if (type != cudaGraphNodeTypeMemcpy) continue;
    check(cudaGraphNodeSetEnabled(executable, node, 0), "disabling a copy");
  }
}

}  // namespace

Counts count(sim::control::Simulator& simulator, const Case& measured) {
  simulator.reset({.strict = true, .count_traffic = true});
  const std::unique_ptr<Workload> workload = measured.make(1);
  Counts counts;
  tally(counts, -1, simulator.counters());
  workload->enqueue(0);
  workload->stream().synchronize();
  // A variant's faults are for `check` to judge, and its traffic is still what a card would see.
  const std::vector<Finding> findings = simulator.take_findings();
  if (!findings.empty() && !measured.is_variant) {
    throw std::runtime_error("a measured kernel has a fault: " + findings.front().message);
  }
  if (const auto unchecked = simulator.take_unchecked(); !unchecked.empty()) {
    throw std::runtime_error("a measured kernel did not run: " + unchecked.front());
  }
  tally(counts, 1, simulator.counters());
  return counts;
}

double time(const Case& measured, size_t cold_bytes) {
  const auto replicas =
      static_cast<int32_t>(measured.rotates ? cold_bytes / measured.minimum_bytes + 1 : 1);
  const int32_t repetitions = device::divide_up(kLeastRepetitions, replicas) * replicas;
  const std::unique_ptr<Workload> workload = measured.make(replicas);
  const device::Stream& stream = workload->stream();
  workload->enqueue(0);  // Loads the kernels, which must not happen under the timer.
  stream.synchronize();
  const auto enqueue_all = [&] {
    for (int32_t i = 1; i <= repetitions; ++i) workload->enqueue(i);
  };
  const device::Graph graph(stream, enqueue_all, measured.is_variant ? disable_copies : nullptr);
  graph.launch(stream);

  const auto start = make_timer_event();
  const auto stop = make_timer_event();
  std::array<float, 5> milliseconds = {};
  for (float& elapsed : milliseconds) {
    check(cudaEventRecord(start.get(), stream.get()), "starting a timer");
    graph.launch(stream);
    check(cudaEventRecord(stop.get(), stream.get()), "stopping a timer");
    stream.synchronize();
    check(cudaEventElapsedTime(&elapsed, start.get(), stop.get()), "reading a timer");
  }
  std::ranges::sort(milliseconds);
  return milliseconds[milliseconds.size() / 2] * 1e-3 / repetitions;
}

}  // namespace lockstep::bench
