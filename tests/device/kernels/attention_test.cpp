#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "attention_rig.h"

namespace lockstep::device {
namespace {

using model::AttentionConfig;
using model::CacheType;
using model::ElementType;
using model::PositionScheme;
using model::Profile;
using model::RotaryScaling;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

AttentionConfig with_cache(AttentionConfig config, CacheType cache) {
  config.cache = cache;
  config.key_scale = cache == CacheType::kElement ? 1 : 0.03F;
  config.value_scale = cache == CacheType::kElement ? 1 : 0.02F;
  return config;
}

class Attention : public KernelTest {
 protected:
  void expect_matches(const RigSetup& setup) {
    AttentionRig rig(*this, setup);
    rig.params.dispatch = Dispatch::kHeadGroup;
    rig.expect_append_matches();
    rig.expect_both_profiles_match();
  }
};

TEST_F(Attention, AppendAddsTheBiasRotatesAndQuantises) {
  for (const CacheType cache : {CacheType::kElement, CacheType::kInt8, CacheType::kFp8}) {
    AttentionRig(*this, {.config = with_cache({.query_heads = 4, .kv_heads = 2}, cache),
                         .lengths = {1, 0, 17, 40},
                         .bias = true})
        .expect_append_matches();
  }
}

TEST_F(Attention, AnIdleRowAppendsNothing) {
  const AttentionConfig config = {.position = {.scheme = PositionScheme::kAlibi}};
  const std::vector<uint16_t> junk(64, 0xABCD);
  const AppendParams append = {.config = config,
                               .cache = linear_cache(config, upload(junk), upload(junk), 1),
                               .rows = {1, upload<int32_t>({-1})},
                               .projected = unwritten<float>(qkv_width(config)),
                               .queries = upload(junk)};
  launch_append(append, stream().get());
  for (const void* array :
       {append.cache.keys, append.cache.values, static_cast<void*>(append.queries)}) {
    EXPECT_EQ(download(static_cast<const uint16_t*>(array), junk.size()), junk);
  }
}

// An A100 converts fp8 in software, and an H100 with an instruction.
TEST_F(Attention, QuantisingRoundsToEvenAndSaturatesOnBothArchitectures) {
  std::vector<float> numbers = {kInfinity, -kInfinity, std::nanf(""), -0.0F, 1e30F, 1e-42F};
  for (int exponent = -11; exponent < 10; ++exponent) {
    for (int sixteenths = 16; sixteenths < 32; ++sixteenths) {
      const float tie = std::ldexp(static_cast<float>(sixteenths) / 16, exponent);
      numbers.insert(numbers.end(),
                     {tie, -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2e3F)});
    }
  }
  numbers.resize(24 * 64);
  std::vector<float> projected(24 * 64);
  for (int copy = 0; copy < 2; ++copy)
    projected.insert(projected.end(), numbers.begin(), numbers.end());

  for (const sim::DeviceId gpu : {sim::kA100, sim::kH100}) {
    use_device(gpu);
    for (const CacheType cache : {CacheType::kInt8, CacheType::kFp8}) {
      const AttentionConfig config = {.query_heads = 24,
                                      .kv_heads = 24,
                                      .cache = cache,
                                      .position = {.scheme = PositionScheme::kAlibi}};
      auto* keys = unwritten<uint8_t>(numbers.size());
      launch_append({.config = config,
                     .cache = linear_cache(config, keys, unwritten<uint8_t>(numbers.size()), 1),
                     .rows = {1, upload<int32_t>({0})},
                     .projected = upload(projected)},
                    stream().get());
      const auto spelled = [&](const auto& codes) {
        std::vector<float> values(codes.size());
        for (size_t i = 0; i < codes.size(); ++i)
          values[i] = reference::code_values(config)[codes[i]];
        return bits_of(values);
      };
      EXPECT_EQ(spelled(download(keys, numbers.size())),
                spelled(reference::store_keys(config, numbers)));
    }
  }
}

TEST_F(Attention, EveryElementTypeCacheTypeAndHeadSizeMatchesOnBothArchitectures) {
  for (const sim::DeviceId gpu : {sim::kA100, sim::kH100}) {
    use_device(gpu);
    for (const ElementType element : {ElementType::kFp16, ElementType::kBf16}) {
      for (const CacheType cache : {CacheType::kElement, CacheType::kInt8, CacheType::kFp8}) {
        for (const int32_t head_size : {64, 128, 256}) {
          SCOPED_TRACE(head_size);
          expect_matches({with_cache({2, 1, head_size, element}, cache), {70, 0, 1}});
        }
      }
    }
  }
}

// With one token, whose weight is 1, the output is that token's value.
TEST_F(Attention, EveryCodeWidensToTheNumberThatItSpells) {
  std::vector<uint8_t> codes(256);
  std::iota(codes.begin(), codes.end(), 0);
  const auto expect_spelled = [&](const AttentionConfig& config, Profile profile) {
    auto* output = unwritten<uint16_t>(codes.size());
    launch_attention(
        device,
        {.config = config,
         .profile = profile,
         .cache = linear_cache(config, upload(std::vector<uint8_t>(256)), upload(codes), 1),
         .rows = {1, upload<int32_t>({0})},
         .queries = upload(std::vector<uint16_t>(256)),
         .output = output},
        stream().get());
    std::vector<float> wanted(codes.size());
    for (const uint8_t code : codes) wanted[code] = reference::code_values(config)[code] + 0.0F;
    EXPECT_EQ(bits_of(reference::widen(config.element, download(output, codes.size()))),
              bits_of(wanted));
  };
  for (const sim::DeviceId gpu : {sim::kA100, sim::kH100}) {
    use_device(gpu);
    for (const ElementType element : {ElementType::kFp16, ElementType::kBf16}) {
      for (const CacheType cache : {CacheType::kInt8, CacheType::kFp8}) {
        expect_spelled({1, 1, 256, element, cache}, Profile::kFp32);
        expect_spelled({1, 1, 256, element, cache}, Profile::kMma);
      }
    }
  }
}

TEST_F(Attention, ATileIsMaskedUnlessTheWindowHoldsAllOfIt) {
  // Tile 1 lacks its last token; is just whole; is just within the window; and lacks its first.
  expect_matches({{.query_heads = 4, .window = 100}, {127, 128, 164, 165}});
}

TEST_F(Attention, EveryGroupSizeMatches) {
  for (int32_t group = 1; group <= model::kMaxGroupSize; ++group) {
    SCOPED_TRACE(group);
    expect_matches({{.query_heads = 2 * group, .kv_heads = 2}, {200}});
  }
}

TEST_F(Attention, EveryPageSizeAndALinearCacheGiveTheSameBits) {
  for (const int32_t page_size : {0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}) {
    SCOPED_TRACE(page_size);
    expect_matches({{.query_heads = 2}, {63, 64, 65, 129}, page_size});
  }
}

TEST_F(Attention, PagesPastFourBillionElementsAreReached) {
  expect_matches({.config = with_cache({}, CacheType::kInt8),
                  .lengths = {40},
                  .first_page = (int64_t{1} << 32) / (16 * 64)});
}

TEST_F(Attention, EveryPositionSchemeMatches) {
  const model::PositionConfig schemes[] = {
      {.base = 500'000},
      {.rotary_size = 48},
      {.scheme = PositionScheme::kRotaryInterleaved, .rotary_size = 32},
      {.scaling = RotaryScaling::kLinear, .factor = 3},
      {.scaling = RotaryScaling::kLlama3, .factor = 8, .original_context = 256},
      {.scheme = PositionScheme::kAlibi},
      {.scheme = PositionScheme::kLearned, .learned_positions = 100}};
  for (const model::PositionConfig& position : schemes) {
    expect_matches({{.query_heads = 6, .kv_heads = 2, .position = position}, {2, 90}});
  }
}

TEST_F(Attention, AWindowKeepsItsSinksAndReadsNoRecycledPage) {
  expect_matches({{.window = 2}, {1, 2, 3, 66}, 1});
  expect_matches({{.window = 30, .sinks = 3}, {32, 33, 34, 300}, 4});
  // The sinks and the window are in different splits, with empty ones between.
  expect_matches({{.query_heads = 2, .window = 200, .sinks = 70}, {2100, 600}});
  // They are in different bundles of splits too, and the window spans two.
  expect_matches({{.query_heads = 2, .window = 300, .sinks = 130}, {4200}});
}

TEST_F(Attention, PositionShiftScoresTheSinksFromTheEndOfTheWindow) {
  for (const PositionScheme scheme : {PositionScheme::kRotaryHalf, PositionScheme::kAlibi}) {
    expect_matches({{.query_heads = 10,
                     .position = {.scheme = scheme},
                     .window = 10,
                     .sinks = 19,
                     .position_shift = true},
                    {29, 30, 50, 400}});
  }
}

TEST_F(Attention, EachBeamGetsTheBitsItWouldGetAlone) {
  for (const int32_t page_size : {0, 8}) {
    expect_matches({.lengths = {70, 70, 5, 5}, .page_size = page_size, .beam_width = 2});
    expect_matches({.lengths = {9, 9, 9, 80, 80, 80}, .page_size = page_size, .beam_width = 3});
    expect_matches({.lengths = {66, 66, 66, 66}, .page_size = page_size, .beam_width = 4});
  }
}

TEST_F(Attention, TilesWhoseMaximaAreFarApartMerge) {
  expect_matches({.config = {.query_heads = 4}, .lengths = {700}, .projected_deviation = 300});
}

// In fp16 the last two make every stored key infinite, and so every score but the newest.
TEST_F(Attention, HugeAndInfiniteScoresFollowTheContract) {
  for (const float key_offset : {-3e4F, 3e4F, -1e5F, 1e5F}) {
    expect_matches({.config = {.position = {.scheme = PositionScheme::kAlibi}},
                    .lengths = {1, 200, 1100},
                    .projected_offset = 10,
                    .key_offset = key_offset});
  }
}

TEST_F(Attention, TilesMergeByTheTreeOverTheirAbsoluteNumbers) {
  RigSetup setup = {.lengths = {256, 2560}, .projected_deviation = 0, .cancelling_values = true};
  expect_matches(setup);
  // Tiles 0 and 29 to 35: the window starts in the middle of a subtree.
  setup.config = {.window = 7 * 64, .sinks = 1};
  setup.lengths = {36 * 64};
  expect_matches(setup);
}

TEST_F(Attention, TheScoresAndTheMaskCanBeDumped) {
  constexpr size_t kHeads = 3;
  constexpr size_t kSpan = 80;
  AttentionRig rig(*this, {{.query_heads = kHeads, .window = 20, .sinks = 2}, {0, 75}});
  for (const Profile profile : {Profile::kFp32, Profile::kMma}) {
    rig.params.dump = {unwritten<float>(2 * kHeads * kSpan), unwritten<uint8_t>(2 * kSpan)};
    rig.expect_output_matches(profile);

    const std::vector<float> wanted = rig.reference_scores(1);
    std::vector<float> scores(2 * kHeads * kSpan);
    std::vector<uint8_t> mask(2 * kSpan);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] == -kInfinity) continue;
      scores[(kHeads + i / 75) * kSpan + i % 75] = wanted[i];
      mask[kSpan + i % 75] = 1;
    }
    EXPECT_EQ(std::ranges::count(mask, 1), 22);
    EXPECT_EQ(bits_of(download(rig.params.dump.scores, scores.size())), bits_of(scores));
    EXPECT_EQ(download(rig.params.dump.mask, mask.size()), mask);
  }
}

TEST_F(Attention, ABadCacheOrAMissingTableIsRefused) {
  const AttentionRig rig(*this, {.lengths = {3}});
  const auto expect_refused = [&](void (*spoil)(AttentionParams&)) {
    AttentionParams params = rig.params;
    spoil(params);
    EXPECT_THROW(launch_attention(device, params, stream().get()), std::invalid_argument);
  };
  expect_refused([](AttentionParams& p) { p.cache.page_size = 12; });
  expect_refused([](AttentionParams& p) { p.cache.token_stride = 68; });
  expect_refused([](AttentionParams& p) { p.beams.width = 2; });
  expect_refused([](AttentionParams& p) { p.config.position.scheme = PositionScheme::kAlibi; });
  expect_refused([](AttentionParams& p) { p.config.head_size = 96; });
  expect_refused([](AttentionParams& p) { ++p.queries; });
}

}  // namespace
}  // namespace lockstep::device
