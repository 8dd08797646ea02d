// How fast the simulator runs the decode kernels with every checker on. Preload it to run this.
#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "device/kernels/attention.h"
#include "device/kernels/product.h"
#include "device/kernels/sampler.h"
#include "harness/simulator/control/control.h"

namespace lockstep::device {
namespace {

using sim::control::simulator;

template <typename Item>
Item* allocate(size_t count) {
  void* buffer = nullptr;
  cudaMalloc(&buffer, count * sizeof(Item));
  return static_cast<Item*>(buffer);
}

template <typename Item>
Item* upload(const std::vector<Item>& items) {
  Item* buffer = allocate<Item>(items.size());
  cudaMemcpy(buffer, items.data(), items.size() * sizeof(Item), cudaMemcpyHostToDevice);
  return buffer;
}

// Halves between 1/8 and 1/4.
uint16_t* halves(size_t count) {
  std::vector<uint16_t> items(count);
  std::ranges::generate(
      items, [random = std::minstd_rand(count)]() mutable { return 0x3000 + random() % 1024; });
  return upload(items);
}

float* floats(size_t count) {
  std::vector<float> items(count);
  std::ranges::generate(
      items, [random = std::minstd_rand(count)]() mutable { return random() * 0x1p-28F; });
  return upload(items);
}

bool start(benchmark::State& state) {
  if (simulator() == nullptr) {
    state.SkipWithError("the simulator is not preloaded");
    return false;
  }
  simulator()->reset({.strict = true});
  return true;
}

template <typename Launch>
void measure(benchmark::State& state, const Launch& launch) {
  launch();  // The first also decodes the kernel.
  cudaDeviceSynchronize();
  const uint64_t before = simulator()->counters().thread_instructions;
  for ([[maybe_unused]] auto iteration : state) {
    launch();
    cudaDeviceSynchronize();
  }
  const auto instructions =
      static_cast<double>(simulator()->counters().thread_instructions - before);
  state.counters["thread_instructions"] = {instructions, benchmark::Counter::kIsRate};
  for (const auto& finding : simulator()->take_findings())
    state.SkipWithError(finding.message.c_str());
  for (const auto& unchecked : simulator()->take_unchecked())
    state.SkipWithError(unchecked.c_str());
}

void attention(benchmark::State& state, model::Profile profile) {
  if (!start(state)) return;
  constexpr int32_t kPageSize = 16;
  const auto kv_heads = static_cast<int32_t>(state.range(0));
  const auto tokens = static_cast<int32_t>(state.range(1));
  const model::AttentionConfig config{
      .query_heads = 4 * kv_heads, .kv_heads = kv_heads, .head_size = 128};
  std::vector<int32_t> pages(tokens / kPageSize);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, std::minstd_rand(tokens));
  const size_t elements = static_cast<size_t>(tokens) * model::kv_width(config);
  const DeviceInfo device = query_device();
  const size_t workspace_bytes = attention_workspace_bytes(device, config, {1, tokens});
  const AttentionParams params{.config = config,
                               .profile = profile,
                               .cache = paged_cache(config, halves(elements), halves(elements),
                                                    kPageSize, upload(pages), tokens / kPageSize),
                               .rows = {.count = 1, .positions = upload<int32_t>({tokens - 1})},
                               .queries = halves(model::query_width(config)),
                               .output = allocate<uint16_t>(model::query_width(config)),
                               .workspace = allocate<std::byte>(workspace_bytes),
                               .workspace_bytes = workspace_bytes};
  measure(state, [&] { launch_attention(device, params, nullptr); });
}
BENCHMARK_CAPTURE(attention, fp32, model::Profile::kFp32)
    ->ArgNames({"kv_heads", "tokens"})
    ->Args({1, 32})
    ->Args({8, 4096})
    ->Args({1, 131'072});
BENCHMARK_CAPTURE(attention, mma, model::Profile::kMma)
    ->ArgNames({"kv_heads", "tokens"})
    ->Args({8, 4096});

void product(benchmark::State& state) {
  if (!start(state)) return;
  const auto rows = static_cast<int32_t>(state.range(0));
  const auto inputs = static_cast<int32_t>(state.range(1));
  const auto outputs = static_cast<int32_t>(state.range(2));
  const ProductParams params{.weights = {.data = halves(static_cast<size_t>(inputs) * outputs),
                                         .outputs = outputs,
                                         .inputs = inputs},
                             .input = floats(static_cast<size_t>(rows) * inputs),
                             .rows = rows,
                             .columns = outputs,
                             .output = floats(static_cast<size_t>(rows) * outputs),
                             .output_stride = outputs,
                             .accumulate = true};
  const DeviceInfo device = query_device();
  measure(state, [&] { launch_product(device, params, nullptr); });
}
BENCHMARK(product)
    ->ArgNames({"rows", "inputs", "outputs"})
    ->Args({2, 64, 64})
    ->Args({1, 576, 49'152})
    ->Args({256, 576, 1536});

void sampler(benchmark::State& state) {
  if (!start(state)) return;
  const auto vocabulary = static_cast<int32_t>(state.range(0));
  const SamplerParams params{
      .logits = floats(vocabulary),
      .rows = 1,
      .vocabulary = vocabulary,
      .filters = {upload<float>({1.25F}), upload<int32_t>({50}), upload<float>({0.9F}),
                  upload<float>({0}), upload<uint64_t>({uint64_t{1} << 63})},
      .tokens = allocate<int32_t>(1),
      .statuses = allocate<model::RowStatus>(1),
      .workspace = allocate<std::byte>(sampler_workspace_bytes(1, vocabulary))};
  measure(state, [&] { launch_sampler(params, nullptr); });
}
BENCHMARK(sampler)->ArgName("vocabulary")->Arg(512)->Arg(262'144);

}  // namespace
}  // namespace lockstep::device
