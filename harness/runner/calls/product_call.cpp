#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "device/kernels/layers.h"
#include "device/kernels/live_rows.h"
#include "device/kernels/product/plan.h"
#include "harness/runner/calls/calls.h"
#include "harness/runner/calls/workbench.h"
#include "reference/layers.h"
#include "traces/recipes.h"

namespace lockstep::runner {
namespace {

using traces::ProductCall;
using traces::ProductSource;

// The call's tensors, on the host.
struct Operands {
  std::vector<int32_t> positions;
  std::vector<float> input;  // NaN in idle rows.
  std::vector<uint16_t> norm_weights;
  std::vector<uint16_t> weights;
  std::vector<float> output;
};

template <typename Tensor>
auto row_of(Tensor& tensor, const ProductCall& call, size_t row) {
  const size_t width = tensor.size() / call.rows;
  return std::span(tensor).subspan(row * width, width);
}

Operands make_operands(const ProductCall& call) {
  const size_t rows = call.rows;
  const size_t outputs = call.outputs;
  const auto elements = [&](const traces::Recipe& recipe, size_t count) {
    return reference::to_elements(call.element, traces::expand(recipe, count));
  };
  Operands operands{.positions = std::vector(rows, 0),
                    .input = traces::expand(call.input, rows * input_width(call)),
                    .norm_weights = elements(call.norm_weights, call.inputs),
                    .weights = elements(call.weights, outputs * call.inputs),
                    .output = traces::expand(call.output, rows * outputs)};
  for (const int32_t row : call.idle) {
    operands.positions[row] = -1;
    std::ranges::fill(row_of(operands.input, call, row), std::numeric_limits<float>::quiet_NaN());
  }
  return operands;
}

// Queues the layer that makes the product's activations, and points the product at them.
void make_activations(const ProductCall& call, const Operands& operands, const int32_t* positions,
                      Workbench& bench, device::ProductParams& product) {
  if (call.source == ProductSource::kElements) {
    product.element_input =
        bench.input("activations", reference::to_elements(call.element, operands.input));
    return;
  }
  const size_t count = static_cast<size_t>(call.rows) * call.inputs;
  const bool narrow = product.profile == model::Profile::kMma16;
  auto* wide = bench.output<float>("activations", narrow ? 0 : count);
  auto* elements = bench.output<uint16_t>("activations", narrow ? count : 0);
  product.input = wide;
  product.element_input = elements;
  const float* input = bench.input("input", operands.input);
  if (call.source == ProductSource::kNorm) {
    device::launch_norm({.input = input,
                         .positions = positions,
                         .weight = bench.input("norm weights", operands.norm_weights),
                         .element = call.element,
                         .epsilon = call.norm_epsilon,
                         .rows = call.rows,
                         .width = call.inputs,
                         .output = wide,
                         .element_output = elements},
                        bench.stream().get());
  } else {
    device::launch_gate({.gate_up = input,
                         .rows = call.rows,
                         .width = call.inputs,
                         .output = wide,
                         .element_output = elements,
                         .element = call.element,
                         .positions = positions},
                        bench.stream().get());
  }
}

struct Results {
  std::vector<float> activations;
  std::vector<float> output;
};

Results run_on_device(const ProductCall& call, const Operands& operands, const Backend& backend) {
  Workbench bench(backend);
  float* output = bench.input("output", operands.output);
  device::ProductParams product{
      .weights = {bench.input("weights", device::pack_matrix(operands.weights, call.inputs)),
                  call.element, call.outputs, call.inputs},
      .rows = call.rows,
      .first_column = call.first_column,
      .columns = column_count(call),
      .output = output + call.first_column,
      .output_stride = call.outputs,
      .accumulate = call.accumulate,
      .profile = backend.arithmetic.profile};
  const int32_t* positions = nullptr;
  if (!call.idle.empty()) {
    positions = bench.input("positions", operands.positions);
    auto* list = bench.output<int32_t>("live rows", device::live_list_entries(call.rows));
    device::launch_live_list({positions, call.rows, list}, bench.stream().get());
    product.live_list = list;
  }
  make_activations(call, operands, positions, bench, product);
  device::launch_product(backend.info, product, bench.stream().get());

  const size_t count = static_cast<size_t>(call.rows) * call.inputs;
  return {
      .activations = product.input != nullptr
                         ? bench.read(product.input, count)
                         : reference::widen(call.element, bench.read(product.element_input, count)),
      .output = bench.read(output, operands.output.size())};
}

std::vector<float> expected_activations(const ProductCall& call, const Operands& operands,
                                        int32_t row) {
  const std::span<const float> input = row_of(operands.input, call, row);
  if (call.source == ProductSource::kGate) return reference::gate(input);
  if (call.source == ProductSource::kElements) return {input.begin(), input.end()};
  return reference::norm(input, reference::widen(call.element, operands.norm_weights),
                         call.norm_epsilon);
}

// As the product reads them.
std::vector<float> as_stored(const ProductCall& call, model::Profile profile,
                             const std::vector<float>& activations) {
  if (profile != model::Profile::kMma16 && call.source != ProductSource::kElements)
    return activations;
  return reference::widen(call.element, reference::to_elements(call.element, activations));
}

void count_situations(const ProductCall& call, int32_t live, const Backend& backend, Judge& judge) {
  namespace plan = device::product;
  judge.reach(Situation::kNoLiveRow, live == 0);
  if (live == 0) return;
  judge.reach(Situation::kNormPastSlab,
              call.source == ProductSource::kNorm && call.inputs > device::kNormSlab);
  if (backend.arithmetic.profile != model::Profile::kMma16) {
    const bool many_lanes = call.rows > plan::kMostFewRows && live < call.rows;
    judge.reach(Situation::kFewLiveRowsInFp32, many_lanes && live <= plan::kMostFewRows);
    judge.reach(Situation::kManyLiveRowsInFp32, many_lanes && live > plan::kMostFewRows);
    return;
  }
  const int32_t columns = plan::tile_columns(backend.info, column_count(call));
  const int32_t rows = plan::tile_rows(live);
  const plan::Ring ring = plan::ring_of(columns, rows);
  if (call.inputs > ring.stages * ring.stage_inputs) {
    const int heights = std::countr_zero<uint32_t>(rows / plan::kLeastTileRows);
    const auto lowest = columns == plan::kWideColumns ? Situation::kWideRingOf32Rows
                                                      : Situation::kNarrowRingOf32Rows;
    judge.reach(static_cast<Situation>(static_cast<int>(lowest) + heights));
  }
  judge.reach(Situation::kProductPast256Rows, live > plan::kMostTileRows);
  judge.reach(Situation::kIdleRowsLowerTile, rows < plan::tile_rows(call.rows));
  judge.reach(Situation::kHalfStep, call.inputs % 16 != 0);
}

}  // namespace

Digests run_call(const ProductCall& call, const Backend& backend, Judge& judge) {
  const Operands operands = make_operands(call);
  const Results given = run_on_device(call, operands, backend);

  const reference::Projection projection(backend.arithmetic, call.element, operands.weights,
                                         call.inputs);
  const auto is_finite = [](float x) { return std::isfinite(x); };
  std::vector<float> expected = operands.output;
  for (int32_t row = 0; row < call.rows; ++row) {
    const bool idle = operands.positions[row] < 0;
    const Where where = [=] { return fmt::format("{}row {}", idle ? "idle " : "", row); };
    if (!idle) {
      const std::vector<float> exact = expected_activations(call, operands, row);
      const std::vector<float> stored = as_stored(call, backend.arithmetic.profile, exact);
      judge.reach(Situation::kActivationOverflow, call.source != ProductSource::kElements &&
                                                      std::ranges::all_of(exact, is_finite) &&
                                                      !std::ranges::all_of(stored, is_finite));
      judge.compare_numbers("activation", where, stored, row_of(given.activations, call, row));
      float* output = &row_of(expected, call, row)[call.first_column];
      for (const float sum : projection.product(stored, call.first_column, column_count(call))) {
        *output = call.accumulate ? *output + sum : sum;
        ++output;
      }
    }
    judge.compare_numbers("product", where, row_of(expected, call, row),
                          row_of(given.output, call, row));
  }
  count_situations(call, static_cast<int32_t>(std::ranges::count(operands.positions, 0)), backend,
                   judge);

  recorder::Digest of_device;
  recorder::Digest of_reference;
  of_device.add(given.output);
  of_reference.add(expected);
  return {of_device.value(), of_reference.value()};
}

}  // namespace lockstep::runner
