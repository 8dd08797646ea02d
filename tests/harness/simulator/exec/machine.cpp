#include "machine.h"

#include <cstring>
#include <span>
#include <stdexcept>

namespace lockstep::sim::test {

Result run_body(std::string_view body, std::vector<uint32_t> words, Launch launch,
                std::string_view declarations, MemoryKind kind) {
  DeviceMemory memory;
  Module module(qualify::kernel_text(body, qualify::Target::kSm90, declarations), memory);

  const size_t size_bytes = words.size() * sizeof(uint32_t);
  Allocation& buffer = *memory.allocate(kind, size_bytes);
  std::memcpy(buffer.bytes(buffer.address, size_bytes), words.data(), size_bytes);
  launch.parameters = std::as_bytes(std::span(&buffer.address, 1));
  Result result{run(*module.find_kernel(qualify::kKernelName), launch), std::move(words)};
  std::memcpy(result.words.data(), buffer.bytes(buffer.address, size_bytes), size_bytes);
  return result;
}

Result run_body(std::string_view body, uint32_t threads, uint32_t blocks,
                std::string_view declarations) {
  return run_body(body, std::vector<uint32_t>(size_t{threads} * blocks),
                  {.grid = {blocks, 1, 1}, .block = {threads, 1, 1}}, declarations);
}

std::vector<uint64_t> evaluate(std::string_view code, const std::vector<Operands>& cases) {
  const std::string body = qualify::lanes_body(std::array{std::string(code)});
  const auto blocks = static_cast<uint32_t>((cases.size() + kWarpSize - 1) / kWarpSize);
  const size_t threads = size_t{blocks} * kWarpSize;
  const size_t first_result = threads * sizeof(Operands) / sizeof(uint32_t);
  std::vector<uint32_t> words(first_result + 2 * threads);
  std::memcpy(words.data(), cases.data(), cases.size() * sizeof(Operands));
  const Result result =
      run_body(body, std::move(words), {.grid = {blocks, 1, 1}, .block = {kWarpSize, 1, 1}});
  if (result.status != LaunchStatus::kOk) throw std::runtime_error(result.message);

  std::vector<uint64_t> values(cases.size());
  std::memcpy(values.data(), &result.words[first_result], values.size() * sizeof(uint64_t));
  return values;
}

}  // namespace lockstep::sim::test
