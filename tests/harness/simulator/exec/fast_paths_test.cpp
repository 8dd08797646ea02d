// Each fast path of the executor, at the edges where it must give way to the slow one.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "machine.h"

namespace lockstep::sim::test {
namespace {

std::vector<uint32_t> counting(size_t count) {
  std::vector<uint32_t> words(count);
  std::iota(words.begin(), words.end(), 0);
  return words;
}

TEST(FastPaths, AShuffleByConstantsEqualsOneByRegisters) {
  for (const std::string mode : {"up", "down", "bfly", "idx"}) {
    for (uint32_t offset = 0; offset < 34; ++offset) {
      // The second takes its offset from a value that is not known to be the same in all lanes.
      const std::string body = fmt::format(R"(
        shr.u32 %r2, %lane, 5; add.u32 %r2, %r2, {1};
        shfl.sync.{0}.b32 %r0|%p0, %lane, {1}, {2}, -1; @!%p0 add.u32 %r0, %r0, 100;
        shfl.sync.{0}.b32 %r1|%p1, %lane, %r2, {2}, -1; @!%p1 add.u32 %r1, %r1, 100;
        mad.lo.u32 %r0, %r0, 256, %r1; st.u32 [%mine], %r0;)",
                                           mode, offset, mode == "up" ? 0 : 31);
      for (const uint32_t word : run_body(body).words) {
        ASSERT_EQ(word / 256, word % 256) << mode << " by " << offset;
      }
    }
  }
}

TEST(FastPaths, Ex2IsTheHostLibrarysInEveryBit) {
  std::vector<Operands> cases;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 9973) cases.push_back({bits});
  for (const float edge : {-160.0F, -151.0F, -150.0F, -149.0F, -126.0F, 127.0F, 128.0F}) {
    for (uint32_t step = 0; step < 5; ++step)
      cases.push_back({std::bit_cast<uint32_t>(edge) + step - 2});
  }
  const std::vector<uint64_t> results = evaluate("ex2.approx.f32 %d32, %a32", cases);
  for (size_t i = 0; i < cases.size(); ++i) {
    const float power = std::exp2(std::bit_cast<float>(static_cast<uint32_t>(cases[i][0])));
    ASSERT_EQ(results[i], std::isnan(power) ? 0x7fffffff : std::bit_cast<uint32_t>(power))
        << std::hex << cases[i][0];
  }
}

TEST(FastPaths, OneLoadFollowsItsLanesThroughEveryLayout) {
  // Strides of 0, 1 and 2 words, and then of 1 with one lane astray.
  const Result result = run_body(R"(
    mov.u32 %r0, 0; mov.u32 %r1, 0;
    again: setp.eq.u32 %p1, %r1, 3; selp.u32 %r2, 1, %r1, %p1; mul.lo.u32 %r2, %r2, %lane;
    setp.eq.and.u32 %p1, %lane, 31, %p1; @%p1 mov.u32 %r2, 7;
    mad.wide.u32 %d0, %r2, 4, %buffer; ld.global.u32 %r2, [%d0];
    mad.lo.u32 %r0, %r0, 64, %r2;
    add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 4; @%p0 bra again;
    st.u32 [%mine], %r0;)",
                                 counting(64), {.block = {32, 1, 1}});
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    EXPECT_EQ(result.words[lane], (lane * 64 + 2 * lane) * 64 + (lane == 31 ? 7 : lane));
  }
}

TEST(FastPaths, AKnownPatternStillFaultsAtEitherEndAndOutOfLine) {
  const auto status_after = [](const std::string& space, int64_t step) {
    const std::string start = space == "shared"
                                  ? "mov.u32 %r2, tile; mad.lo.u32 %r2, %lane, 4, %r2;"
                                  : "mov.u64 %d0, %mine;";
    const char* address = space == "shared" ? "%r2" : "%d0";
    return run_body(fmt::format(R"({0} mov.u32 %r1, 0;
      again: ld.{1}.u32 %r0, [{2}]; add.s{3} {2}, {2}, {4};
      add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 2; @%p0 bra again;)",
                                start, space, address, space == "shared" ? 32 : 64, step),
                    32, 1, ".shared .align 4 .b8 tile[128];")
        .status;
  };
  for (const std::string space : {"global", "shared"}) {
    EXPECT_EQ(status_after(space, 0), LaunchStatus::kOk);
    // With no checkers, the gaps around a shared variable may be used.
    EXPECT_EQ(status_after(space, space == "shared" ? 1028 : 4), LaunchStatus::kIllegalAddress);
    EXPECT_EQ(status_after(space, space == "shared" ? -1028 : -4), LaunchStatus::kIllegalAddress);
    EXPECT_EQ(status_after(space, 2), LaunchStatus::kMisaligned);
  }
}

TEST(FastPaths, OnlyWhatEveryThreadWouldComputeLeavesTheWarps) {
  const Result result = run_body(R"(
    mov.u32 %r1, %ntid.x; mul.lo.u32 %r2, %r1, 3;
    mov.u32 %r3, 5; setp.lt.u32 %p0, %lane, 4; @%p0 bra low; mov.u32 %r3, 6;
    low: mov.u32 %r4, %ctaid.x; mad.lo.u32 %r5, %r4, 1000, %r2;
    @%p0 mov.u32 %r6, 10; @!%p0 mov.u32 %r6, 20;
    add.u32 %r0, %r5, %r3; add.u32 %r7, %r0, %r6; st.u32 [%mine], %r7;)",
                                 32, 2);
  for (uint32_t thread = 0; thread < 64; ++thread) {
    EXPECT_EQ(result.words[thread], thread / 32 * 1000 + 96 + (thread % 32 < 4 ? 15 : 26));
  }
}

}  // namespace
}  // namespace lockstep::sim::test
