// Conversions, the contract's functions, Philox and the tensor cores.
#include "reference/numbers.h"

#include <Random123/philox.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "reference/functions.h"
#include "reference/positions.h"
#include "reference/sampler.h"
#include "reference/sums.h"

namespace lockstep::reference {
namespace {

using model::CacheType;
using model::ElementType;
using model::TensorCoreFamily;
using testing::ElementsAre;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Each line's hexadecimal words, after `skipped` others.
std::vector<std::vector<uint32_t>> read_words(const std::string& file, int skipped = 0) {
  std::ifstream stream(std::filesystem::path(std::getenv("LOCKSTEP_TEST_DATA")) / file);
  std::vector<std::vector<uint32_t>> lines;
  for (std::string line; std::getline(stream, line);) {
    std::istringstream words(line);
    std::string name;
    for (int i = 0; i < skipped; ++i) words >> name;
    lines.emplace_back();
    for (uint32_t word = 0; words >> std::hex >> word;) lines.back().push_back(word);
  }
  return lines;
}

// Every code is its own nearest, and a point halfway between two goes to the even one.
void expect_nearest_even(const model::AttentionConfig& config, Code largest, Code sign) {
  const std::span<const float> value = code_values(config);
  for (Code code = 0; code < largest; ++code) {
    const Code next = code + 1;
    const float half = value[code] + (value[next] - value[code]) / 2;
    const std::vector<float> inputs{value[code], std::nextafter(half, 0.0F), half,
                                    std::nextafter(half, kInfinity), -value[next]};
    const std::vector<Code> codes{code, code, code % 2 == 0 ? code : next, next, Code(sign | next)};
    ASSERT_EQ(store_keys(config, inputs), codes);
  }
}

TEST(Conversions, RoundToNearestEvenAtEveryCode) {
  expect_nearest_even({.element = ElementType::kFp16}, 0x7bff, 0x8000);
  expect_nearest_even({.element = ElementType::kBf16}, 0x7f7f, 0x8000);
  expect_nearest_even({.cache = CacheType::kFp8}, 0x7e, 0x80);
}

TEST(Conversions, ElementsOverflowToInfinity) {
  EXPECT_THAT(to_elements(ElementType::kFp16, std::array{1.0F, 65519.0F, 65520.0F, -0.0F, kNan}),
              ElementsAre(0x3c00, 0x7bff, 0x7c00, 0x8000, 0x7fff));
  EXPECT_THAT(to_elements(ElementType::kBf16, std::array{1.0F, 3.4e38F, kNan}),
              ElementsAre(0x3f80, 0x7f80, 0x7fff));
}

TEST(Conversions, EightBitCachesScaleAndSaturate) {
  const std::array inputs{5.0F, 7.0F, -1e9F, kInfinity, kNan};
  EXPECT_THAT(store_keys({.cache = CacheType::kInt8, .key_scale = 2}, inputs),
              ElementsAre(2, 4, 0x81, 127, 0));
  EXPECT_THAT(store_values({.cache = CacheType::kFp8, .value_scale = 2}, inputs),
              ElementsAre(0x42, 0x46, 0xfe, 0x7e, 0x7f));
  const std::span<const float> fp8 = code_values({.cache = CacheType::kFp8});
  EXPECT_THAT((std::array{fp8[1], fp8[0x38], fp8[0x7e]}), ElementsAre(0x1p-9F, 1, 448));
}

TEST(Functions, Exp2IsCloseMonotoneAndExactAtIntegers) {
  double worst = 0;
  float previous = 0;
  for (int i = -(1 << 20); i <= 1 << 20; ++i) {
    const float x = std::ldexp(static_cast<float>(i), -20);
    const float y = exp2(x);
    worst = std::max(worst, std::abs(y / std::exp2(double{x}) - 1));
    if (y < previous) FAIL() << "not monotone at " << x;
    previous = y;
  }
  RecordProperty("relative_error", testing::PrintToString(worst));
  EXPECT_LT(worst, 1.8e-7);
  for (int n = -126; n < 128; ++n) EXPECT_EQ(exp2(static_cast<float>(n)), std::ldexp(1.0F, n));
  EXPECT_EQ(exp2(-126.001F), 0);
  EXPECT_EQ(exp2(128), kInfinity);
}

TEST(Functions, LogarithmsAndTheirInverseAreClose) {
  for (int i = 0; i < 20'000; ++i) {
    const auto t = static_cast<float>(std::pow(1.001, i));
    ASSERT_NEAR(ln(t), std::log(double{t}), 2e-7 * std::log(t));
    ASSERT_NEAR(log2d(t), std::log2(double{t}), 1e-14);
    ASSERT_NEAR(exp2d(-i / 500.0) / std::exp2(-i / 500.0), 1, 1e-15);
  }
}

TEST(Functions, RotaryAnglesAreAsGoodFarOutAsNearZero) {
  const Rotary rotary({.head_size = 64, .position = {.base = 500'000}});
  double worst = 0;
  for (int32_t position = 0; position <= model::kMaxPosition; position += 1 + position / 300) {
    std::vector<float> head(32, 1);
    head.resize(64);
    rotary.rotate(head, position);
    for (int i = 0; i < 32; ++i) {
      const double angle = position * std::pow(500'000.0, -i / 32.0);
      worst = std::max(
          {worst, std::abs(head[i] - std::cos(angle)), std::abs(head[i + 32] - std::sin(angle))});
    }
  }
  RecordProperty("error", testing::PrintToString(worst));
  EXPECT_LT(worst, 1.5e-7);
}

TEST(Philox, DrawsMatchThePublishedAnswers) {
  if (std::getenv("LOCKSTEP_TEST_DATA") == nullptr) GTEST_SKIP() << "LOCKSTEP_TEST_DATA is unset";
  int drawn = 0;
  for (const char* file : {"philox/philox4x32_10_kat.txt", "philox/philox4x32_10_old_kat.txt"}) {
    for (const std::vector<uint32_t>& w : read_words(file, 2)) {
      ASSERT_EQ(w.size(), 10);
      EXPECT_THAT(r123::Philox4x32()({{w[0], w[1], w[2], w[3]}}, {{w[4], w[5]}}).v,
                  ElementsAre(w[6], w[7], w[8], w[9]));
      if (w[1] != 0 || w[2] != 0 || w[3] != 0) continue;
      EXPECT_EQ(draw(uint64_t{w[5]} << 32 | w[4], w[0]), uint64_t{w[7]} << 32 | w[6]);
      ++drawn;
    }
  }
  EXPECT_GE(drawn, 5);
}

float step(TensorCoreFamily family, ElementType type, std::vector<float> a, std::vector<float> b,
           float c) {
  a.resize(16);
  b.resize(16);
  const Matrix column = Eigen::Map<const Matrix>(b.data(), 16, 1);
  return tensor_core_steps(family, type, as_row(a), column, Row::Constant(1, c))[0];
}

void expect_recording(const std::string& gpu, TensorCoreFamily family, ElementType type) {
  const std::string file = gpu + (type == ElementType::kFp16 ? "_fp16.txt" : "_bf16.txt");
  const auto lines = read_words("tensor-core/" + file);
  ASSERT_EQ(lines.size(), 5000) << file;
  for (const std::vector<uint32_t>& words : lines) {
    const size_t k = words.size() / 2 - 1;
    const std::vector<Element> a(words.begin(), words.begin() + k);
    const std::vector<Element> b(words.begin() + k, words.begin() + 2 * k);
    const float d =
        step(family, type, widen(type, a), widen(type, b), std::bit_cast<float>(words[2 * k]));
    ASSERT_EQ(std::bit_cast<uint32_t>(d), words.back()) << file << ":" << &words - lines.data() + 1;
  }
}

TEST(TensorCores, ReproduceEveryRecordedLine) {
  if (std::getenv("LOCKSTEP_TEST_DATA") == nullptr) GTEST_SKIP() << "LOCKSTEP_TEST_DATA is unset";
  for (const ElementType type : {ElementType::kFp16, ElementType::kBf16}) {
    expect_recording("h100", TensorCoreFamily::kHopper, type);
    expect_recording("b200", TensorCoreFamily::kHopper, type);
    expect_recording("a100", TensorCoreFamily::kAmpere, type);
    expect_recording("l40s", TensorCoreFamily::kAmpere, type);
  }
}

TEST(TensorCores, FollowTheContractWhereNothingWasRecorded) {
  const auto hopper = [](std::vector<float> a, std::vector<float> b, float c) {
    return step(TensorCoreFamily::kHopper, ElementType::kBf16, std::move(a), std::move(b), c);
  };
  EXPECT_EQ(std::bit_cast<uint32_t>(hopper({-0.0F}, {1}, -0.0F)), 0);
  EXPECT_EQ(std::bit_cast<uint32_t>(hopper({-0x1p-80F}, {0x1p-75F}, 0)), 0);
  EXPECT_EQ(hopper({0x1.8p-80F}, {0x1p-69F}, 0), 0x1p-149F);
  EXPECT_EQ(hopper({0x1p100F}, {-0x1p28F}, 0), -kInfinity);
  EXPECT_EQ(hopper({kInfinity, 1}, {2, 1}, 1), kInfinity);
  EXPECT_TRUE(std::isnan(hopper({kInfinity}, {0}, 1)));
  EXPECT_TRUE(std::isnan(hopper({kInfinity}, {1}, -kInfinity)));
  // A zero product has no say in E, but a subnormal input speaks at the least exponent.
  EXPECT_EQ(hopper({0x1p100F}, {0}, 0x1.000002p-60F), 0x1.000002p-60F);
  EXPECT_EQ(hopper({0x1p-133F}, {0x1p126F}, 0x1p-26F), 0x1p-7F);
}

}  // namespace
}  // namespace lockstep::reference
