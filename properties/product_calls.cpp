#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "properties/choices.h"
#include "properties/configurations.h"
#include "properties/generators.h"

namespace lockstep::properties {
namespace {

using traces::Distribution;
using traces::ProductCall;
using traces::ProductSource;

constexpr int32_t kMostMultiplyAdds = 1 << 21;

int32_t any_inputs(int32_t least, int32_t most) {
  return 8 * near_an_edge({2, 4, 8, 16, 32, 64, 96, 128}, least / 8, most / 8);
}

// Terms of very different sizes make a change in the order of a sum show.
traces::Recipe any_values() {
  return {.distribution = one_of({Distribution::kNormal, Distribution::kNormal, Distribution::kWide,
                                  Distribution::kLevels}),
          .seed = any_bits(),
          .scale = one_of({1.0F, 1.0F, 0.02F, 12.0F, 1e-4F})};
}

// The live rows lie at the start, at the end, or anywhere.
void choose_rows(ProductCall& call, int32_t live, bool with_idle_rows) {
  call.rows = live;
  if (!with_idle_rows) return;
  call.rows = near_an_edge({live + 1, 16, 32, 64, 256}, live + 1, std::max(live + 40, 257));
  call.idle.resize(call.rows);
  std::iota(call.idle.begin(), call.idle.end(), 0);
  if (chance(70)) {
    shuffle(call.idle);
  } else if (chance(50)) {
    std::ranges::reverse(call.idle);
  }
  call.idle.resize(call.rows - live);
  std::ranges::sort(call.idle);
}

void choose_columns(ProductCall& call, int32_t live) {
  const int32_t most = std::clamp(kMostMultiplyAdds / call.inputs / std::max(live, 8), 3, 300);
  const int32_t columns = near_an_edge({8, 16, 32, 64, 128, 256}, (most + 3) / 4, most);
  call.outputs = columns;
  if (chance(65)) return;
  call.columns = columns;
  call.first_column = between(0, 9);
  call.outputs += call.first_column + between(0, 3);
}

void choose_values(ProductCall& call) {
  call.input = any_values();
  call.weights = any_values();
  call.output = any_values();
  call.norm_weights = {.seed = any_bits(), .scale = 0.5F, .offset = 1};
  call.norm_epsilon = one_of({1e-5F, 1e-6F, 0.01F});
  call.accumulate = chance(50);
  if (call.rows < 8 || chance(75)) return;
  // It spoils one row, and must leave the others alone.
  const float value = one_of({std::numeric_limits<float>::infinity(),
                              std::numeric_limits<float>::quiet_NaN(), 65520.0F, -3e38F});
  const uint64_t row = between(0, call.rows - 1);
  call.input.overrides.push_back(
      {row * input_width(call) + one_of({0, call.inputs - 1}), std::bit_cast<uint32_t>(value)});
}

// A gate whose result passes fp16's range in a few places.
void overflow(ProductCall& call) {
  call.element = model::ElementType::kFp16;
  call.source = ProductSource::kGate;
  call.input = {.distribution = Distribution::kNormal, .seed = any_bits(), .scale = 150};
}

// What a case is sure to meet. Each 20 cases have every aim.
enum class Aim : uint8_t {
  kNothing,
  kRing,  // One shape of tensor-core tile, with more inputs than its stages hold.
  kSecondTile,
  kAlmostAllIdle,
  kOverflow,
  kMostFewRows,
  kManyRows,
  kWideNorm,
};

struct Turn {
  Aim aim = Aim::kNothing;
  bool mma16 = false;
  int32_t tile_rows = 0;
  bool wide_tile = false;
};

constexpr Turn kTurns[] = {{Aim::kRing, true, 32, false},
                           {Aim::kRing, true, 256, true},
                           {Aim::kManyRows},
                           {Aim::kWideNorm},
                           {Aim::kSecondTile, true},
                           {Aim::kMostFewRows},
                           {Aim::kOverflow, true},
                           {Aim::kRing, true, 32, true},
                           {Aim::kRing, true, 256, false},
                           {Aim::kAlmostAllIdle, true},
                           {Aim::kRing, true, 64, false},
                           {Aim::kRing, true, 128, true},
                           {Aim::kAlmostAllIdle},
                           {Aim::kWideNorm, true},
                           {Aim::kRing, true, 64, true},
                           {Aim::kRing, true, 128, false},
                           {Aim::kWideNorm},
                           {Aim::kNothing, true},
                           {Aim::kNothing},
                           {Aim::kNothing}};

}  // namespace

traces::Trace product_call(uint64_t ordinal) {
  const Turn& turn = kTurns[ordinal % std::size(kTurns)];
  const bool even_round = ordinal / std::size(kTurns) % 2 == 0;
  traces::Trace trace{.header = any_header()};
  if (turn.mma16) trace.header.profile = model::Profile::kMma16;
  ProductCall call{
      .element = one_of({model::ElementType::kFp16, model::ElementType::kBf16}),
      .source = one_of({ProductSource::kElements, ProductSource::kNorm, ProductSource::kGate}),
      .inputs = any_inputs(8, 600)};
  int32_t live = near_an_edge({1, 8, 16, 32, 64}, 1, 70);
  bool with_idle_rows = chance(60);
  switch (turn.aim) {
    case Aim::kRing: {
      const int32_t height = turn.tile_rows;
      live = near_an_edge({1, 8, height / 2, height}, height == 32 ? 1 : height / 2 + 1, height);
      const int32_t ring_inputs = turn.wide_tile ? 256 : std::max(768 * 32 / height, 256) + 128;
      call.inputs = any_inputs(ring_inputs + 8, ring_inputs + 140);
      trace.header.device.multiprocessors = turn.wide_tile ? 1 : one_of({4, 108, 132});
      break;
    }
    case Aim::kSecondTile:
      live = near_an_edge({256, 288, 512}, 257, 530);
      call.inputs = any_inputs(8, 72);
      break;
    case Aim::kAlmostAllIdle:
      live = even_round ? 1 : 0;
      with_idle_rows = true;
      break;
    case Aim::kMostFewRows:
      live = even_round ? 16 : 17;
      with_idle_rows = true;
      break;
    case Aim::kManyRows:
      live = near_an_edge({32, 64, 128}, 17, 140);
      with_idle_rows = true;
      break;
    case Aim::kWideNorm:
      // Another order of its sum changes the bits of only some rows.
      live = between(4, 7);
      with_idle_rows = false;
      call.source = ProductSource::kNorm;
      call.inputs = 8 * near_an_edge({512, 1024, 2048}, even_round ? 1025 : 128, 2100);
      break;
    case Aim::kOverflow:
    case Aim::kNothing:
      break;
  }
  choose_rows(call, live, with_idle_rows);
  choose_columns(call, live);
  choose_values(call);
  if (turn.aim == Aim::kOverflow) overflow(call);
  trace.operations.emplace_back(std::move(call));
  return trace;
}

}  // namespace lockstep::properties
