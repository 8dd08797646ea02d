// The twins as a program, which `lockstep qualify` runs under compute-sanitizer.
//
//   --list                     prints each name with the kind of its bug, or "none"
//   buggy|corrected NAME...    fails if one cannot be launched, or a corrected one faults
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string_view>

#include "launch.h"

namespace lockstep::twins {
namespace {

std::map<std::string, Twin> twins_by_name() {
  const std::pair<std::string, std::vector<Twin>> groups[] = {
      {"Memory", memory_twins()}, {"Value", value_twins()}, {"Ordering", ordering_twins()},
      {"Block", block_twins()},   {"Grid", grid_twins()},   {"Heap", heap_twins()},
      {"Matrix", matrix_twins()}};
  std::map<std::string, Twin> all;
  for (const auto& [group, twins] : groups) {
    for (const Twin& twin : twins) all[group + '.' + twin.name] = twin;
  }
  for (const Construct& each : constructs()) {
    all["Correct." + each.name] = {each.name, "none", each.kernel, each.kernel, each.shape};
  }
  return all;
}

bool run(const Twin& twin, bool is_buggy) {
  if (is_buggy) alarm(120);  // A bug may hang a card's kernel, and outlive whoever started us.
  const Buffers buffers = make_buffers();
  cudaError_t result = launch(is_buggy ? twin.buggy : twin.corrected, twin.shape, buffers);
  // Some bugs are reported only when their result reaches the host.
  std::array<int, kItems> output = {};
  const cudaError_t waited =
      cudaMemcpy(output.data(), buffers.out, sizeof output, cudaMemcpyDeviceToHost);
  if (result == cudaSuccess && !is_buggy) result = waited;
  if (result != cudaSuccess)
    std::fprintf(stderr, "%s: %s\n", twin.name.c_str(), cudaGetErrorName(result));
  return result == cudaSuccess;
}

}  // namespace
}  // namespace lockstep::twins

int main(int count, char** words) {
  const auto twins = lockstep::twins::twins_by_name();
  const std::string_view form = count > 1 ? words[1] : "";
  if (form == "--list") {
    for (const auto& [name, twin] : twins) std::printf("%s %s\n", name.c_str(), twin.kind.c_str());
    return 0;
  }
  for (int index = 2; index < count || index == 2; ++index) {
    if ((form != "buggy" && form != "corrected") || index >= count ||
        !twins.contains(words[index])) {
      std::fprintf(stderr, "usage: %s --list | buggy|corrected NAME...\n", words[0]);
      return 2;
    }
    if (!lockstep::twins::run(twins.at(words[index]), form == "buggy")) return 1;
  }
  return 0;
}
