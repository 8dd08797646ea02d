#include "harness/qualify/launch.h"

#include "device/kernels/cuda_error.h"
#include "harness/qualify/ptx/kernel_text.h"

namespace lockstep::qualify {

using device::check;

std::shared_ptr<void> allocate(size_t size_bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, size_bytes), "allocate a buffer");
  return {memory, cudaFree};
}

std::shared_ptr<CUlib_st> load_library(const void* image) {
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load the code");
  return {library, cudaLibraryUnload};
}

LoadedKernel::LoadedKernel(const std::string& ptx) : library_(load_library(ptx.c_str())) {
  check(cudaLibraryGetKernel(&kernel_, library_.get(), kKernelName), "find the kernel");
}

cudaError_t LoadedKernel::launch(const Shape& shape, void* buffer) const {
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {shape.cluster_blocks, 1, 1};
  cudaLaunchConfig_t config{.gridDim = shape.blocks,
                            .blockDim = shape.threads,
                            .dynamicSmemBytes = shape.dynamic_shared_bytes,
                            .attrs = &attribute,
                            .numAttrs = shape.cluster_blocks != 0 ? 1U : 0U};
  void* argument = static_cast<void*>(&buffer);
  const cudaError_t result = cudaLaunchKernelExC(&config, kernel_, &argument);
  if (result != cudaSuccess || !shape.has_dependent) return result;

  attribute = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  config.numAttrs = 1;
  ++config.dynamicSmemBytes;
  return cudaLaunchKernelExC(&config, kernel_, &argument);
}

void LoadedKernel::run(const Shape& shape, std::span<std::byte> buffer,
                       const std::function<void(std::byte*)>& place) const {
  const std::shared_ptr<void> memory = allocate(buffer.size());
  if (place) place(static_cast<std::byte*>(memory.get()));
  check(cudaMemcpy(memory.get(), buffer.data(), buffer.size(), cudaMemcpyHostToDevice),
        "upload the operands");
  check(launch(shape, memory.get()), "launch the kernel");
  check(cudaMemcpy(buffer.data(), memory.get(), buffer.size(), cudaMemcpyDeviceToHost),
        "run the kernel");
}

}  // namespace lockstep::qualify
