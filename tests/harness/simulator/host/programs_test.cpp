// Whole programs, run as `lockstep sim` runs them.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <string>

#include "harness/simulator/control/program.h"

namespace lockstep::sim::control {
namespace {

struct Twin {
  std::string name;
  std::string kind;
  std::string program = HOST_TWINS;
  uint64_t seeds = 20;
};

void PrintTo(const Twin& twin, std::ostream* out) { *out << twin.kind; }

class HostTwins : public testing::TestWithParam<Twin> {
 protected:
  static ProgramResult run(const char* variant, uint64_t seed) {
    return run_program({GetParam().program, GetParam().name, variant},
                       {.schedule_seed = seed, .junk_seed = seed});
  }
};

TEST_P(HostTwins, TheBugIsFoundUnderEverySeed) {
  for (uint64_t seed = 0; seed < GetParam().seeds; ++seed) {
    std::set<std::string> kinds;
    for (const Finding& finding : run("buggy", seed).findings) kinds.emplace(name_of(finding.kind));
    ASSERT_EQ(kinds, std::set{GetParam().kind}) << "seed " << seed;
  }
}

TEST_P(HostTwins, TheCorrectedTwinIsClean) {
  for (uint64_t seed = 0; seed < GetParam().seeds; ++seed) {
    const ProgramResult result = run("fixed", seed);
    ASSERT_TRUE(result.findings.empty()) << "seed " << seed << ": " << result.findings[0].message;
    ASSERT_TRUE(result.unchecked.empty()) << result.unchecked[0];
    ASSERT_EQ(result.exit_code, 0);
  }
}

const std::vector<Twin> kTwins = {
    {"kernel_reads_before_kernel_writes", "stream-race"},
    {"download_does_not_wait_for_kernel", "stream-race"},
    {"upload_overwrites_kernel_input", "stream-race"},
    {"event_recorded_too_early", "stream-race"},
    {"default_stream_does_not_order_non_blocking_streams", "stream-race"},
    {"pageable_upload_has_not_landed", "stream-race"},
    {"interleaved_writes_overlap", "stream-race"},
    {"pitched_slices_overlap", "stream-race"},
    {"plain_update_beside_atomic", "stream-race"},
    {"graph_branches_share_scratch", "stream-race"},
    {"async_allocation_used_on_another_stream", "stream-race"},
    {"staging_refilled_while_queued", "pinned-overwrite"},
    {"waits_for_the_wrong_stream", "pinned-overwrite"},
    {"device_wait_taken_for_host_wait", "pinned-overwrite"},
    {"graph_input_rewritten_between_launches", "pinned-overwrite"},
    {"download_destination_cleared_late", "pinned-overwrite"},
    {"async_upload_from_pageable", "pageable-copy"},
    {"async_download_to_pageable", "pageable-copy"},
    {"copy_one_byte_too_long", "out-of-bounds"},
    {"pitched_download_past_pinned_buffer", "out-of-bounds"},
    {"one_chunk_too_many", "out-of-bounds"},
    {"memset_in_wrong_units", "out-of-bounds"},
    {"copy_from_freed_buffer", "use-after-free"},
    {"upload_from_freed_pinned_buffer", "use-after-free"},
    {"double_free", "use-after-free"},
    {"async_free_overtakes_kernel", "use-after-free"},
    {"graph_keeps_reallocated_scratch", "use-after-free"},
    {"device_buffer_never_freed", "leak"},
    {"pinned_buffer_never_freed", "leak"},
    {"stream_never_destroyed", "leak"},
    {"host_reads_device_pointer", "crash"},
};

INSTANTIATE_TEST_SUITE_P(All, HostTwins, testing::ValuesIn(kTwins),
                         [](const auto& twin) { return twin.param.name; });

const std::vector<Twin> kAccessTwins = {
    {"download_read_early", "host-race"},
    {"download_compared_early", "host-race"},
    {"string_ends_beside_download", "host-race"},
    {"large_download_copied_early", "host-race"},
    {"memset_read_early", "host-race"},
    {"source_rewritten_with_equal_bytes", "pinned-overwrite"},
    {"ring_of_uploads_wraps", "pinned-overwrite"},
    {"managed_result_read_early", "host-race"},
    {"managed_input_rewritten", "host-race"},
    {"managed_variable_read_early", "host-race"},
    {"one_of_many_managed_buffers_read_early", "host-race"},
    {"counter_read_early", "host-race"},
    {"counter_shared_with_the_device_alone", "host-race"},
    {"volatile_output_read_early", "host-race"},
    {"mapped_input_rewritten", "pinned-overwrite"},
    {"mapped_output_found_through_a_table", "host-race"},
    {"megabytes_filled_beside_a_kernel", "pinned-overwrite"},
    {"result_of_a_call_lands_in_managed_memory", "host-race"},
    {"flag_polled_with_no_fence", "host-race"},
    {"flag_released_to_the_device_alone", "host-race"},
    {"download_polled_for_its_last_word", "host-race"},
    {"host_function_reads_another_streams_download", "host-race"},
    {"host_function_fills_another_streams_input", "pinned-overwrite"},
    {"registered_download_read_early", "host-race"},
    {"small_registered_download_read_early", "host-race"},
    {"registered_variable_read_early", "host-race"},
    {"registered_flag_polled_with_no_fence", "host-race"},
    {"host_function_reads_registered_download", "host-race"},
    {"small_registered_source_rewritten", "pinned-overwrite"},
    {"small_registered_output_rewritten", "pinned-overwrite"},
    {"file_read_into_busy_half", "pinned-overwrite"},
    {"file_written_from_busy_half", "host-race"},
    {"thread_that_blocks_signals_reads_early", "host-race"},
    {"threads_fill_one_page_beside_an_upload", "pinned-overwrite"},
    {"program_with_its_own_handler_reads_early", "host-race"},
    {"wild_pointer_while_pages_are_protected", "crash"},
    {"parent_of_a_child_reads_early", "host-race"},
    {"pinned_buffer_read_after_its_free", "use-after-free"},
    {"managed_buffer_written_after_its_free", "use-after-free"},
    {"sleep_stands_for_a_flag", "stream-race"},
    {"answer_of_a_query_ignored", "stream-race"},
    {"bounded_polling_left_out", "host-race"},
#ifndef __SANITIZE_ADDRESS__  // It would stop these first.
    {"download_longer_than_its_vector", "out-of-bounds"},
    {"upload_past_the_end_of_a_large_vector", "out-of-bounds"},
#endif
};

std::vector<Twin> access_twins() {
  std::vector<Twin> twins = kAccessTwins;
  for (Twin& twin : twins) twin = {twin.name, twin.kind, ACCESS_TWINS, 8};
  return twins;
}

INSTANTIATE_TEST_SUITE_P(Accesses, HostTwins, testing::ValuesIn(access_twins()),
                         [](const auto& twin) { return twin.param.name; });

bool has_error(const ProgramResult& result) {
  return std::ranges::any_of(result.findings, &Finding::is_error);
}

TEST(RefusedLaunches, OnlyOneThatIsReadAndTriedAgainPasses) {
  for (const char* name : {"refused_launch_only_reported", "refused_launch_never_noticed"}) {
    EXPECT_TRUE(has_error(run_program({ACCESS_TWINS, name, "buggy"}, {}))) << name;
    const ProgramResult fixed = run_program({ACCESS_TWINS, name, "fixed"}, {});
    EXPECT_FALSE(has_error(fixed)) << name;
    EXPECT_TRUE(fixed.unchecked.empty()) << name;
  }
}

TEST(RefusedLaunches, AFallBackToAnotherKernelIsUndecided) {
  const ProgramResult result =
      run_program({ACCESS_TWINS, "other_kernel_follows_refused_launch", "fixed"}, {});
  EXPECT_FALSE(has_error(result));
  EXPECT_EQ(result.unchecked.size(), 1U);
}

TEST(Cublas, AProgramThatNeedsMoreOfItIsUndecided) {
  const ProgramResult result = run_program({OTHER_BLAS}, {});
  ASSERT_EQ(result.unchecked.size(), 1U);
  EXPECT_NE(result.unchecked[0].find("needs cublasSaxpy_v2"), std::string::npos);
}

class CudaLibraries : public testing::TestWithParam<std::string> {};

TEST_P(CudaLibraries, GiveRightAnswersWithNoError) {
  const ProgramResult result = run_program({CUDA_LIBRARIES, GetParam()}, {.schedule_seed = 1});
  for (const Finding& finding : result.findings) {
    EXPECT_FALSE(finding.is_error()) << describe(finding);
    EXPECT_NE(finding.kind, FindingKind::kPageableCopy) << describe(finding);
  }
  for (const std::string& what : result.unchecked) ADD_FAILURE() << what;
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_GT(result.counters.thread_instructions, 200'000U);
}

TEST(KnownRacesOfLibraries, AreCountedAndFailNothing) {
  const ProgramResult result = run_program({CUDA_LIBRARIES, "excused"}, {.strict = true});
  for (const Finding& finding : result.findings) ADD_FAILURE() << describe(finding);
  std::set<FindingKind> kinds;
  for (const Finding& finding : result.suppressed) {
    EXPECT_NE(finding.excuse, "");
    kinds.insert(finding.kind);
  }
  EXPECT_EQ(kinds, std::set({FindingKind::kGlobalRace, FindingKind::kStreamRace}));
  EXPECT_EQ(result.exit_code, 0);
}

INSTANTIATE_TEST_SUITE_P(All, CudaLibraries,
                         testing::Values("radix_sort", "scan", "reduce", "select", "thrust"),
                         [](const auto& name) { return name.param; });

}  // namespace
}  // namespace lockstep::sim::control
