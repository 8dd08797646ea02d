#include "harness/runner/fitting.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>

#include "device/cache/kv_pool.h"
#include "harness/runner/pool_image.h"
#include "harness/simulator/control/control.h"

namespace lockstep::runner {
namespace {

// For weights, activations, graphs and the driver's rounding.
constexpr size_t kHeadroomBytes = size_t{512} << 20;

// If the device cannot say, the case runs as it is and meets the error itself.
bool is_too_large(const device::PoolShape& shape) {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  return is_huge(shape) && cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess &&
         shape.total_bytes() + kHeadroomBytes > free_bytes;
}

// Each of these gives the size that the pool had, or 0 if it is left alone.
size_t fit(traces::Scenario& scenario) {
  traces::EngineSettings& engine = scenario.engine;
  const device::PoolShape shape =
      device::pool_shape(scenario.model, engine.pages, engine.page_size);
  // So ample that no request waits for a page, which would change the order of the outputs.
  constexpr int64_t kAmpleRequests = 64;
  const int64_t ample =
      (engine.lanes + kAmpleRequests) * (engine.max_length / engine.page_size + 2);
  if (ample >= engine.pages || !is_too_large(shape)) return 0;
  engine.pages = static_cast<int32_t>(ample);
  return shape.total_bytes();
}

size_t fit(traces::AttentionCall& call) {
  const device::PoolShape shape =
      device::pool_shape({.layers = 1, .attention = call.config}, call.pages, call.page_size);
  if (!is_too_large(shape)) return 0;
  call.pages = 1;  // Page 0 holds junk.
  for (traces::AttentionRow& row : call.rows) {
    for (int32_t& page : row.pages) page = call.pages++;
  }
  return shape.total_bytes();
}

}  // namespace

std::optional<std::string> fit_into_gpu(traces::Trace& trace) {
  if (sim::control::simulator() != nullptr) return std::nullopt;
  size_t largest = trace.header.scenario ? fit(*trace.header.scenario) : 0;
  for (traces::Operation& operation : trace.operations) {
    if (auto* call = std::get_if<traces::AttentionCall>(&operation)) {
      largest = std::max(largest, fit(*call));
    }
  }
  if (largest == 0) return std::nullopt;
  return fmt::format(
      "the far pages of a pool of {} GiB: this GPU has less free, so its case ran in a small one",
      (largest + (size_t{1} << 29)) >> 30);
}

}  // namespace lockstep::runner
