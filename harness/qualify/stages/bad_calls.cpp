// Calls that must fail: with which error, and whether it outlasts them. None is undefined on the
// host, as the use of a destroyed stream would be.
#include <array>

#include "device/kernels/cuda_error.h"
#include "harness/qualify/launch.h"
#include "harness/qualify/ptx/kernel_text.h"
#include "harness/qualify/stages.h"

namespace lockstep::qualify {
namespace {

constexpr size_t kBytes = 1024;

struct Props {
  std::shared_ptr<void> memory = allocate(kBytes);
  char* buffer = static_cast<char*>(memory.get());
  std::array<char, kBytes> host{};
  LoadedKernel kernel;
};

struct BadCall {
  const char* name;
  cudaError_t (*call)(Props& props);
  const char* body = "";  // Of the props' kernel.
};

cudaError_t launch_one_thread(Props& props) {
  return props.kernel.launch({.threads = 1}, props.buffer);
}

template <typename Work>
cudaError_t with_stream(const Work& work) {
  cudaStream_t stream = nullptr;
  device::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  const cudaError_t result = work(stream);
  cudaStreamDestroy(stream);
  return result;
}

cudaError_t time_between_events(unsigned flags, bool records) {
  cudaEvent_t event = nullptr;
  device::check(cudaEventCreateWithFlags(&event, flags), "make an event");
  if (records) cudaEventRecord(event);
  cudaEventSynchronize(event);
  float milliseconds = 0;
  const cudaError_t result = cudaEventElapsedTime(&milliseconds, event, event);
  cudaEventDestroy(event);
  return result;
}

cudaError_t wait_while_capturing(cudaStream_t stream) {
  device::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "begin a capture");
  const cudaError_t result = cudaStreamSynchronize(stream);
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(stream, &graph);
  return result;
}

cudaError_t end_no_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  return cudaStreamEndCapture(stream, &graph);
}

cudaError_t register_twice(Props& props) {
  device::check(cudaHostRegister(props.host.data(), kBytes, cudaHostRegisterDefault),
                "register memory");
  const cudaError_t result = cudaHostRegister(props.host.data(), kBytes, cudaHostRegisterDefault);
  cudaHostUnregister(props.host.data());
  return result;
}

cudaError_t free_twice(Props& /*props*/) {
  void* freed = allocate(kBytes).get();
  return cudaFree(freed);
}

cudaError_t find_missing_kernel(Props& /*props*/) {
  cudaKernel_t kernel = nullptr;
  return cudaLibraryGetKernel(&kernel, load_library(kernel_text("", Target::kSm80).c_str()).get(),
                              "missing");
}

constexpr BadCall kBadCalls[] = {
    {"choose a missing device", [](Props&) { return cudaSetDevice(1000); }},
    {"ask a missing device",
     [](Props&) {
       int value = 0;
       return cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 1000);
     }},
    {"be one's own peer", [](Props&) { return cudaDeviceEnablePeerAccess(0, 0); }},
    {"allocate too much",
     [](Props&) {
       void* memory = nullptr;
       return cudaMalloc(&memory, size_t{1} << 46);
     }},
    {"allocate into null", [](Props&) { return cudaMalloc(nullptr, kBytes); }},
    {"free the middle of a buffer", [](Props& p) { return cudaFree(p.buffer + 16); }},
    {"free twice", free_twice},
    {"free host memory", [](Props& p) { return cudaFree(p.host.data()); }},
    {"unpin what is not pinned", [](Props& p) { return cudaFreeHost(p.host.data()); }},
    {"register twice", register_twice},
    {"unregister what is not registered",
     [](Props& p) { return cudaHostUnregister(p.host.data()); }},
    {"map what is not pinned",
     [](Props& p) {
       void* mapped = nullptr;
       return cudaHostGetDevicePointer(&mapped, p.host.data(), 0);
     }},
    {"copy past a buffer",
     [](Props& p) {
       return cudaMemcpy(p.buffer + 8, p.host.data(), kBytes, cudaMemcpyHostToDevice);
     }},
    {"copy to null",
     [](Props& p) { return cudaMemcpy(nullptr, p.host.data(), kBytes, cudaMemcpyHostToDevice); }},
    {"copy rows wider than their pitch",
     [](Props& p) {
       return cudaMemcpy2D(p.buffer, 8, p.host.data(), 8, 16, 2, cudaMemcpyHostToDevice);
     }},
    {"set past a buffer", [](Props& p) { return cudaMemset(p.buffer + 8, 0, kBytes); }},
    {"make a stream with bad flags",
     [](Props&) {
       cudaStream_t stream = nullptr;
       return cudaStreamCreateWithFlags(&stream, 0x80);
     }},
    {"make an event with bad flags",
     [](Props&) {
       cudaEvent_t event = nullptr;
       return cudaEventCreateWithFlags(&event, 0x80);
     }},
    {"time an event that was not recorded",
     [](Props&) { return time_between_events(cudaEventDefault, false); }},
    {"time an event that keeps no time",
     [](Props&) { return time_between_events(cudaEventDisableTiming, true); }},
    {"capture the legacy stream",
     [](Props&) { return cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal); }},
    {"wait while capturing", [](Props&) { return with_stream(wait_while_capturing); }},
    {"end a capture that never began", [](Props&) { return with_stream(end_no_capture); }},
    {"find a missing kernel", find_missing_kernel},
    {"opt in to too much shared memory",
     [](Props& p) {
       return cudaFuncSetAttribute(p.kernel.handle(), cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   1 << 20);
     }},
    {"launch no blocks", [](Props& p) { return p.kernel.launch({.blocks = 0}, p.buffer); }},
    {"launch too many threads",
     [](Props& p) { return p.kernel.launch({.threads = 1025}, p.buffer); }},
    {"launch with too much shared memory",
     [](Props& p) { return p.kernel.launch({.dynamic_shared_bytes = 49'153}, p.buffer); }},
    {"launch a grid that clusters do not divide",
     [](Props& p) { return p.kernel.launch({.blocks = 3, .cluster_blocks = 2}, p.buffer); }},
    {"store to null", launch_one_thread, "mov.u64 %d0, 0; st.global.b32 [%d0], 1;"},
    {"store misaligned", launch_one_thread, "st.global.b32 [%buffer+2], 1;"},
    {"trap", launch_one_thread, "trap;"},
    {"stop at a breakpoint", launch_one_thread, "brkpt;"},
};

Observation observe(const BadCall& bad) {
  Props props{.kernel = LoadedKernel(kernel_text(bad.body, Target::kSm80))};
  Observation seen;
  const auto note = [&](const char* what, cudaError_t error) {
    seen.facts[what] = cudaGetErrorName(error);
  };
  note("its result", bad.call(props));
  // A fault may or may not have arrived by now.
  if (*bad.body == '\0') note("the last error", cudaGetLastError());
  note("the next wait's result", cudaDeviceSynchronize());
  cudaGetLastError();
  note("a later call's result",
       cudaMemcpy(props.buffer, props.host.data(), kBytes, cudaMemcpyHostToDevice));
  return seen;
}

}  // namespace

std::vector<Probe> bad_call_probes(const Card& /*card*/) {
  std::vector<Probe> probes;
  for (const BadCall& bad : kBadCalls) {
    probes.push_back({.name = bad.name,
                      .observe = [&bad](const Context&) { return observe(bad); },
                      .provokes_findings = true});
    if (*bad.body != '\0')
      probes.back().ptx = [&bad] { return kernel_text(bad.body, Target::kSm80); };
  }
  return probes;
}

}  // namespace lockstep::qualify
