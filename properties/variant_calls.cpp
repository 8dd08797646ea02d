#include "properties/variant_calls.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "properties/choices.h"
#include "properties/configurations.h"

namespace lockstep::properties {
namespace {

using model::CacheType;
using traces::Distribution;

// Of a few shapes, the one that costs least.
template <typename Shape, typename Cost>
const Shape& cheap(const std::vector<Shape>& shapes, int draws, Cost cost) {
  const Shape* best = &one_of(shapes);
  while (--draws > 0) {
    if (const Shape& other = one_of(shapes); cost(other) < cost(*best)) best = &other;
  }
  return *best;
}

// Finite, and tame enough for an error bound to mean something.
traces::AttentionRow tame_row(int32_t length) {
  const auto recipe = [] { return traces::Recipe{Distribution::kNormal, any_bits()}; };
  traces::AttentionRow row{
      .length = length, .keys = recipe(), .values = recipe(), .projected = recipe()};
  if (chance(30)) {
    row.projected.scale = one_of({3.0F, 8.0F});
  } else if (chance(20)) {
    // Scores that overflow or underflow unless their maximum is taken off.
    row.projected.offset = 4;
    row.keys.offset = one_of({-3.5F, 3.5F});
  }
  return row;
}

void place(traces::AttentionCall& call, bool huge_pool) {
  const auto pages_of = [&](const traces::AttentionRow& row) {
    return (row.length + call.page_size - 1) / call.page_size;
  };
  int32_t needed = 0;
  for (const traces::AttentionRow& row : call.rows) needed += pages_of(row);
  // Half of a huge pool's pages in use lie past 2^31 or 2^32 elements.
  const int64_t edge = (int64_t{1} << between(31, 32)) / call.page_size / kv_width(call.config);
  const int32_t first = huge_pool ? static_cast<int32_t>(edge) - needed / 2 + 1 : 1;
  std::vector<int32_t> pages(needed + between(0, 2));
  std::iota(pages.begin(), pages.end(), first);
  shuffle(pages);
  call.pages = first + static_cast<int32_t>(pages.size());
  auto next = pages.begin();
  for (traces::AttentionRow& row : call.rows) {
    row.pages.assign(next, next + pages_of(row));
    next += pages_of(row);
  }
}

traces::Trace attention_case(const std::vector<AttentionShape>& supported, uint64_t index) {
  const bool is_long = index % 10 == 1;
  const bool is_wide = index % 5 == 3;  // Many outputs, for the verdicts on invariance.
  const AttentionShape& shape = cheap(supported, is_long ? 8 : 2, [&](const AttentionShape& s) {
    return is_long ? query_width(s.config) * (1 + 9 * s.config.window)
                   : s.page_size * kv_width(s.config);
  });
  traces::AttentionCall call{.config = shape.config, .page_size = shape.page_size};
  model::AttentionConfig& config = call.config;
  const int32_t width = query_width(config);
  const int32_t most_rows = std::max(1, (1 << 21) / (call.page_size * kv_width(config)));
  const int32_t rows =
      std::min(is_wide ? 32'768 / width + 1 : between(1, is_long ? 2 : 4), most_rows);
  const int32_t max_length = is_wide ? 18 : std::clamp(300'000 / (width * rows), 40, 1100);

  if (config.cache != CacheType::kElement) {
    config.key_scale = between(0.04F, 0.09F);
    config.value_scale = between(0.02F, 0.04F);
  }
  if (config.window > 0) config.window = near_an_edge({2, 16, 64, call.page_size}, 1, max_length);
  if (config.sinks > 0) config.sinks = near_an_edge({4, 16}, 1, 17);
  const int32_t page = call.page_size;
  const std::vector edges = {1,  page, 2 * page, 3 * page, 5 * page, 32,
                             64, 128,  256,      512,      1024,     config.window + config.sinks};
  for (int32_t row = 0; row < rows; ++row) {
    call.rows.push_back(tame_row(near_an_edge(edges, 1, max_length)));
  }
  if (is_long) {
    const int32_t length = index % 20 == 1 ? 4096 : near_an_edge({1024, 2048, 4096}, 1000, 4200);
    call.rows[between(0, rows - 1)] = tame_row(length);
  }
  call.spare_width = chance(60) ? 0 : between(1, 9);
  place(call, index % 20 == 6);

  traces::Trace trace{any_header(), {std::move(call)}};
  trace.header.profile = model::Profile::kFp32;  // A variant names its own.
  return trace;
}

traces::SamplingRow sampling_row(const SamplerShape& shape) {
  const int32_t vocabulary = shape.vocabulary;
  traces::SamplingRow row{
      .logits = {one_of({Distribution::kNormal, Distribution::kUniform, Distribution::kLevels}),
                 any_bits(), one_of({1.0F, 2.0F, 5.0F}),
                 chance(80) ? 0.0F : one_of({-200.0F, 200.0F})},
      .sampling = {.temperature = between(0.5F, 2.0F),
                   .seed = static_cast<int64_t>(any_bits() / 2)},
      .position = between(0, 5000)};
  if (vocabulary > 1 && chance(40)) {
    constexpr auto kMasked = std::bit_cast<uint32_t>(-std::numeric_limits<float>::infinity());
    row.logits.overrides = {{static_cast<uint64_t>(one_of({0, vocabulary - 1})), kMasked}};
  }
  if (shape.greedy && chance(50)) row.sampling.temperature = 0;
  if (shape.top_k) row.sampling.top_k = near_an_edge({2, 5, 8, vocabulary}, 1, vocabulary + 1);
  if (shape.top_p) row.sampling.top_p = between(0.1F, 0.95F);
  if (shape.min_p) row.sampling.min_p = between(0.02F, 0.5F);
  return row;
}

traces::Trace sampling_case(const std::vector<SamplerShape>& supported, uint64_t index) {
  const bool many_draws = index % 40 == 2;
  const SamplerShape& shape = cheap(supported,
                                    many_draws        ? 200
                                    : index % 20 == 5 ? 1
                                                      : 3,
                                    [&](const SamplerShape& s) {
                                      if (!many_draws) return s.vocabulary;
                                      // A few dozen tokens, and each mix of filters in turn.
                                      const uint64_t filters =
                                          (s.top_k ? 1 : 0) + (s.top_p ? 2 : 0) + (s.min_p ? 4 : 0);
                                      const uint64_t wanted = (index / 40 + 1) % 8;
                                      return std::abs(s.vocabulary - 32) + (s.greedy ? 500 : 0) +
                                             20 * std::popcount(filters ^ wanted);
                                    });
  traces::SamplingCall call{.vocabulary = shape.vocabulary};
  if (many_draws) {
    traces::SamplingRow row = sampling_row(shape);
    row.logits.scale = 1;
    if (shape.top_k) row.sampling.top_k = between(4, 12);
    if (shape.top_p) row.sampling.top_p = between(0.5F, 0.9F);
    call.rows.assign(std::clamp((1 << 24) / shape.vocabulary, 200, 1200), row);
    // Both the seed and the position must move the draw.
    for (int32_t n = 0; n < std::ssize(call.rows); ++n) {
      if (index / 40 % 2 == 0) {
        call.rows[n].sampling.seed += n;
      } else {
        call.rows[n].position += n;
      }
    }
  } else {
    for (int32_t rows = between(1, shape.vocabulary > 10'000 ? 2 : 5); rows > 0; --rows) {
      call.rows.push_back(sampling_row(shape));
    }
  }
  traces::Trace trace{any_header(), {std::move(call)}};
  trace.header.profile = model::Profile::kFp32;
  return trace;
}

// Each shape, changed in each of `count` ways.
template <typename Shape, typename Change>
void multiply(std::vector<Shape>& shapes, int count, Change change) {
  std::vector<Shape> product;
  for (const Shape& shape : shapes) {
    for (int way = 0; way < count; ++way) change(product.emplace_back(shape), way);
  }
  shapes = std::move(product);
}

}  // namespace

std::vector<AttentionShape> attention_shapes() {
  using Shape = AttentionShape;
  constexpr int32_t kKvHeads[] = {1, 2, 3, 8};
  std::vector<Shape> shapes(1);
  multiply(shapes, 3, [](Shape& s, int way) { s.config.head_size = 64 << way; });
  multiply(shapes, 4, [&](Shape& s, int way) { s.config.kv_heads = kKvHeads[way]; });
  multiply(shapes, model::kMaxGroupSize,
           [](Shape& s, int way) { s.config.query_heads = s.config.kv_heads * (way + 1); });
  multiply(shapes, 11, [](Shape& s, int way) { s.page_size = 1 << way; });
  multiply(shapes, 2, [](Shape& s, int way) { s.config.element = model::ElementType(way); });
  multiply(shapes, 3, [](Shape& s, int way) { s.config.cache = CacheType(way); });
  multiply(shapes, 3, [](Shape& s, int way) {
    s.config.window = way > 0 ? 1 : 0;
    s.config.sinks = way > 1 ? 1 : 0;
  });
  // A variant is handed its queries already rotated, so only ALiBi is its business.
  multiply(shapes, 2, [](Shape& s, int way) {
    using model::PositionScheme;
    s.config.position = {.scheme = way == 0 ? PositionScheme::kLearned : PositionScheme::kAlibi,
                         .learned_positions = way == 0 ? model::kMaxPosition : 0};
  });
  return shapes;
}

std::vector<SamplerShape> sampler_shapes() {
  std::vector<SamplerShape> shapes;
  for (const int32_t vocabulary : {1, 2, 7, 31, 32, 33, 100, 255, 256, 1000, 1023, 1024, 1025, 4096,
                                   4097, 32'000, 50'257, 128'256, model::kMaxVocabulary}) {
    shapes.push_back({vocabulary});
  }
  for (const auto feature :
       {&SamplerShape::greedy, &SamplerShape::top_k, &SamplerShape::top_p, &SamplerShape::min_p}) {
    multiply(shapes, 2, [=](SamplerShape& shape, int way) { shape.*feature = way == 1; });
  }
  return shapes;
}

traces::Trace variant_call(const std::vector<AttentionShape>& supported, uint64_t seed,
                           uint64_t index) {
  return generate(mix(seed, index), [&] { return attention_case(supported, index); });
}

traces::Trace variant_call(const std::vector<SamplerShape>& supported, uint64_t seed,
                           uint64_t index) {
  return generate(mix(seed, index), [&] { return sampling_case(supported, index); });
}

}  // namespace lockstep::properties
