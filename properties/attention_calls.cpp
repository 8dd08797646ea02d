#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <set>

#include "properties/choices.h"
#include "properties/configurations.h"
#include "properties/generators.h"

namespace lockstep::properties {
namespace {

using traces::AttentionCall;
using traces::AttentionRow;
using traces::Distribution;
using traces::Recipe;

// Query elements times tokens in one ordinary call, which keeps it to tens of milliseconds.
constexpr int32_t kWork = 600'000;

enum class Values : uint8_t {
  kUnit,
  kPeaked,         // Tile maxima far apart, so merges rescale and underflow.
  kHuge,           // Near the largest fp16, so scores pass 2^31.
  kVeryLow,        // Every score far below zero.
  kMinusInfinity,  // Whole tiles have no weight.
  kEqualScores,
  kCancelling,  // Large values that sum to zero, so the order of a sum shows in the rounded output.
  kWide,        // Subnormals and cancellation.
  kNotFinite,
};

Values any_values(const model::AttentionConfig& config) {
  // Few configurations can make every score minus infinity, so those must try it often.
  if (config.cache == model::CacheType::kElement && !is_rotary(config.position) && chance(15)) {
    return Values::kMinusInfinity;
  }
  constexpr int kWeights[] = {10, 3, 1, 2, 1, 1, 2, 2, 1};
  return static_cast<Values>(weighted(kWeights));
}

Recipe any_recipe(float scale) {
  return {.distribution = one_of({Distribution::kUniform, Distribution::kNormal}),
          .seed = any_bits(),
          .scale = scale};
}

void plant_non_finite(Recipe& recipe, int64_t elements) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (elements == 0 || chance(50)) return;
  const float value = one_of({kInfinity, -kInfinity, std::numeric_limits<float>::quiet_NaN()});
  recipe.overrides.push_back({any_bits() % elements, std::bit_cast<uint32_t>(value)});
}

void plant_opposites(Recipe& values, int32_t tokens, int32_t width) {
  constexpr float kLarge = 30'000;
  if (tokens < 2) return;
  for (int32_t column = between(0, 15); column < width; column += width / 4) {
    const int64_t first = between(0, tokens - 2);
    const int64_t second = between(static_cast<int32_t>(first) + 1, tokens - 1);
    values.overrides.push_back(
        {static_cast<uint64_t>(first * width + column), std::bit_cast<uint32_t>(kLarge)});
    values.overrides.push_back(
        {static_cast<uint64_t>(second * width + column), std::bit_cast<uint32_t>(-kLarge)});
  }
}

AttentionRow any_row(const model::AttentionConfig& config, int32_t length) {
  if (length == 0) return {};
  AttentionRow row{
      .length = length, .keys = any_recipe(1), .values = any_recipe(1), .projected = any_recipe(1)};
  switch (any_values(config)) {
    case Values::kUnit:
      break;
    case Values::kPeaked:
      row.projected.scale = one_of({4.0F, 16.0F, 100.0F});
      break;
    case Values::kHuge:
      for (Recipe* recipe : {&row.keys, &row.values, &row.projected}) {
        recipe->distribution = Distribution::kUniform;
        recipe->scale = recipe == &row.projected ? 4e4F : 6e4F;
      }
      break;
    case Values::kVeryLow:
      row.keys.offset = -200;
      row.projected.offset = 200;
      break;
    case Values::kMinusInfinity:
      row.keys.offset = -3e38F;
      row.projected.offset = 10;
      break;
    case Values::kCancelling:
      row.keys.distribution = Distribution::kFlat;
      plant_opposites(row.values, length - 1, kv_width(config));
      break;
    case Values::kEqualScores:
      row.keys.distribution = Distribution::kFlat;
      break;
    case Values::kWide:
      for (Recipe* recipe : {&row.keys, &row.values, &row.projected}) {
        recipe->distribution = one_of({Distribution::kWide, Distribution::kLevels});
        recipe->scale = one_of({4.0F, 1e-3F, 1e-30F});
      }
      break;
    case Values::kNotFinite:
      plant_non_finite(row.keys, int64_t{length - 1} * kv_width(config));
      plant_non_finite(row.values, int64_t{length - 1} * kv_width(config));
      plant_non_finite(row.projected, qkv_width(config));
      break;
  }
  return row;
}

int32_t pages_of(const AttentionCall& call, const AttentionRow& row) {
  return (row.length + call.page_size - 1) / call.page_size;
}

int32_t pages_needed(const AttentionCall& call) {
  int32_t count = 0;
  for (const AttentionRow& row : call.rows) count += pages_of(call, row);
  return count;
}

void deal(AttentionCall& call, std::vector<int32_t> pages) {
  if (chance(90)) shuffle(pages);
  auto next = pages.begin();
  for (AttentionRow& row : call.rows) {
    row.pages.assign(next, next + pages_of(call, row));
    next += pages_of(call, row);
  }
}

void place_in_small_pool(AttentionCall& call) {
  // Page 0 is what unused table entries name, so it holds junk.
  std::vector<int32_t> pages(std::max(1, pages_needed(call)) + one_of({0, 0, 1, 5}));
  std::iota(pages.begin(), pages.end(), 1);
  call.pages = 1 + static_cast<int32_t>(pages.size());
  deal(call, std::move(pages));
}

// Pages on both sides of 2^31 and 2^32 elements, where narrow offsets go negative or wrap.
void place_in_huge_pool(AttentionCall& call) {
  const int64_t page_elements = int64_t{call.page_size} * kv_width(call.config);
  const auto wrap = static_cast<int32_t>((int64_t{1} << 32) / page_elements);
  const int32_t needed = pages_needed(call);
  call.pages = wrap + needed + 4;
  std::set<int32_t> pages;
  for (int32_t step = 0; std::ssize(pages) < needed; ++step) {
    for (const int32_t page :
         {call.pages - 1 - step, wrap / 2 + 1 + step, wrap - step, wrap / 2 - step, 1 + 2 * step}) {
      if (std::ssize(pages) < needed) pages.insert(page);
    }
  }
  deal(call, {pages.begin(), pages.end()});
}

AttentionCall any_layout(const model::AttentionConfig& config) {
  using traces::Dispatch;
  AttentionCall call{.config = config};
  call.page_size = chance(12) ? 0 : chance(70) ? one_of({1, 4, 16, 32}) : 1 << between(0, 10);
  call.spare_width = chance(60) ? 0 : one_of({1, 7, 70});
  if (chance(40)) call.bias = any_recipe(0.5F);
  call.max_splits = chance(60) ? 0 : one_of({1, 2, 3, 5});
  call.dispatch = one_of({Dispatch::kAutomatic, Dispatch::kHeadGroup, Dispatch::kSingleHead});
  return call;
}

std::vector<int32_t> length_edges(const AttentionCall& call) {
  const model::AttentionConfig& config = call.config;
  return {1,
          call.page_size,
          2 * call.page_size,
          16,
          64,
          128,
          192,
          256,
          512,
          576,
          1024,
          1536,
          2048,
          config.window,
          config.window + config.sinks,
          config.window + 64,
          config.window + 512};
}

traces::Trace as_trace(AttentionCall call) { return {any_header(), {std::move(call)}}; }

void see_everything(model::AttentionConfig& config) {
  config.window = config.sinks = 0;
  config.position_shift = false;
}

// Chance would hardly ever give many splits, since the length, the table, the workspace and the
// device each cap them. So the count comes first, and those are drawn to allow it.
traces::Trace call_with_splits_past(int32_t edge) {
  constexpr int32_t kSplitTokens = 128;
  constexpr int32_t kMostMultiprocessors = 132;
  const int32_t splits =
      edge + (chance(50) ? 1 : between(2, std::min(12, kMostMultiprocessors - edge)));
  const int32_t length =
      splits * kSplitTokens - one_of({0, kSplitTokens - 1, between(0, kSplitTokens - 1)});
  AttentionCall call = any_layout(any_attention(1, edge > 32 ? 1 : between(1, 3), 64, length));
  see_everything(call.config);
  call.page_size = std::min(call.page_size, kSplitTokens);
  call.spare_width = call.max_splits = 0;
  call.rows.push_back(any_row(call.config, length));
  if (chance(50)) {
    call.rows.insert(call.rows.begin() + between(0, 1), any_row(call.config, between(0, 1100)));
  }
  if (call.page_size > 0) place_in_small_pool(call);
  traces::Trace trace = as_trace(std::move(call));
  trace.header.device.multiprocessors = between(splits, kMostMultiprocessors);
  return trace;
}

// Rows that would each fit in the work list, on a device too small for all of their splits.
traces::Trace call_short_of_slots() {
  const int32_t multiprocessors = between(2, 5);
  const int32_t max_length = multiprocessors * one_of({128, 128, 256});
  AttentionCall call = any_layout(any_attention(between(3, 6), 1, 64, max_length));
  see_everything(call.config);
  call.max_splits = 0;
  for (int32_t rows = multiprocessors + between(0, 1); rows > 0; --rows) {
    call.rows.push_back(
        any_row(call.config, near_an_edge(length_edges(call), max_length / 2, max_length)));
  }
  if (call.page_size > 0) place_in_small_pool(call);
  traces::Trace trace = as_trace(std::move(call));
  trace.header.device.multiprocessors = multiprocessors;
  return trace;
}

// Scores that are large and yet close, so that the last bits of a dot show in the weights. The
// query is wide, or its products with 8-bit codes would add up exactly.
void draw_keys_together(AttentionRow& row) {
  row.keys = {
      .distribution = Distribution::kNormal, .seed = row.keys.seed, .scale = 0.01F, .offset = 1};
  row.projected = {.distribution = Distribution::kWide, .seed = row.projected.seed, .scale = 1000};
}

traces::Trace long_call(bool longest) {
  constexpr int32_t kLongest = 131'072;
  const int32_t max_length = longest ? kLongest : one_of({1100, 2100, 4200, 8300});
  const int32_t head_size = longest ? 64 : one_of({64, 64, 128, 256});
  const int32_t most_heads = std::clamp(8 * kWork / (max_length * head_size), 1, 16);
  AttentionCall call = any_layout(any_attention(1, between(1, most_heads), head_size, max_length));
  if (longest) see_everything(call.config);
  const int32_t edge = std::bit_floor(static_cast<uint32_t>(max_length));
  const int32_t length =
      longest ? kLongest : near_an_edge({edge, edge - 512, edge + 64}, edge / 2 + 1, max_length);
  call.rows.push_back(any_row(call.config, length));
  // A short neighbour leaves most of its splits empty.
  if (!longest && chance(60)) {
    call.rows.insert(call.rows.begin() + between(0, 1),
                     any_row(call.config, near_an_edge(length_edges(call), 0, 600)));
  }
  if (call.page_size > 0) place_in_small_pool(call);
  return as_trace(std::move(call));
}

}  // namespace

traces::Trace attention_call(uint64_t ordinal) {
  if (ordinal % 25 == 13) return call_short_of_slots();
  constexpr int32_t kLongestInCrowd = 260;
  const bool crowded = ordinal % 50 == 7;  // More rows than one micro-batch takes.
  const int32_t head_size = crowded ? 64 : one_of({64, 64, 128, 128, 256});
  const int32_t kv_heads = crowded ? 1 : one_of({1, 1, 2, 3});
  const int32_t group = crowded || chance(50) ? between(1, 4) : between(1, model::kMaxGroupSize);
  const int32_t beam_width = chance(15) ? between(2, model::kMaxBeamWidth) : 1;
  const int32_t groups = crowded ? between(133, 150) : between(1, 5);
  const int32_t tokens = kWork / (kv_heads * group * head_size * beam_width);
  const int32_t max_length = crowded ? 9 : std::clamp(2 * tokens / (groups + 1), 66, 2100);

  AttentionCall call =
      any_layout(any_attention(kv_heads, group, head_size, crowded ? kLongestInCrowd : max_length));
  if (crowded) call.page_size = std::min(call.page_size, 16);
  call.beam_width = beam_width;
  if (beam_width > 1) call.beam_seed = any_bits();
  for (int32_t index = 0; index < groups; ++index) {
    const bool idle = groups > 1 && index != groups / 2 && chance(15);
    // A few rows of a crowd are long enough to split, so the work list must find them anywhere.
    const bool splits = crowded && beam_width == 1 && chance(4);
    const int32_t length = idle     ? 0
                           : splits ? between(129, kLongestInCrowd)
                                    : near_an_edge(length_edges(call), 1, max_length);
    for (int32_t beam = 0; beam < beam_width; ++beam) {
      call.rows.push_back(any_row(call.config, length));
    }
  }
  if (ordinal % 5 == 4) draw_keys_together(call.rows[call.rows.size() / 2]);
  if (ordinal % 20 == 3) {
    call.page_size = std::max(call.page_size, 2);
    place_in_huge_pool(call);
  } else if (call.page_size > 0) {
    place_in_small_pool(call);
  }
  return as_trace(std::move(call));
}

traces::Trace long_attention_call(uint64_t ordinal) {
  traces::Trace trace = ordinal % 5 == 2 ? call_with_splits_past(32 << (ordinal / 5 % 3))
                                         : long_call(ordinal % 40 < 2);
  trace.header.profile = ordinal % 2 == 0 ? model::Profile::kFp32 : model::Profile::kMma;
  return trace;
}

}  // namespace lockstep::properties
