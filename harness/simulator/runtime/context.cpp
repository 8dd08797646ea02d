#include "harness/simulator/runtime/context.h"

#include <utility>

#include "harness/simulator/runtime/thread_state.h"

namespace lockstep::sim::runtime {
namespace {

void add(control::Transfers& transfers, const Region& region) {
  ++transfers.calls;
  transfers.bytes += region.size_bytes();
}

}  // namespace

Context::Context(const control::Settings& case_settings, DeviceMemory& process_memory,
                 Registry& process_registry, Report& process_report)
    : settings(case_settings),
      model(settings),
      memory(process_memory),
      registry(process_registry),
      report(process_report),
      scheduler(settings,
                [this](Operation& operation) {
                  worker.perform(operation);
                  if (const auto* work = std::get_if<FreeWork>(&operation.work)) {
                    stream_ordered_.erase(work->address);
                  }
                }),
      worker(settings, memory, report, scheduler),
      streams(scheduler, settings.device_count) {}

void Context::check_device(int device) const {
  require(device >= 0 && device < settings.device_count, cudaErrorInvalidDevice);
}

Target Context::target() const { return {model.architecture(), this_thread().device}; }

Origin Context::origin_on(const Stream& stream) const {
  return {.call = call, .stream = stream.number};
}

void Context::count(const Work& work) {
  if (std::holds_alternative<KernelWork>(work)) ++counters.launches;
  if (const auto* fill = std::get_if<FillWork>(&work)) add(counters.memsets, fill->destination);
  const auto* copy = std::get_if<CopyWork>(&work);
  if (copy == nullptr) return;
  const bool from_host = is_host_only(memory.find(copy->source.address));
  const bool to_host = is_host_only(memory.find(copy->destination.address));
  if (from_host == to_host) {
    add(from_host ? counters.host_copies : counters.device_copies, copy->source);
    return;
  }
  control::HostTransfers& transfers = from_host ? counters.uploads : counters.downloads;
  const bool pinned = copy->source_pinned || copy->destination_pinned;
  add(pinned ? transfers.pinned : transfers.pageable, copy->source);
}

void Context::enqueue(TrackId track, VectorClock& position, Operation operation) {
  Operation& queued = scheduler.enqueue(track, position, std::move(operation));
  worker.on_queue(queued);
  count(queued.work);
  if (std::holds_alternative<HostWork>(queued.work)) host_functions_.join(position);
}

void Context::submit(Stream& stream, Work work, const std::string* kernel) {
  Origin origin = origin_on(stream);
  origin.kernel = kernel;
  if (stream.position.capture) return streams.capture(stream, std::move(work), origin);
  streams.begin_work(stream);
  enqueue(streams.track_of(stream), stream.position.clock,
          {.work = std::move(work), .origin = origin, .device = stream.device});
  streams.end_work(stream);
  scheduler.run_ahead();
}

void Context::launch(ExecutableGraph& executable, Stream& stream) {
  stream.refuse_if_captured();
  streams.begin_work(stream);
  VectorClock& position = stream.position.clock;
  position.join(executable.last_launch);

  // The first branch runs on the stream's own track.
  const Graph& graph = executable.graph;
  std::vector<TrackId> tracks = {streams.track_of(stream)};
  while (tracks.size() < graph.branch_count()) tracks.push_back(scheduler.acquire_track(position));
  std::vector<VectorClock> after_node(graph.nodes().size(), position);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Graph::Node& node = graph.nodes()[id];
    for (const NodeId dependency : node.dependencies) after_node[id].join(after_node[dependency]);
    Origin origin = node.origin;
    origin.stream = stream.number;
    origin.in_graph = true;
    enqueue(tracks[node.branch], after_node[id],
            {.work = node.work, .origin = origin, .device = node.device});
    position.join(after_node[id]);
    streams.add_queued(node.device, after_node[id]);
  }
  for (size_t branch = 1; branch < tracks.size(); ++branch) scheduler.release_track(tracks[branch]);

  executable.last_launch = position;
  ++counters.graph_launches;
  streams.end_work(stream);
  scheduler.run_ahead();
}

void Context::on_learn() {
  worker.on_learn(scheduler.known());
  sticky_error = worker.fault();
  require(sticky_error == cudaSuccess, sticky_error);
}

void Context::wait(const VectorClock& work) {
  ++counters.synchronisations;
  scheduler.wait(work);
  on_learn();
}

void Context::run_host_functions() {
  scheduler.wait(host_functions_);
  worker.on_learn(scheduler.known());
}

bool Context::poll(const VectorClock& work) {
  const bool done = scheduler.poll(work);
  if (done) on_learn();
  return done;
}

}  // namespace lockstep::sim::runtime
