// Launches, function attributes and occupancy.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "harness/simulator/runtime/api/call.h"

using namespace lockstep::sim;
using namespace lockstep::sim::runtime;

namespace {

// What cudaFuncGetAttributes reports. It is the most that never limits occupancy.
constexpr int kNominalRegisters = 32;

// A kernel, loaded on the current device.
struct Loaded {
  Loaded(Context& context, const void* host_stub)
      : function(context.registry.function(host_stub)),
        kernel(context.registry.kernel(function, context.target())),
        facts(attributes(kernel)),
        limit(function.dynamic_shared_limit.at(this_thread().device)),
        properties(context.model.properties()) {}

  // Without cudaFuncSetAttribute, a block has 48 KiB in all.
  [[nodiscard]] size_t most_dynamic_shared_bytes() const {
    return limit ? std::min<size_t>(*limit,
                                    properties.sharedMemPerBlockOptin - facts.static_shared_bytes)
                 : properties.sharedMemPerBlock - facts.static_shared_bytes;
  }

  Function& function;
  Kernel& kernel;
  const KernelAttributes& facts;
  std::optional<int>& limit;
  const cudaDeviceProp& properties;
};

bool fits(dim3 size, const int (&most)[3]) {
  const auto within = [](int64_t value, int limit) { return value >= 1 && value <= limit; };
  return within(size.x, most[0]) && within(size.y, most[1]) && within(size.z, most[2]);
}

std::vector<std::byte> pack(const KernelAttributes& kernel, void** arguments) {
  require(arguments != nullptr || kernel.parameters.empty());
  std::vector<std::byte> packed(kernel.parameter_bytes);
  for (const ParameterSlot& slot : kernel.parameters) {
    std::memcpy(packed.data() + slot.offset_bytes, *arguments++, slot.size_bytes);
  }
  return packed;
}

void check_shape(const Context& context, const Loaded& loaded, const cudaLaunchConfig_t& shape) {
  const cudaDeviceProp& device = loaded.properties;
  const auto refusal = [&](cudaError_t code, std::string why) {
    return ApiError{code, std::move(why), loaded.function.name};
  };
  const auto text = [](dim3 size) { return fmt::format("({},{},{})", size.x, size.y, size.z); };
  const dim3 block = shape.blockDim;
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  if (!fits(shape.gridDim, device.maxGridSize) || !fits(block, device.maxThreadsDim) ||
      std::cmp_greater(threads, device.maxThreadsPerBlock)) {
    throw refusal(cudaErrorInvalidConfiguration,
                  fmt::format("a grid of {} blocks of {} threads is empty or too large",
                              text(shape.gridDim), text(block)));
  }
  if (const int most = context.model.most_threads(loaded.facts); std::cmp_greater(threads, most)) {
    throw refusal(
        cudaErrorInvalidValue,
        fmt::format("a block has {} threads, and the launch bounds allow {}", threads, most));
  }
  if (const size_t most = loaded.most_dynamic_shared_bytes(); shape.dynamicSmemBytes > most) {
    throw refusal(cudaErrorInvalidValue,
                  fmt::format("{} bytes of dynamic shared memory exceed the kernel's limit of {}, "
                              "which cudaFuncSetAttribute sets",
                              shape.dynamicSmemBytes, most));
  }
}

void launch(Context& context, const void* host_stub, const cudaLaunchConfig_t& shape,
            void** arguments) {
  const Loaded loaded(context, host_stub);
  check_shape(context, loaded, shape);
  const cudaDeviceProp& device = loaded.properties;
  const dim3 grid = shape.gridDim;
  const dim3 block = shape.blockDim;
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  Stream& stream = context.streams.at(shape.stream);
  require(stream.device == this_thread().device, cudaErrorInvalidResourceHandle);

  KernelWork work = {.kernel = &loaded.kernel, .parameters = pack(loaded.facts, arguments)};
  work.launch.grid = {grid.x, grid.y, grid.z};
  work.launch.block = {block.x, block.y, block.z};
  work.launch.dynamic_shared_bytes = shape.dynamicSmemBytes;
  work.launch.device = context.model.description();
  work.launch.max_resident_blocks =
      device.multiProcessorCount *
      context.model.blocks_per_multiprocessor(loaded.facts, threads, shape.dynamicSmemBytes);
  if (const uint64_t limit = context.settings.launch_instruction_limit; limit != 0) {
    work.launch.patience_instructions = limit;
  }
  context.submit(stream, std::move(work), &loaded.function.name);
}

// Hints change no result. Any other attribute would, if it asked for something.
void check_launch_attribute(const cudaLaunchAttribute& attribute) {
  const cudaLaunchAttributeValue& value = attribute.val;
  switch (attribute.id) {
    case cudaLaunchAttributeIgnore:
    case cudaLaunchAttributeAccessPolicyWindow:
    case cudaLaunchAttributePriority:
    case cudaLaunchAttributePreferredSharedMemoryCarveout:
    case cudaLaunchAttributeClusterSchedulingPolicyPreference:
    // It lets the kernel start early. Starting after the one before it is always allowed.
    case cudaLaunchAttributeProgrammaticStreamSerialization:
      return;
    case cudaLaunchAttributeCooperative:
      if (value.cooperative == 0) return;
      break;
    case cudaLaunchAttributeClusterDimension:
      if (value.clusterDim.x * value.clusterDim.y * value.clusterDim.z <= 1) return;
      break;
    default:
      break;
  }
  throw Unsupported{fmt::format("the simulator does not support launch attribute {}",
                                static_cast<int>(attribute.id))};
}

}  // namespace

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
  return call(__func__, CallClass::kLaunch, [&](Context& context) {
    launch(context, func, {gridDim, blockDim, sharedMem, stream}, args);
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  return call(__func__, CallClass::kLaunch, [&](Context& context) {
    require(config != nullptr);
    std::ranges::for_each(std::span(config->attrs, config->numAttrs), check_launch_attribute);
    launch(context, func, *config, args);
  });
}

cudaError_t cudaGetKernel(cudaKernel_t* kernelPtr, const void* entryFuncAddr) {
  return query(__func__, [&](Context& context) {
    context.registry.function(entryFuncAddr);
    output(kernelPtr) = static_cast<cudaKernel_t>(const_cast<void*>(entryFuncAddr));
  });
}

cudaError_t cudaFuncGetName(const char** name, const void* func) {
  return query(__func__, [&](Context& context) {
    output(name) = context.registry.function(func).mangled_name.c_str();
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return query(__func__, [&](Context& context) {
    const Loaded loaded(context, func);
    output(attr) = {};
    attr->sharedSizeBytes = loaded.facts.static_shared_bytes;
    attr->localSizeBytes = loaded.facts.local_bytes;
    attr->maxThreadsPerBlock = context.model.most_threads(loaded.facts);
    attr->numRegs = kNominalRegisters;
    attr->ptxVersion = loaded.facts.architecture;
    attr->binaryVersion = context.model.architecture();
    attr->maxDynamicSharedSizeBytes = static_cast<int>(loaded.most_dynamic_shared_bytes());
    attr->preferredShmemCarveout = cudaSharedmemCarveoutDefault;
  });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return call(__func__, CallClass::kOther, [&](Context& context) {
    const Loaded loaded(context, func);
    if (attr == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      require(value >= 0 && size_t{loaded.facts.static_shared_bytes} + value <=
                                loaded.properties.sharedMemPerBlockOptin);
      loaded.limit = value;
    } else if (attr == cudaFuncAttributePreferredSharedMemoryCarveout) {
      require(value >= cudaSharedmemCarveoutDefault && value <= cudaSharedmemCarveoutMaxShared);
    } else {
      throw Unsupported{"the simulator does not support the cluster attributes of a function"};
    }
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* func, cudaFuncCache /*cacheConfig*/) {
  return query(__func__, [&](Context& context) { context.registry.function(func); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned int /*flags*/) {
  return query(__func__, [&](Context& context) {
    const Loaded loaded(context, func);
    require(blockSize > 0);
    output(numBlocks) =
        dynamicSMemSize > loaded.most_dynamic_shared_bytes()
            ? 0
            : context.model.blocks_per_multiprocessor(loaded.facts, blockSize, dynamicSMemSize);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* func,
                                                          int blockSize, size_t dynamicSMemSize) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
      numBlocks, func, blockSize, dynamicSMemSize, cudaOccupancyDefault);
}
