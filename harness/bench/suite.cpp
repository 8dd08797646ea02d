#include "harness/bench/suite.h"

#include <algorithm>
#include <utility>

namespace lockstep::bench {
namespace {

using model::CacheType;
using model::Profile;

constexpr const char* kVariants[] = {"flashinfer-tensor-core.so", "flashinfer-decode.so", "xqa.so",
                                     "xqa-hopper.so", "xqa-hopper-fp8.so"};

constexpr model::ModelConfig shaped(int32_t layers, int32_t query_heads, int32_t kv_heads,
                                    int32_t vocabulary) {
  return {.layers = layers,
          .width = 128 * query_heads,
          .mlp_width = 448 * query_heads,
          .vocabulary = vocabulary,
          .tied_embeddings = true,
          .attention = {.query_heads = query_heads, .kv_heads = kv_heads, .head_size = 128}};
}

constexpr model::ModelConfig kLlama8B = shaped(32, 32, 8, 128'256);

struct Sizes {
  size_t stream_bytes = 0;
  std::vector<size_t> chain_bytes;
  int32_t chain_loads = 0;
  std::vector<AttentionShape> attention;       // For mma, and for the variants.
  std::vector<AttentionShape> more_attention;  // For mma alone.
  std::vector<AttentionShape> fp32_attention;
  std::vector<int32_t> product_rows = {1, 8, 16, 32, 64, 256};
  std::vector<int32_t> rows;  // Of the norm and the sampler.
  int32_t norm_width = kLlama8B.width;
  int32_t vocabulary = kLlama8B.vocabulary;
  StepShape step;  // Its model gives the products' shapes.
};

std::vector<int32_t> even(int32_t rows, int32_t length) { return std::vector(rows, length); }

// As in serving, most are short: a row of rank r has 1 / r of the longest. The ranks are scattered.
std::vector<int32_t> ragged(int32_t rows, int32_t longest) {
  std::vector<int32_t> lengths(rows);
  for (int32_t row = 0; row < rows; ++row) lengths[row] = longest / (1 + (37 * row + 1) % rows);
  return lengths;
}

std::vector<int32_t> one_live(int32_t rows, int32_t length) {
  std::vector<int32_t> lengths(rows);
  lengths.front() = length;
  return lengths;
}

// Llama 3 has 32 query heads at 8B and 64 at 70B. XQA is built for the groups of the second.
Sizes card_sizes() {
  Sizes sizes{.stream_bytes = size_t{1} << 30,
              .chain_bytes = {size_t{1} << 20, size_t{1} << 30},
              .chain_loads = 4096,
              .rows = {1, 8, 64, 256},
              .step = {kLlama8B, 64, 1024}};
  for (const int32_t heads : {32, 64}) {
    for (const int32_t rows : sizes.rows) sizes.attention.push_back({heads, 8, even(rows, 4096)});
    sizes.attention.insert(sizes.attention.end(), {{heads, 8, even(1, 32'768)},
                                                   {heads, 8, ragged(64, 32'768)},
                                                   {heads, 8, one_live(256, 4096)},
                                                   {heads, 8, even(64, 4096), CacheType::kInt8},
                                                   {heads, 8, even(64, 4096), CacheType::kFp8}});
  }
  for (const int32_t rows : sizes.rows) sizes.fp32_attention.push_back({32, 8, even(rows, 4096)});
  return sizes;
}

Sizes simulator_sizes() {
  return {.stream_bytes = size_t{8} << 20,
          .chain_bytes = {size_t{1} << 20},
          .chain_loads = 4096,
          .attention = {{32, 8, even(8, 4096)},
                        {64, 8, even(1, 4096)},
                        {64, 8, even(1, 4096), CacheType::kFp8}},
          .more_attention = {{32, 8, even(1, 4096)},
                             {32, 8, even(64, 128)},
                             {32, 8, even(256, 16)},
                             {32, 8, ragged(8, 2048)},
                             {32, 8, one_live(256, 4096)},
                             {32, 8, even(1, 4096), CacheType::kInt8}},
          .fp32_attention = {{32, 8, even(4, 1024)}},
          .rows = {1},
          .step = {shaped(2, 2, 1, 8016), 8, 256}};
}

Sizes small_sizes() {
  return {.stream_bytes = size_t{128} << 10,
          .chain_bytes = {size_t{4} << 10},
          .chain_loads = 40,
          .attention = {{8, 1, ragged(2, 130)},
                        {2, 1, one_live(2, 16)},
                        {8, 1, even(1, 16), CacheType::kFp8}},
          .fp32_attention = {{2, 1, even(1, 16)}},
          .product_rows = {2},
          .rows = {2},
          .norm_width = 128,
          .vocabulary = 300,
          .step = {shaped(1, 1, 1, 300), 2, 16}};
}

void add_memory(std::vector<Case>& cases, const Sizes& sizes) {
  cases.push_back(copy_case(sizes.stream_bytes));
  cases.push_back(read_case(sizes.stream_bytes));
  for (const size_t bytes : sizes.chain_bytes) {
    cases.push_back(latency_case(bytes, sizes.chain_loads));
  }
  for (int32_t bytes = 4 << 10; bytes <= 128 << 10; bytes *= 2) {
    cases.push_back(in_flight_case(sizes.stream_bytes, bytes));
  }
}

void add_layers(std::vector<Case>& cases, const Sizes& sizes) {
  const model::ModelConfig& model = sizes.step.model;
  for (const auto& [inputs, outputs] :
       {std::pair(model.width, qkv_width(model.attention)),
        std::pair(model.width, 2 * model.mlp_width), std::pair(model.mlp_width, model.width)}) {
    for (const int32_t rows : sizes.product_rows) {
      for (const Profile profile : {Profile::kMma16, Profile::kFp32}) {
        cases.push_back(product_case({rows, inputs, outputs}, profile));
      }
    }
  }
  for (const int32_t rows : sizes.rows) cases.push_back(norm_case(rows, sizes.norm_width));
  for (const int32_t rows : sizes.rows) {
    for (const auto& [top_k, top_p] : {std::pair(1, 1.0F), {0, 1.0F}, {50, 0.9F}, {0, 0.9F}}) {
      cases.push_back(sampling_case({rows, sizes.vocabulary, top_k, top_p}));
    }
  }
}

}  // namespace

std::vector<Case> suite(Scale scale, const std::filesystem::path& variant_folder) {
  const Sizes sizes = scale == Scale::kCard        ? card_sizes()
                      : scale == Scale::kSimulator ? simulator_sizes()
                                                   : small_sizes();
  std::vector<Case> cases;
  add_memory(cases, sizes);
  add_layers(cases, sizes);
  for (const auto* shapes : {&sizes.attention, &sizes.more_attention}) {
    for (const auto& shape : *shapes) cases.push_back(attention_case(shape, Profile::kMma));
  }
  for (const auto& shape : sizes.fp32_attention) {
    cases.push_back(attention_case(shape, Profile::kFp32));
  }
  for (const char* file : kVariants) {
    std::ranges::move(variant_cases(variant_folder / file, sizes.attention),
                      std::back_inserter(cases));
  }
  cases.push_back(step_case(sizes.step));
  return cases;
}

}  // namespace lockstep::bench
