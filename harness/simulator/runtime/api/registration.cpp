// What the code that nvcc generates calls: at start-up, and around each <<<...>>>.
#include <array>

#include "harness/simulator/runtime/api/call.h"
#include "harness/simulator/runtime/process.h"

using namespace lockstep::sim::runtime;

namespace {

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

// A stack, since evaluating a kernel's arguments may launch another.
thread_local std::array<CallConfiguration, 32> configurations;
thread_local size_t configuration_count = 0;

Binary& binary_of(void** handle) { return *reinterpret_cast<Binary*>(handle); }

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): these names are nvcc's.
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  const std::scoped_lock lock(Process::get().mutex);
  return reinterpret_cast<void**>(&Process::get().registry.add_binary(wrapper));
}

void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}

char __cudaInitModule(void** /*handle*/) { return 1; }

void __cudaUnregisterFatBinary(void** handle) {
  if (!Process::get().is_ours()) return;
  const std::scoped_lock lock(Process::get().mutex);
  Process::get().remove_binary(binary_of(handle));
}

void __cudaRegisterFunction(void** handle, const char* host_stub, char* /*device_function*/,
                            const char* name, int /*thread_limit*/, uint3* /*thread*/,
                            uint3* /*block*/, dim3* /*block_size*/, dim3* /*grid_size*/,
                            int* /*warp_size*/) {
  const std::scoped_lock lock(Process::get().mutex);
  Process::get().registry.add_function(binary_of(handle), host_stub, name);
}

void __cudaRegisterVar(void** handle, char* host_shadow, char* /*device_address*/, const char* name,
                       int /*is_extern*/, size_t /*size*/, int /*is_constant*/, int /*is_global*/) {
  const std::scoped_lock lock(Process::get().mutex);
  Process::get().registry.add_variable(binary_of(handle), host_shadow, name);
}

// A kernel's handle is its host stub, so every call that takes one takes the other.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* host_stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(host_stub));
  return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.at(configuration_count++) = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  if (configuration_count == 0) {
    return query("a kernel launch",
                 [](Context&) { throw ApiError{cudaErrorMissingConfiguration}; });
  }
  const CallConfiguration& top = configurations.at(--configuration_count);
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                                    size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, per_thread(stream));
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
