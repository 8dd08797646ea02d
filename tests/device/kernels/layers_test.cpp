#include "device/kernels/layers.h"

#include <numeric>

#include "device/kernels/append.h"
#include "device/kernels/attention.h"
#include "device/kernels/position_tables.h"
#include "kernel_test.h"
#include "reference/layers.h"
#include "reference/transformer.h"
#include "traces/recipes.h"

namespace lockstep::device {
namespace {

using model::ElementType;

class Layers : public KernelTest {
 protected:
  // Takes a prompt through a model of one layer as rows, and compares the logits of every row.
  void expect_logits_match(model::ModelConfig config, int32_t rows) {
    config.layers = 1;
    config_ = config;
    rows_ = rows;
    const model::Weights weights = traces::seeded_weights(config, 7);
    std::vector<int32_t> tokens(rows);
    for (int32_t row = 0; row < rows; ++row) tokens[row] = (row * 13 + 5) % config.vocabulary;
    const float* logits = forward(weights, tokens);

    reference::Sequence sequence(reference::Model(config, weights, {}));
    for (int32_t row = 0; row < rows; ++row) {
      const auto wanted = sequence.feed(tokens[row], reference::Logits::kCompute).logits;
      ASSERT_EQ(bits_of(download(logits + row * wanted.size(), wanted.size())), bits_of(wanted))
          << "row " << row << " of " << rows;
    }
  }

  PackedMatrix pack(const model::Tensor& matrix, int32_t inputs) {
    return {upload(pack_matrix(matrix, inputs)), config_.attention.element,
            static_cast<int32_t>(matrix.size() / inputs), inputs};
  }

 private:
  const float* forward(const model::Weights& weights, const std::vector<int32_t>& tokens) {
    const model::LayerWeights& layer = weights.layers[0];
    const int32_t width = config_.width;
    std::vector<int32_t> positions(rows_);
    std::iota(positions.begin(), positions.end(), 0);
    const TokenRows rows = {rows_, upload(positions), upload(std::vector(rows_, 0))};

    auto* x = unwritten<float>(rows_ * width);
    launch_embedding({pack(weights.embedding, width), pack(weights.position_embedding, width),
                      upload(tokens), rows.positions, rows_, x},
                     stream().get());
    const float* projected = product(layer.qkv, width, {.input = norm(x, layer.attention_norm)});
    product(layer.output, query_width(config_.attention),
            {.element_input = attend(rows, projected), .output = x});
    auto* gated = unwritten<float>(rows_ * config_.mlp_width);
    launch_gate({product(layer.gate_up, width, {.input = norm(x, layer.mlp_norm)}), rows_,
                 config_.mlp_width, gated},
                stream().get());
    product(layer.down, config_.mlp_width, {.input = gated, .output = x});
    return product(weights.head, width, {.input = norm(x, weights.final_norm)});
  }

  const float* norm(const float* input, const model::Tensor& weight) {
    auto* output = unwritten<float>(rows_ * config_.width);
    launch_norm({input, nullptr, upload(weight), config_.attention.element, config_.norm_epsilon,
                 rows_, config_.width, output},
                stream().get());
    return output;
  }

  // It adds to the output, if there is one.
  const float* product(const model::Tensor& matrix, int32_t inputs, ProductParams params) {
    params.weights = pack(matrix, inputs);
    params.rows = rows_;
    params.output_stride = params.columns = params.weights.outputs;
    params.accumulate = params.output != nullptr;
    if (!params.accumulate) params.output = unwritten<float>(rows_ * params.columns);
    launch_product(device, params, stream().get());
    return params.output;
  }

  const uint16_t* attend(const TokenRows& rows, const float* projected) {
    const model::AttentionConfig& config = config_.attention;
    const CacheView cache = linear_cache(config, unwritten<uint16_t>(rows_ * kv_width(config)),
                                         unwritten<uint16_t>(rows_ * kv_width(config)), rows_);
    auto* queries = unwritten<uint16_t>(rows_ * query_width(config));
    auto* output = unwritten<uint16_t>(rows_ * query_width(config));
    launch_append({config, cache, rows, projected, nullptr, upload(rotary_turns(config)), queries},
                  stream().get());
    launch_attention(
        device,
        {.config = config, .cache = cache, .rows = rows, .queries = queries, .output = output},
        stream().get());
    return output;
  }

  model::ModelConfig config_;
  int32_t rows_ = 0;
};

TEST_F(Layers, FewRowsAndManyRowsGiveTheReferencesLogits) {
  for (const ElementType element : {ElementType::kFp16, ElementType::kBf16}) {
    for (const int32_t rows : {1, 9, 16, 17, 66}) {
      expect_logits_match(
          {.width = 72, .mlp_width = 40, .vocabulary = 67, .attention = {.element = element}},
          rows);
    }
  }
}

TEST_F(Layers, MoreChunksThanWarpsAddUpInOrder) {
  for (const int32_t rows : {3, 18}) {
    expect_logits_match({.width = 136, .mlp_width = 1096, .vocabulary = 5}, rows);
  }
}

TEST_F(Layers, LearnedPositionsAreAddedToTheEmbedding) {
  const model::PositionConfig learned = {.scheme = model::PositionScheme::kLearned,
                                         .learned_positions = 5};
  expect_logits_match({.width = 8, .mlp_width = 8, .attention = {.position = learned}}, 5);
}

TEST_F(Layers, ARangeOfColumnsHasTheBitsOfTheWholeAndTouchesNothingElse) {
  constexpr int32_t kColumns = 150;
  const PackedMatrix weights =
      pack(reference::to_elements(ElementType::kFp16, bell(1, kColumns * 80)), 80);
  for (const int32_t rows : {2, 20}) {
    const std::vector<float> junk = bell(2, rows * kColumns);
    const ProductParams whole = {.weights = weights,
                                 .input = upload(bell(3, rows * 80)),
                                 .rows = rows,
                                 .columns = kColumns,
                                 .output = upload(junk),
                                 .output_stride = kColumns};
    float* output = upload(junk);
    ProductParams part = whole;
    part.first_column = 37;
    part.columns = 70;
    part.output = output + 37;
    launch_product(device, whole, stream().get());
    launch_product(device, part, stream().get());

    std::vector<float> wanted = download(whole.output, junk.size());
    for (size_t i = 0; i < junk.size(); ++i) {
      if (i % kColumns < 37 || i % kColumns >= 107) wanted[i] = junk[i];
    }
    EXPECT_EQ(bits_of(download(output, junk.size())), bits_of(wanted));
    part.columns = 114;
    EXPECT_THROW(launch_product(device, part, stream().get()), std::invalid_argument);
  }
}

TEST_F(Layers, TheTiledProductTakesUnderThreeInstructionsForEachMultiplyAdd) {
  sim::control::Simulator* simulator = sim::control::simulator();
  if (simulator == nullptr) GTEST_SKIP() << "needs the simulator";
  constexpr int32_t kSize = 64;
  launch_product(device,
                 {.weights = pack(model::Tensor(kSize * kSize), kSize),
                  .input = upload(bell(1, kSize * kSize)),
                  .rows = kSize,
                  .columns = kSize,
                  .output = unwritten<float>(kSize * kSize),
                  .output_stride = kSize},
                 stream().get());
  stream().synchronize();
  const double each = simulator->counters().thread_instructions / (1.0 * kSize * kSize * kSize);
  RecordProperty("instructions", std::to_string(each));
  EXPECT_GT(each, 1);
  EXPECT_LT(each, 3);
}

TEST_F(Layers, AnIdleRowIsEmbeddedAsZerosAndThenLeftAlone) {
  const model::Tensor ones = reference::to_elements(ElementType::kFp16, std::vector(8, 1.0F));
  const int32_t* positions = upload<int32_t>({-1, 3});
  auto* embedded = unwritten<float>(16);
  launch_embedding({pack(ones, 8), {}, upload<int32_t>({1 << 30, 0}), positions, 2, embedded},
                   stream().get());
  float* normed = upload(std::vector(16, 7.0F));
  launch_norm({embedded, positions, upload(ones), ElementType::kFp16, 3, 2, 8, normed},
              stream().get());
  float* gated = upload(std::vector(16, 7.0F));
  launch_gate({.gate_up = upload(std::vector(32, 0.0F)),
               .rows = 2,
               .width = 8,
               .output = gated,
               .positions = positions},
              stream().get());
  EXPECT_EQ(download(embedded, 8), std::vector(8, 0.0F));
  EXPECT_EQ(download(normed, 8), std::vector(8, 7.0F));
  EXPECT_EQ(download(normed + 8, 8), std::vector(8, 0.5F));
  EXPECT_EQ(download(gated, 8), std::vector(8, 7.0F));
  EXPECT_EQ(download(gated + 8, 8), std::vector(8, 0.0F));
}

TEST_F(Layers, ANormHasTheReferencesBitsAtAnyWidth) {
  for (const int32_t width : {8, 120, 264, 4096, kNormSlab, kNormSlab + 8, model::kMaxWidth}) {
    const std::vector<float> x = traces::expand({traces::Distribution::kWide, 1}, width);
    const model::Tensor weight = reference::to_elements(ElementType::kBf16, bell(2, width));
    auto* output = unwritten<float>(width);
    launch_norm({upload(x), nullptr, upload(weight), ElementType::kBf16, 1e-6F, 1, width, output},
                stream().get());
    ASSERT_EQ(bits_of(download(output, width)),
              bits_of(reference::norm(x, reference::widen(ElementType::kBf16, weight), 1e-6F)))
        << width;
  }
}

TEST_F(Layers, TheGateSaturatesAtBothEnds) {
  const std::vector<float> gate_up = {200, -200, 0, 3e38F, -3e38F, 100, -100, 1e-40F,
                                      1,   1,    1, 1,     1,      -2,  -2,   2};
  auto* output = unwritten<float>(8);
  launch_gate({upload(gate_up), 1, 8, output}, stream().get());
  const std::vector<float> wanted = {200, -0.0F, 0, 3e38F, -0.0F, -200, 0, 1e-40F / 2 * 2};
  EXPECT_EQ(bits_of(download(output, 8)), bits_of(wanted));
}

}  // namespace
}  // namespace lockstep::device
