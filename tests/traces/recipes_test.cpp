#include "traces/recipes.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

namespace lockstep::traces {
namespace {

using testing::ElementsAre;

uint64_t fold(uint64_t digest, uint64_t word) {
  return (std::rotl(digest, 23) ^ word) * 0x9e3779b97f4a7c15;
}

// If one of these moves, every saved trace has changed its meaning.
TEST(Recipes, AreFrozen) {
  uint64_t tensors = random_word(0x1234'5678'9abc'def0, 7);
  for (int distribution = 0; distribution < 5; ++distribution) {
    const Recipe recipe{static_cast<Distribution>(distribution), 0x1'0000'0002, 3, -0.5F};
    for (const float x : expand(recipe, 1000)) tensors = fold(tensors, std::bit_cast<uint32_t>(x));
    tensors = fold(tensors, std::bit_cast<uint32_t>(element(recipe, uint64_t{1} << 40)));
  }
  EXPECT_EQ(tensors, 4834234832059698381U);

  EXPECT_THAT(expand({.tokens = {9}, .blocks = {0, ~0ULL}, .block_size = 3, .length = 5}, 50'000),
              ElementsAre(9, 43200, 36444, 25803, 43969, 3812));

  uint64_t weights = 0;
  for (const model::ElementType type : {model::ElementType::kFp16, model::ElementType::kBf16}) {
    const model::PositionConfig learned{.scheme = model::PositionScheme::kLearned,
                                        .learned_positions = 8};
    const model::Weights all =
        seeded_weights({.qkv_bias = true, .attention = {.element = type, .position = learned}}, 5);
    const model::LayerWeights& last = all.layers.back();
    for (const model::Tensor& tensor :
         {all.embedding, all.position_embedding, all.final_norm, all.head, last.attention_norm,
          last.qkv, last.qkv_bias, last.output, last.mlp_norm, last.gate_up, last.down}) {
      for (const uint16_t bits : tensor) weights = fold(weights, bits);
    }
  }
  EXPECT_EQ(weights, 11387727209683237361U);
}

TEST(Recipes, GiveTheSameElementsInAnyPieces) {
  const Recipe recipe{.seed = 3, .overrides = {{5, std::bit_cast<uint32_t>(INFINITY)}}};
  const std::vector<float> whole = expand(recipe, 20);
  EXPECT_EQ(whole[5], INFINITY);
  for (uint64_t first = 0; first < 14; ++first) {
    std::vector<float> piece(6);
    fill(recipe, first, piece);
    EXPECT_THAT(piece, testing::ElementsAreArray(&whole[first], 6));
    EXPECT_EQ(element(recipe, first), whole[first]);
  }
}

TEST(Recipes, GiveTheSameElementsInALongPieceAsOneByOne) {
  const Recipe recipe{.seed = 3};
  for (uint64_t first = 0; first < 4; ++first) {
    std::vector<float> piece(1000);
    fill(recipe, first, piece);
    for (size_t i = 0; i < piece.size(); ++i) ASSERT_EQ(piece[i], element(recipe, first + i)) << i;
  }
}

TEST(Recipes, HaveTheirStatedShapes) {
  const auto draw = [](Distribution distribution) { return expand({distribution, 1, 2}, 50'000); };
  double sum = 0;
  double squares = 0;
  for (const float x : draw(Distribution::kNormal)) {
    sum += x;
    squares += x * x;
  }
  EXPECT_NEAR(sum / 50'000, 0, 0.03);
  EXPECT_NEAR(std::sqrt(squares / 50'000), 2, 0.03);

  const auto [least, most] = std::ranges::minmax(draw(Distribution::kUniform));
  EXPECT_TRUE(least > -2 && least < -1.99 && most > 1.99 && most < 2);

  std::set<uint32_t> levels;
  for (const float x : draw(Distribution::kLevels)) levels.insert(std::bit_cast<uint32_t>(x));
  EXPECT_EQ(levels.size(), 10);

  std::set<int> exponents;
  for (const float x : draw(Distribution::kWide)) exponents.insert(std::ilogb(x));
  EXPECT_THAT((std::array{*exponents.begin(), *exponents.rbegin()}), ElementsAre(-23, 0));
}

TEST(Recipes, EqualBlocksGiveEqualTokensWhereverTheyStand) {
  const std::vector<int32_t> tokens =
      expand({.blocks = {4, 5, 4}, .block_size = 8, .length = 21}, 512);
  EXPECT_TRUE(std::equal(tokens.begin() + 16, tokens.end(), tokens.begin()));
  EXPECT_FALSE(std::equal(tokens.begin() + 8, tokens.begin() + 16, tokens.begin()));
}

}  // namespace
}  // namespace lockstep::traces
