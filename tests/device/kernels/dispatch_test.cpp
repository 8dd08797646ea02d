#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <limits>
#include <thread>

#include "attention_rig.h"
#include "device/kernels/attention/kernel_table.h"
#include "device/kernels/profile.h"

namespace lockstep::device {
namespace {

using attention::KernelTable;
using model::AttentionConfig;
using model::CacheType;
using model::ElementType;
using model::Profile;
using model::TensorCoreFamily;
using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

using Dispatcher = KernelTest;

constexpr DeviceInfo kH100 = {
    .architecture = 90, .multiprocessors = 132, .shared_bytes = 227 * 1024};
constexpr AttentionConfig kLlama = {.query_heads = 32, .kv_heads = 8, .head_size = 128};

AttentionParams call(const AttentionConfig& config, int32_t rows, int32_t span) {
  return {.config = config,
          .cache = linear_cache(config, nullptr, nullptr, span),
          .rows = {rows},
          .workspace_bytes = std::numeric_limits<size_t>::max()};
}

TEST_F(Dispatcher, TheKernelTableLoadsOnceFromManyThreads) {
  device.ordinal = 1000;  // No other test has loaded this one.
  std::array<const KernelTable*, 8> tables = {};
  {
    std::vector<std::jthread> threads;
    threads.reserve(tables.size());
    for (const KernelTable*& table : tables) {
      threads.emplace_back([&] { table = &KernelTable::of(device, ElementType::kFp16); });
    }
  }
  for (const KernelTable* table : tables) EXPECT_EQ(table, tables[0]);
  EXPECT_NE(tables[0], &KernelTable::of(device, ElementType::kBf16));
  EXPECT_NE(tables[0]->find({Profile::kMma, CacheType::kFp8, 256, 16, 4}), nullptr);
  EXPECT_EQ(tables[0]->find({Profile::kMma, CacheType::kFp8, 96, 16, 4}), nullptr);
  EXPECT_EQ(tables[0]->find({Profile::kMma, CacheType::kFp8, 256, 17, 4}), nullptr);
  EXPECT_EQ(tables[0]->find({Profile::kMma, CacheType::kFp8, 256, 16, 5}), nullptr);
}

TEST_F(Dispatcher, AKernelThatNeedsLargeSharedMemoryHasOptedIn) {
  AttentionRig rig(*this, {{.query_heads = 16, .head_size = 256}, {300}});
  rig.params.dispatch = Dispatch::kHeadGroup;
  EXPECT_GT(plan_attention(device, rig.params).shared_bytes, 64 * 1024);
  rig.expect_both_profiles_match();
}

TEST_F(Dispatcher, AModelGetsTensorCoresIfTheTableHasItsKernelAndTheFamilyIsKnown) {
  ProfileRequest request = {.config = kLlama, .family = TensorCoreFamily::kHopper};
  EXPECT_EQ(choose_profile(device, request).profile, Profile::kMma);
  EXPECT_EQ(choose_profile(device, request).fallback, "");

  request.named = Profile::kMma16;
  EXPECT_EQ(choose_profile(device, request).profile, Profile::kMma16);

  const ProfileChoice old = choose_profile({.architecture = 75}, request);
  EXPECT_EQ(old.profile, Profile::kFp32);
  EXPECT_NE(old.fallback.find("sm_75"), std::string::npos);

  request.family.reset();
  EXPECT_EQ(choose_profile(device, request).profile, Profile::kFp32);
  EXPECT_NE(choose_profile(device, request).fallback.find("no known family"), std::string::npos);

  request = {.config = kLlama, .named = Profile::kFp32, .family = TensorCoreFamily::kHopper};
  EXPECT_EQ(choose_profile(device, request).profile, Profile::kFp32);
  EXPECT_EQ(choose_profile(device, request).fallback, "");
}

TEST_F(Dispatcher, TheProbeNamesTheFamilyOfTheCard) {
  if (sim::control::simulator() == nullptr) {
    EXPECT_TRUE(probe_tensor_cores(stream().get()).has_value());
    return;
  }
  EXPECT_EQ(probe_tensor_cores(stream().get()), TensorCoreFamily::kHopper);
  use_device(sim::kA100);
  EXPECT_EQ(probe_tensor_cores(stream().get()), TensorCoreFamily::kAmpere);
}

TEST_F(Dispatcher, ABlockGetsAHeadGroupWhenThatFillsTheDeviceOrIsForced) {
  constexpr AttentionConfig kGroup = {.query_heads = 4};
  EXPECT_EQ(plan_attention(kH100, call(kGroup, 33, 128)).heads_per_block, 4);
  EXPECT_EQ(plan_attention(kH100, call(kGroup, 32, 128)).heads_per_block, 1);
  EXPECT_EQ(plan_attention(kH100, call(kGroup, 11, 384)).heads_per_block, 4);
  setenv("LOCKSTEP_FORCE_HEAD_GROUP", "1", 1);
  EXPECT_EQ(plan_attention(kH100, call(kGroup, 1, 512)).heads_per_block, 4);
  unsetenv("LOCKSTEP_FORCE_HEAD_GROUP");
}

TEST_F(Dispatcher, AGroupWhoseStackOutgrowsSharedMemoryGoesHeadByHead) {
  AttentionParams params = call({.query_heads = 16, .head_size = 256}, 132, 131'072);
  const AttentionPlan plan = plan_attention(kH100, params);
  EXPECT_EQ(plan.heads_per_block, 1);
  EXPECT_LE(plan.shared_bytes, attention::shared_budget(kH100));
}

TEST_F(Dispatcher, TheChoiceOfBlocksNeverChangesABit) {
  AttentionRig rig(*this, {{.query_heads = 10, .kv_heads = 2}, {530, 9}});
  for (const Dispatch dispatch : {Dispatch::kHeadGroup, Dispatch::kSingleHead}) {
    rig.params.dispatch = dispatch;
    EXPECT_EQ(plan_attention(device, rig.params).heads_per_block,
              dispatch == Dispatch::kHeadGroup ? 5 : 1);
    rig.expect_both_profiles_match();
  }
}

TEST_F(Dispatcher, SplitsAreAlignedAndBoundedByWavesAndMultiprocessors) {
  for (const int32_t multiprocessors : {1, 4, 132}) {
    DeviceInfo gpu = kH100;
    gpu.multiprocessors = multiprocessors;
    for (const int32_t rows : {1, 8, 256}) {
      for (const int32_t span : {1, 128, 129, 512, 513, 5000, 131'072, 1 << 24}) {
        const AttentionPlan plan = plan_attention(gpu, call(kLlama, rows, span));
        EXPECT_TRUE(std::has_single_bit(static_cast<uint32_t>(plan.split_positions)));
        EXPECT_GE(plan.split_positions, 128);
        EXPECT_EQ(plan.splits, (span - 1) / plan.split_positions + 1);
        EXPECT_LE(plan.splits, multiprocessors);
        EXPECT_LE(plan.splits * plan.micro_batch_rows * 8, 8 * multiprocessors);
        EXPECT_LE(plan.slots * 8, 8 * multiprocessors);
      }
    }
  }
  EXPECT_EQ(plan_attention(kH100, call(kLlama, 1, 4096)).splits, 32);
  EXPECT_EQ(plan_attention(kH100, call(kLlama, 8, 4096)).splits, 8);
  EXPECT_EQ(plan_attention(kH100, call(kLlama, 1, 131'072)).splits, 128);
}

TEST_F(Dispatcher, TheSplitCountNeverChangesABitWhateverTheWorkspaceHolds) {
  AttentionRig rig(*this, {.lengths = {2560, 768},
                           .page_size = 256,
                           .projected_deviation = 0,
                           .cancelling_values = true});
  for (const int32_t splits : {1, 2, 3, 5, 10, 20}) {
    const size_t bytes = attention_workspace_bytes(device, rig.params.config, {2, 2560, splits});
    rig.params.workspace = upload(std::vector(bytes, std::byte{0xFF}));
    rig.params.workspace_bytes = bytes;
    rig.params.max_splits = splits;
    EXPECT_EQ(plan_attention(device, rig.params).splits, splits);
    rig.expect_both_profiles_match();
  }
}

TEST_F(Dispatcher, OneLiveRowAmong256LanesKeepsAtLeast128BlocksBusy) {
  device.multiprocessors = kH100.multiprocessors;
  std::vector<int32_t> lengths(256);
  lengths[201] = 4096;
  AttentionRig rig(*this, {kLlama, lengths});
  constexpr uint32_t kUntouched = 0xFFFFFFFF;
  const size_t words = rig.params.workspace_bytes / sizeof(uint32_t);
  uint32_t* workspace = upload(std::vector(words, kUntouched));
  rig.params.workspace = workspace;
  rig.expect_output_matches(Profile::kMma);

  // The workspace ends with the sums, of which each block that has done a split wrote one run.
  const AttentionPlan plan = plan_attention(device, rig.params);
  const size_t run = static_cast<size_t>(plan.heads_per_block) * kLlama.head_size;
  const size_t sum_count = static_cast<size_t>(plan.slots) * query_width(kLlama);
  const std::vector<uint32_t> sums = download(workspace + words - sum_count, sum_count);
  int32_t busy_blocks = 0;
  for (size_t first = 0; first < sum_count; first += run) busy_blocks += sums[first] != kUntouched;
  EXPECT_EQ(plan.heads_per_block, 4);
  EXPECT_EQ(busy_blocks, 256);
}

TEST_F(Dispatcher, TheDeviceChoosesTheShortestSpanThatTheLiveLengthsAllow) {
  device.multiprocessors = 4;  // 16 slots, 8 of them for short splits, and 4 splits to a row.
  const auto span_for = [&](const std::vector<int32_t>& lengths, int32_t kv_heads = 2) {
    AttentionRig rig(*this, {{.query_heads = kv_heads, .kv_heads = kv_heads}, lengths, 1024});
    rig.expect_output_matches(Profile::kMma);
    return 1 << download(plan_attention(device, rig.params).split_shifts, 1)[0];
  };
  EXPECT_EQ(span_for({512, 0, 128, 512}), 128);
  EXPECT_EQ(span_for({513, 0, 128, 512}), 256);
  EXPECT_EQ(span_for({512, 0, 129, 512}), 256);
  EXPECT_EQ(span_for({1024, 0, 257, 1024}), 512);
  EXPECT_EQ(span_for({1024, 1024, 0, 0}, 8), 512);
  EXPECT_EQ(span_for({1024, 1024, 513, 0}, 8), 1024);
}

TEST_F(Dispatcher, SplitRowsAreFoundAnywhereInAMicroBatch) {
  device.multiprocessors = 160;
  std::vector<int32_t> lengths(146);
  for (const int32_t row : {0, 31, 32, 64, 127, 128, 143, 144}) lengths[row] = 129 + row;
  lengths[5] = 3;
  AttentionRig(*this, {.lengths = lengths}).expect_output_matches(Profile::kMma);
}

TEST_F(Dispatcher, LaterLayersReuseTheWorkListWithNoMemset) {
  AttentionRig rig(*this, {.lengths = {300, 0, 140}});
  rig.expect_output_matches(Profile::kMma);
  rig.params.reuse_work_list = true;
  rig.expect_output_matches(Profile::kMma);
  if (sim::control::simulator() == nullptr) return;
  const sim::control::Counters counters = sim::control::simulator()->counters();
  EXPECT_THAT(counters.kernels, Contains(Pair(HasSubstr("attend"), 2)));
  EXPECT_THAT(counters.kernels, Contains(Pair(HasSubstr("list_work"), 1)));
  EXPECT_EQ(counters.memsets.calls, 0U);
}

TEST_F(Dispatcher, MicroBatchesShareTheWorkspaceAndNeverChangeABit) {
  DeviceInfo large = kH100;
  large.multiprocessors = 160;
  EXPECT_EQ(plan_attention(large, call(kLlama, 300, 64)).micro_batch_rows, 144);
  EXPECT_EQ(plan_attention(kH100, call(kLlama, 300, 64)).micro_batch_rows, 132);

  device.multiprocessors = 2;
  AttentionRig rig(*this, {.lengths = {600, 7, 0, 520, 700}, .page_size = 64});
  const AttentionPlan plan = plan_attention(device, rig.params);
  EXPECT_EQ(plan.micro_batches, 3);
  EXPECT_EQ(plan.splits, 2);
  rig.expect_both_profiles_match();
}

TEST_F(Dispatcher, TheWorkspaceAskedForInAdvanceServesEverySmallerCall) {
  // A shift, 2 splits, a counter, 2 pairs of totals and 2 heads of sums: 4, 32, 4, 16 and 512
  // bytes.
  EXPECT_EQ(attention_workspace_bytes(kH100, {}, {1, 256}), 4 * 128U + 512);
  EXPECT_EQ(attention_workspace_bytes(kH100, {}, {200, 128}), 0U);

  const size_t bytes = attention_workspace_bytes(kH100, kLlama, {256, 32'768});
  for (int32_t rows = 1; rows <= 256; ++rows) {
    for (const int32_t span : {600, 9000, 32'768}) {
      EXPECT_LE(plan_attention(kH100, call(kLlama, rows, span)).workspace_bytes, bytes);
    }
  }
  AttentionParams cramped = call(kLlama, 1, 32'768);
  cramped.workspace_bytes = 100'000;
  EXPECT_LE(plan_attention(kH100, cramped).workspace_bytes, cramped.workspace_bytes);
  EXPECT_EQ(plan_attention(kH100, cramped).splits, 4);
}

}  // namespace
}  // namespace lockstep::device
