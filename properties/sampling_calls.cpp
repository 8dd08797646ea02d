#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "properties/choices.h"
#include "properties/configurations.h"
#include "properties/generators.h"

namespace lockstep::properties {
namespace {

using traces::Distribution;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int32_t kMostOverrides = 70;

int32_t any_token(int32_t vocabulary) {
  return chance(25) ? one_of({0, vocabulary - 1}) : between(0, vocabulary - 1);
}

std::vector<traces::Recipe::Override> any_overrides(int32_t vocabulary) {
  std::map<int32_t, float> values;
  const auto plant = [&](int32_t most, float value) {
    for (int32_t count = between(1, most); count > 0; --count)
      values[any_token(vocabulary)] = value;
  };
  if (chance(35)) plant(8, -kInfinity);
  if (chance(25)) values[vocabulary - 1] = -kInfinity;
  if (chance(20)) plant(6, one_of({9.0F, 30.0F}));  // Equal leaders, far apart in a large row.
  if (chance(4)) plant(3, kInfinity);
  if (chance(3)) plant(1, std::numeric_limits<float>::quiet_NaN());
  if (chance(3)) plant(2, one_of({3e38F, -3e38F}));
  if (vocabulary <= kMostOverrides && chance(8)) {
    for (int32_t token = 0; token < vocabulary; ++token) values[token] = -kInfinity;
  }
  std::vector<traces::Recipe::Override> overrides;
  overrides.reserve(values.size());
  for (const auto& [token, value] : values) {
    overrides.push_back({static_cast<uint64_t>(token), std::bit_cast<uint32_t>(value)});
  }
  return overrides;
}

// Tokens that repeat, among them the leaders that the overrides planted.
std::vector<int32_t> any_history(const traces::Recipe& logits, int32_t vocabulary) {
  std::vector<int32_t> favourites;
  favourites.reserve(logits.overrides.size());
  for (const auto& planted : logits.overrides) {
    favourites.push_back(static_cast<int32_t>(planted.index));
  }
  for (int32_t count = between(1, 12); count > 0; --count) {
    favourites.push_back(any_token(vocabulary));
  }
  std::vector<int32_t> history(between(0, 24));
  for (int32_t& token : history) token = one_of(favourites);
  return history;
}

traces::SamplingRow any_row(int32_t vocabulary) {
  traces::SamplingRow row;
  row.logits = {
      .distribution = one_of({Distribution::kNormal, Distribution::kUniform, Distribution::kLevels,
                              Distribution::kLevels, Distribution::kFlat, Distribution::kWide}),
      .seed = any_bits(),
      .scale = one_of({0.5F, 1.0F, 3.0F, 8.0F, 60.0F, 1e-6F}),
      .offset = chance(70) ? 0 : one_of({0.5F, -20.0F, 1e4F}),
      .overrides = any_overrides(vocabulary)};
  row.sampling = any_sampling(vocabulary);
  if (row.sampling.seed == model::kNoSeed) row.sampling.seed = 7;
  if (chance(6)) row.sampling.temperature = one_of({1e-42F, 1e-6F, 1e6F, 3e38F});
  if (chance(4)) row.sampling.top_k = std::numeric_limits<int32_t>::max();
  if (chance(8)) row.sampling.top_p = one_of({1e-12F, 0.25F, 0.5F, 0.99999994F});
  row.position = chance(50) ? between(0, 3) : between(0, model::kMaxPosition);
  if (chance(25)) row.draw = one_of<uint64_t>({0, ~uint64_t{0}, ~uint64_t{0}, uint64_t{1} << 63});
  if (has_penalties(row.sampling)) {
    row.prompt = any_history(row.logits, vocabulary);
    row.output = any_history(row.logits, vocabulary);
  }
  return row;
}

traces::Trace sampling_trace(int32_t vocabulary, int32_t rows, bool greedy) {
  traces::SamplingCall call{.vocabulary = vocabulary};
  for (int32_t index = 0; index < rows; ++index) {
    traces::SamplingRow row = any_row(vocabulary);
    if (greedy) row.sampling = {.temperature = 0, .top_k = row.sampling.top_k, .seed = 0};
    call.rows.push_back(std::move(row));
  }
  traces::Trace trace{any_header(), {std::move(call)}};
  trace.header.profile = model::Profile::kFp32;
  return trace;
}

// Top-p alone, on rows that several blocks share.
traces::Trace spread_top_p_trace() {
  const int32_t vocabulary = near_an_edge({4096, 4224, 8192}, 4097, 9000);
  traces::Trace trace = sampling_trace(vocabulary, between(1, 3), /*greedy=*/false);
  for (traces::SamplingRow& row : std::get<traces::SamplingCall>(trace.operations[0]).rows) {
    row.sampling.top_k = one_of({0, 0, vocabulary});
    if (row.sampling.temperature == 0) row.sampling.temperature = 1;
    if (row.sampling.top_p == 1) row.sampling.top_p = between(0.05F, 0.999F);
    if (chance(85)) continue;
    // One token has all but 2^-20 of the weight, and the cut lies among those 2^32 times lighter.
    row.logits = {.seed = any_bits(), .scale = 0.5F};
    row.logits.overrides = {
        {static_cast<uint64_t>(any_token(vocabulary)), std::bit_cast<uint32_t>(23.0F)}};
    row.sampling = {.top_p = 0.99999994F, .seed = 0};
    row.draw = ~uint64_t{0} - (any_bits() >> 22);
  }
  return trace;
}

}  // namespace

traces::Trace sampling_call(uint64_t ordinal) {
  if (ordinal % 8 == 5) return spread_top_p_trace();
  const int32_t most = one_of({70, 1100, 5000});
  const int32_t vocabulary =
      ordinal < 3 ? static_cast<int32_t>(ordinal) + 1
                  : near_an_edge({2, 4, 20, 32, 64, 128, 256, 512, 1024, 2048, 4096}, 1, most);
  const int32_t rows = vocabulary <= 70 && chance(15) ? between(31, 33) : between(1, 6);
  return sampling_trace(vocabulary, rows, /*greedy=*/ordinal % 10 == 9);
}

traces::Trace large_sampling_call(uint64_t ordinal) {
  const int32_t vocabulary = ordinal % 5 == 0
                                 ? model::kMaxVocabulary
                                 : near_an_edge({8192, 16'384, 32'000, 50'257, 65'536, 128'256,
                                                 151'936, model::kMaxVocabulary - 1},
                                                5000, model::kMaxVocabulary);
  return sampling_trace(vocabulary, between(1, 3), /*greedy=*/ordinal % 8 == 7);
}

}  // namespace lockstep::properties
