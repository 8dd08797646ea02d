#include "device/engine/memory_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "device/cache/kv_pool.h"
#include "device/engine/device_options.h"
#include "device/kernels/cuda_error.h"
#include "device/kernels/device_info.h"
#include "device/runtime/decode_runtime.h"
#include "device/runtime/require.h"

namespace lockstep::device {
namespace {

constexpr uint64_t kMinPages = 2;  // Page 0, and one to hand out.
constexpr uint64_t kMaxPages = std::numeric_limits<int32_t>::max();

double gib(uint64_t size_bytes) { return static_cast<double>(size_bytes) / (1 << 30); }

std::string table_row(std::string_view name, uint64_t size_bytes, std::string_view note = "") {
  return fmt::format("{:<21}{:>8.2f} GiB{}\n", name, gib(size_bytes), note);
}

std::string suggestion(const MemoryReport& report, double utilization) {
  const uint64_t size_bytes = report.cache_bytes_within(utilization);
  return size_bytes < kMinPages * report.page_bytes ? "no cache fits" : kv_cache_flag(size_bytes);
}

}  // namespace

uint64_t MemoryReport::cache_bytes_within(double utilization) const {
  require(utilization > 0 && utilization <= 1,
          "--gpu-memory-utilization must be above 0 and at most 1, not {}", utilization);
  const auto share = static_cast<uint64_t>(static_cast<double>(device_bytes) * utilization);
  const uint64_t rest = engine_bytes() - kv_cache_bytes() + outside_bytes + graph_bytes;
  return share < rest ? 0 : std::min((share - rest) / page_bytes, kMaxPages) * page_bytes;
}

MemoryReport plan_memory(const EngineDescription& engine, const DriverOverhead& overhead) {
  const EngineSettings& settings = engine.settings;
  model::validate(engine.model);
  validate(settings);
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the device's free memory");

  const TransformerOptions options =
      transformer_options(engine.model, engine.profile, settings, engine.devices);
  const TransformerBytes transformer = Transformer::planned_bytes(options, query_device()).front();
  const RuntimeBytes runtime = DecodeRuntime::planned_bytes(
      runtime_config(engine.model, settings, engine.devices, engine.observe),
      Transformer::shape_of(options));
  const uint64_t page_bytes = pool_shape(engine.model, 1, settings.page_size).total_bytes();
  return {.device_bytes = total_bytes,
          .weight_bytes = transformer.weights,
          .activation_bytes = transformer.activations,
          .buffer_bytes = transformer.workspace + runtime.device,
          .outside_bytes = total_bytes - free_bytes + overhead.rounding_bytes,
          .graph_bytes = overhead.graph_bytes,
          .page_bytes = page_bytes,
          .pages = settings.pages,
          .pinned_bytes = runtime.pinned + page_bytes * settings.host_pages};
}

int32_t choose_pages(const MemoryReport& report, const CacheSize& size) {
  const uint64_t share_bytes = report.cache_bytes_within(size.utilization);
  const uint64_t pages = size.bytes.value_or(share_bytes) / report.page_bytes;
  if (size.bytes) {
    require(pages >= kMinPages, "{} is too small: a cache takes at least {} pages of {} bytes",
            kv_cache_flag(*size.bytes), kMinPages, report.page_bytes);
    require(pages * report.page_bytes <= report.cache_bytes_within(1),
            "{} does not fit on this device; to fill it: {}", kv_cache_flag(*size.bytes),
            suggestion(report, 1));
  } else {
    require(pages >= kMinPages,
            "{:g}% of the device's {:.2f} GiB leaves no room for a KV cache; to fill it: {}",
            100 * size.utilization, gib(report.device_bytes), suggestion(report, 1));
  }
  return static_cast<int32_t>(pages);
}

std::string kv_cache_flag(uint64_t size_bytes) {
  return fmt::format("`--kv-cache-memory={}` ({:.2f} GiB)", size_bytes, gib(size_bytes));
}

std::string describe(const MemoryReport& report, double utilization) {
  return table_row("device", report.device_bytes) + table_row("weights", report.weight_bytes) +
         table_row("peak activations", report.activation_bytes) +
         table_row("other device memory", report.buffer_bytes + report.outside_bytes) +
         table_row("graphs", report.graph_bytes) +
         table_row("KV cache", report.kv_cache_bytes(),
                   fmt::format("  {} pages of {} bytes", report.pages, report.page_bytes)) +
         fmt::format("\nTo fit {:g}% of the device: {}\nTo fill the device: {}\n",
                     100 * utilization, suggestion(report, utilization), suggestion(report, 1));
}

}  // namespace lockstep::device
