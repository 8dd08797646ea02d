// Stream capture, and the graphs that it makes.
#include <utility>

#include "harness/simulator/runtime/api/call.h"

using namespace lockstep::sim::runtime;

namespace {

void check_mode(cudaStreamCaptureMode mode) { require(mode <= cudaStreamCaptureModeRelaxed); }

const Capture* capture_of(Context& context, cudaStream_t handle) {
  const Stream& stream = context.streams.at(handle);
  require(!stream.is_legacy() || context.streams.blocking_capture(stream.device) == nullptr,
          cudaErrorStreamCaptureImplicit);
  return stream.position.capture.get();
}

cudaError_t instantiate(const char* name, cudaGraphExec_t* executable, cudaGraph_t graph,
                        unsigned long long flags) {
  return call(name, CallClass::kOther, [&](Context& context) {
    require(executable != nullptr);
    if ((flags & cudaGraphInstantiateFlagDeviceLaunch) != 0) {
      throw Unsupported{"the simulator does not support graphs launched from the device"};
    }
    *executable = context.executable_graphs.add({.graph = context.graphs.at(graph)});
    ++context.counters.graph_instantiations;
  });
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    check_mode(mode);
    context.streams.begin_capture(context.streams.at(stream), mode);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return query(__func__, [&](Context& context) {
    output(pGraph) = nullptr;
    Graph graph = context.streams.end_capture(context.streams.at(stream));
    // Only now may it fail, since a failure still ends the capture.
    require(context.sticky_error == cudaSuccess, context.sticky_error);
    context.faults.on_call(context.call, CallClass::kOther);
    *pGraph = context.graphs.add(std::move(graph));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return query(__func__, [&](Context& context) {
    const Capture* capture = capture_of(context, stream);
    output(pCaptureStatus) = capture == nullptr ? cudaStreamCaptureStatusNone : capture->status;
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out, cudaGraph_t* graph_out,
                                     const cudaGraphNode_t** dependencies_out,
                                     const cudaGraphEdgeData** edgeData_out,
                                     size_t* numDependencies_out) {
  return query(__func__, [&](Context& context) {
    const Capture* capture = capture_of(context, stream);
    output(captureStatus_out) = capture == nullptr ? cudaStreamCaptureStatusNone : capture->status;
    if (capture == nullptr) return;
    if (graph_out != nullptr || dependencies_out != nullptr || edgeData_out != nullptr) {
      throw Unsupported{"the simulator does not hand out a graph while it is being captured"};
    }
    if (id_out != nullptr) *id_out = capture->id;
    if (numDependencies_out != nullptr) {
      *numDependencies_out = context.streams.at(stream).position.nodes.size();
    }
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return query(__func__, [&](Context&) {
    check_mode(output(mode));
    std::swap(*mode, this_thread().capture_mode);
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* numNodes) {
  return query(__func__, [&](Context& context) {
    if (nodes != nullptr) throw Unsupported{"the simulator does not hand out the nodes of a graph"};
    output(numNodes) = context.graphs.at(graph).nodes().size();
  });
}

cudaError_t cudaGraphClone(cudaGraph_t* pGraphClone, cudaGraph_t originalGraph) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    require(pGraphClone != nullptr);
    *pGraphClone = context.graphs.add(context.graphs.at(originalGraph));
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call(__func__, CallClass::kOther, [&](Context& context) { context.graphs.remove(graph); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return instantiate(__func__, pGraphExec, graph, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return instantiate(__func__, pGraphExec, graph, flags);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t hGraphExec, cudaGraph_t hGraph,
                                cudaGraphExecUpdateResultInfo* resultInfo) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    Graph& current = context.executable_graphs.at(hGraphExec).graph;
    const Graph& update = context.graphs.at(hGraph);
    const bool alike = current.has_shape_of(update);
    output(resultInfo) = {.result = alike ? cudaGraphExecUpdateSuccess
                                          : cudaGraphExecUpdateErrorTopologyChanged};
    require(alike, cudaErrorGraphExecUpdateFailure);
    current = update;
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    context.executable_graphs.at(graphExec);
    context.streams.at(stream).refuse_if_captured();
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return call(__func__, CallClass::kLaunch, [&](Context& context) {
    context.launch(context.executable_graphs.at(graphExec), context.streams.at(stream));
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return call(__func__, CallClass::kOther,
              [&](Context& context) { context.executable_graphs.remove(graphExec); });
}
