// Preloaded ahead of the simulator, this hides it, so that lockstep takes the paths of a card.
//
//   MOCK_SETTINGS   the simulator's settings, as JSON
//   MOCK_REFUSES    PTX with this text fails to load
//   MOCK_HANGS_ON   PTX with this text never loads
//   MOCK_DIES_ON    PTX with this text ends the process
//   MOCK_LAUNCHES   a file that gets the grid of each launch
#include <cuda_runtime_api.h>
#include <lockstep/simulator.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string_view>

namespace {

template <typename Function>
Function* next(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool has_text_of(const char* variable, const void* code) {
  const char* text = std::getenv(variable);
  return text != nullptr && std::strstr(static_cast<const char*>(code), text) != nullptr;
}

template <typename... Rest>
cudaError_t logged(const char* call, const void* kernel, dim3 grid, Rest... rest) {
  if (const char* file = std::getenv("MOCK_LAUNCHES")) {
    std::ofstream(file, std::ios::app) << grid.x << ' ' << grid.y << ' ' << grid.z << '\n';
  }
  return next<cudaError_t(const void*, dim3, Rest...)>(nullptr, call)(kernel, grid, rest...);
}

}  // namespace

extern "C" {

const lockstep_simulator* lockstep_get_simulator() {
  const lockstep_simulator* simulator = next(lockstep_get_simulator, __func__)();
  // A child that lockstep has put on the simulator is meant to see it.
  const std::string_view preloaded = std::getenv("LD_PRELOAD");
  if (preloaded.find("libcudart") < preloaded.find("mock_card")) return simulator;
  if (simulator->begin_case(std::getenv("MOCK_SETTINGS"), /*reset=*/1) != nullptr) std::abort();
  return nullptr;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* options,
                                void** values, unsigned count, cudaLibraryOption* library_options,
                                void** library_values, unsigned library_count) {
  if (has_text_of("MOCK_REFUSES", code)) return cudaErrorInvalidPtx;
  if (has_text_of("MOCK_DIES_ON", code)) std::abort();
  while (has_text_of("MOCK_HANGS_ON", code)) pause();
  return next(cudaLibraryLoadData, __func__)(library, code, options, values, count, library_options,
                                             library_values, library_count);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return logged(__func__, kernel, grid, block, arguments, shared_bytes, stream);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): this is what <<<...>>> calls.
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return logged(__func__, kernel, grid, block, arguments, shared_bytes, stream);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
