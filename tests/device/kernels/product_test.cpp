#include "device/kernels/product.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "device/kernels/live_rows.h"
#include "device/runtime/transformer.h"
#include "kernel_test.h"
#include "reference/layers.h"
#include "traces/recipes.h"

namespace lockstep::device {
namespace {

using model::ElementType;
using model::Profile;

struct Shape {
  Profile profile = Profile::kMma16;
  int32_t rows = 1;
  int32_t live = rows;  // The last of the rows.
  int32_t inputs = 0;
  int32_t outputs = 0;
  ElementType element = ElementType::kFp16;
};

std::vector<uint16_t> elements(const Shape& shape, uint64_t seed, size_t rows) {
  return reference::to_elements(shape.element, bell(seed, rows * shape.inputs));
}

std::vector<int32_t> last_rows_live(int32_t rows, int32_t live) {
  std::vector<int32_t> positions(rows, -1);
  std::fill(positions.end() - live, positions.end(), 0);
  return positions;
}

class Product : public KernelTest {
 protected:
  // Every live row is the same. Idle rows, and the output, are left unwritten.
  ProductParams prepare(const Shape& shape) {
    auto* input = unwritten<uint16_t>(shape.rows * shape.inputs);
    std::vector<uint16_t> live_rows;
    const std::vector<uint16_t> row = elements(shape, 2, 1);
    for (int32_t n = 0; n < shape.live; ++n)
      live_rows.insert(live_rows.end(), row.begin(), row.end());
    write(input + (shape.rows - shape.live) * shape.inputs, std::as_bytes(std::span(live_rows)));
    auto* list = unwritten<int32_t>(live_list_entries(shape.rows));
    launch_live_list({upload(last_rows_live(shape.rows, shape.live)), shape.rows, list},
                     stream().get());
    return {.weights = {upload(pack_matrix(elements(shape, 1, shape.outputs), shape.inputs)),
                        shape.element, shape.outputs, shape.inputs},
            .element_input = input,
            .rows = shape.rows,
            .columns = shape.outputs,
            .output = unwritten<float>(shape.rows * shape.outputs),
            .output_stride = shape.outputs,
            .profile = shape.profile,
            .live_list = list};
  }
};

TEST_F(Product, ARowHasTheReferencesBitsInEverySlotOfEveryTile) {
  for (const auto& [model, element] :
       {std::pair(sim::kH100, ElementType::kFp16), std::pair(sim::kA100, ElementType::kBf16)}) {
    use_device(model);
    Shape shape{.inputs = 808, .outputs = 37, .element = element};
    const reference::Projection projection(arithmetic(Profile::kMma16), element,
                                           elements(shape, 1, shape.outputs), shape.inputs);
    const auto wanted =
        bits_of(projection.product(reference::widen(element, elements(shape, 2, 1))));
    for (const int32_t multiprocessors : {1, 132}) {
      device.multiprocessors = multiprocessors;
      for (const int32_t live : {1, 32, 33, 100, 256, 257}) {
        shape.live = live;
        shape.rows = live + 3;
        const ProductParams params = prepare(shape);
        launch_product(device, params, stream().get());
        const auto given = download(params.output + 3 * shape.outputs, live * wanted.size());
        for (int32_t row = 0; row < live; ++row) {
          ASSERT_EQ(bits_of(std::span(given).subspan(row * wanted.size(), wanted.size())), wanted)
              << "row " << row << " of " << live << ", on " << multiprocessors;
        }
      }
    }
  }
}

TEST_F(Product, TensorCoresRefuseFp32Activations) {
  ProductParams params = prepare({.inputs = 8, .outputs = 8});
  params.element_input = nullptr;
  params.input = upload(bell(1, 8));
  EXPECT_THROW(launch_product(device, params, stream().get()), std::invalid_argument);
}

class ProductCounts : public Product {
 protected:
  void SetUp() override {
    if (sim::control::simulator() == nullptr) GTEST_SKIP() << "needs the simulator";
    use_device({.device_count = 2, .count_traffic = true});
  }

  // Of the product kernels, since the test began.
  [[nodiscard]] uint64_t traffic(const std::string& quantity) const {
    stream().synchronize();
    uint64_t total = 0;
    for (const auto& [kernel, counts] : sim::control::simulator()->counters().traffic) {
      if (kernel.find("product::") != std::string::npos) total += counts.at(quantity);
    }
    return total;
  }

  double instructions(const Shape& shape) {
    const ProductParams params = prepare(shape);
    stream().synchronize();
    const uint64_t before = sim::control::simulator()->counters().thread_instructions;
    launch_product(device, params, stream().get());
    stream().synchronize();
    return static_cast<double>(sim::control::simulator()->counters().thread_instructions - before);
  }
};

// In fp32, the margin is for blocks that find nothing to do.
TEST_F(ProductCounts, IdleRowsAddNoInstructions) {
  for (const Profile profile : {Profile::kFp32, Profile::kMma, Profile::kMma16}) {
    for (const int32_t live : {1, 20}) {
      const double alone = instructions({profile, live, live, 4096, 64});
      const double among_idle = instructions({profile, 256, live, 4096, 64});
      RecordProperty(
          "profile_" + std::to_string(static_cast<int>(profile)) + "_live_" + std::to_string(live),
          std::to_string(among_idle / alone));
      EXPECT_LE(among_idle, alone * (profile == Profile::kMma16 ? 1 : 1.05)) << live;
    }
  }
}

TEST_F(ProductCounts, NoProductOfAModelComputesAnIdleRowOnAnyDevice) {
  constexpr int32_t kRows = 40;
  const model::ModelConfig config{.layers = 1, .width = 16, .mlp_width = 24, .vocabulary = 50};
  const uint64_t row_outputs =
      qkv_width(config.attention) + 2 * config.width + 2 * config.mlp_width + config.vocabulary;
  for (const Profile profile : {Profile::kFp32, Profile::kMma, Profile::kMma16}) {
    const size_t pool = 16 * kv_width(config.attention);
    Transformer transformer({.model = config,
                             .profile = profile,
                             .devices = {0, 1},
                             .decode_rows = kRows,
                             .max_length = 16},
                            traces::seeded_weights(config, 1),
                            {unwritten<uint16_t>(pool), unwritten<uint16_t>(pool), 1, 16},
                            stream());
    const uint64_t before = traffic("global_store_used_bytes");
    const int32_t* zeros = upload(std::vector(kRows, 0));
    transformer.decode({.count = kRows,
                        .tokens = zeros,
                        .positions = upload(last_rows_live(kRows, 1)),
                        .table = zeros,
                        .table_width = 1},
                       nullptr, unwritten<float>(kRows * config.vocabulary));
    EXPECT_EQ(traffic("global_store_used_bytes") - before, row_outputs * sizeof(float));
  }
}

TEST_F(ProductCounts, TensorCoresReadEachWeightOnceInWholeSectorsWithNoBankConflict) {
  constexpr int32_t kInputs = 256;
  constexpr int32_t kOutputs = 128;
  for (const auto& [multiprocessors, blocks] : {std::pair(1, 1), std::pair(132, 4)}) {
    device.multiprocessors = multiprocessors;
    for (const int32_t rows : {1, 9, 32, 64, 100, 256}) {
      ProductParams params = prepare({.rows = rows, .inputs = kInputs, .outputs = kOutputs});
      params.live_list = nullptr;
      const uint64_t loaded = traffic("global_load_moved_bytes");
      const uint64_t stored = traffic("global_store_moved_bytes");
      launch_product(device, params, stream().get());
      EXPECT_EQ(traffic("global_load_moved_bytes") - loaded,
                2U * kInputs * (kOutputs + blocks * rows));
      EXPECT_EQ(traffic("global_store_moved_bytes") - stored, 4U * rows * kOutputs);
    }
  }
  EXPECT_GT(traffic("shared_load_requests"), 0U);
  EXPECT_EQ(traffic("shared_load_bank_conflicts") + traffic("shared_store_bank_conflicts"), 0U);
}

}  // namespace
}  // namespace lockstep::device
