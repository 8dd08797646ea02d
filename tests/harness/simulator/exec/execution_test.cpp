#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <set>

#include "machine.h"

namespace lockstep::sim::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

void expect_words(const Result& result, const std::function<uint32_t(uint32_t)>& of_thread) {
  ASSERT_EQ(result.status, LaunchStatus::kOk) << result.message;
  for (uint32_t thread = 0; thread < result.words.size(); ++thread) {
    ASSERT_EQ(result.words[thread], of_thread(thread)) << "thread " << thread;
  }
}

// Checks the %r0 that the body leaves in each thread.
void expect_r0(const std::string& body, const std::function<uint32_t(uint32_t)>& of_thread,
               uint32_t threads = 32, std::string_view declarations = "") {
  SCOPED_TRACE(body);
  expect_words(run_body(body + "st.u32 [%mine], %r0;", threads, 1, declarations), of_thread);
}

auto someone_who(const std::string& action) {
  return Contains(Field(&Party::action, HasSubstr(action)));
}

TEST(Threads, KnowTheirPlaceInThreeDimensions) {
  const Result result =
      run_body(R"(
    mad.lo.u32 %r0, %ctaid.y, %nctaid.x, %ctaid.x;
    mad.lo.u32 %r0, %r0, %ntid.z, %tid.z;
    mad.lo.u32 %r0, %r0, %ntid.y, %tid.y;
    mad.lo.u32 %r0, %r0, %ntid.x, %tid.x;
    mad.wide.u32 %mine, %r0, 4, %buffer;
    add.u32 %r0, %r0, 1;
    st.u32 [%mine], %r0;)",
               std::vector<uint32_t>(6 * 45), {.grid = {2, 3, 1}, .block = {5, 3, 3}});
  expect_words(result, [](uint32_t thread) { return thread + 1; });
  EXPECT_EQ(result.thread_instructions, 6 * 45 * 15);
  EXPECT_EQ(result.warp_instructions, 6 * 2 * 15);
}

TEST(Divergence, LanesLeaveALoopAtDifferentTimesAndMeetAfterIt) {
  expect_r0(R"(
    mov.u32 %r0, 0; mov.u32 %r1, 0;
    loop: add.u32 %r0, %r0, %r1; add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %lane; @%p0 bra loop;
    activemask.b32 %r2; and.b32 %r0, %r0, %r2; clz.b32 %r2, %r2; add.u32 %r0, %r0, %r2;)",
            [](uint32_t lane) { return lane * (lane + 1) / 2; });
}

TEST(Divergence, LanesMeetAtAJoinThatComesEarlierInTheText) {
  expect_r0(R"(
    setp.lt.u32 %p0, %lane, 5; @%p0 bra cold;
    join: activemask.b32 %r0; bra done;
    cold: bra join;
    done:)",
            [](uint32_t) { return kAllLanes; });
}

TEST(Divergence, LanesThatContinueWaitForTheRestOfTheIteration) {
  expect_r0(R"(
    mov.u32 %r0, -1; mov.u32 %r1, 0;
    loop: activemask.b32 %r2; and.b32 %r0, %r0, %r2;
    add.u32 %r1, %r1, 1; setp.gt.u32 %p0, %r1, 4; @%p0 bra done;
    setp.lt.u32 %p1, %lane, 7; @%p1 bra loop;
    add.u32 %r3, %r1, 1; bra loop;
    done:)",
            [](uint32_t) { return kAllLanes; });
}

TEST(Divergence, AGuardedWriteKeepsTheOtherLanes) {
  expect_r0("mov.u32 %r0, 7; setp.lt.u32 %p0, %lane, 9; @!%p0 add.u32 %r0, %lane, 100;",
            [](uint32_t lane) { return lane < 9 ? 7 : lane + 100; });
}

TEST(Divergence, AValueOutlivesAGuardedWriteThatIsSkipped) {
  expect_r0(R"(
    mov.u32 %r0, 0; mov.u32 %r1, 0;
    loop: setp.eq.u32 %p0, %r1, 0; @%p0 mov.u32 %r3, %lane; add.u32 %r0, %r0, %r3;
    add.u32 %r4, %r1, 1; mov.u32 %r1, %r4; setp.lt.u32 %p1, %r1, 3; @%p1 bra loop;)",
            [](uint32_t lane) { return 3 * lane; });
}

TEST(Divergence, AnIndexedBranchSendsEachLaneItsOwnWay) {
  expect_r0(R"(
    rem.u32 %r1, %lane, 3;
    table: .branchtargets zero, one, two;
    brx.idx %r1, table;
    two: mov.u32 %r0, 30; bra done;
    one: mov.u32 %r0, 20; bra done;
    zero: mov.u32 %r0, 10;
    done:)",
            [](uint32_t lane) { return 10 + lane % 3 * 10; });
}

TEST(Divergence, LanesOfOneWarpTakeTurnsAtASpinLock) {
  const Result result = run_body(R"(
    acquire: atom.cas.b32 %r0, [%buffer], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra acquire;
    ld.volatile.u32 %r1, [%buffer+4]; add.u32 %r1, %r1, 1; st.volatile.u32 [%buffer+4], %r1;
    atom.exch.b32 %r0, [%buffer], 0;)",
                                 64, 3);
  expect_words(result, [](uint32_t word) { return word == 1 ? 192 : 0; });
}

TEST(Collectives, ShufflesStayWithinTheirSegments) {
  expect_r0("shfl.sync.bfly.b32 %r0, %lane, 5, 31, -1;", [](uint32_t lane) { return lane ^ 5; });
  expect_r0("shfl.sync.idx.b32 %r0, %lane, 11, 0x181f, -1;",
            [](uint32_t lane) { return lane / 8 * 8 + 3; });
  expect_r0("shfl.sync.up.b32 %r0, %lane, 3, 0x1000, -1;",
            [](uint32_t lane) { return lane % 16 < 3 ? lane : lane - 3; });
  expect_r0("shfl.sync.down.b32 %r0|%p0, %lane, 3, 0x101f, -1; @!%p0 add.u32 %r0, %r0, 100;",
            [](uint32_t lane) { return lane % 16 < 13 ? lane + 3 : lane + 100; });
}

TEST(Collectives, LanesExchangeFromDifferentInstructions) {
  expect_r0(R"(
    setp.lt.u32 %p0, %lane, 16; @%p0 bra low;
    add.u32 %r1, %lane, 200; shfl.sync.bfly.b32 %r2, %r1, 16, 31, -1; mov.u32 %r0, %r2; bra done;
    low: add.u32 %r3, %lane, 100; shfl.sync.bfly.b32 %r0, %r3, 16, 31, -1;
    done:)",
            [](uint32_t lane) { return (lane ^ 16) + (lane < 16 ? 200 : 100); });
}

TEST(Collectives, EachTeamVotesMatchesAndReducesAlone) {
  const std::string halves =
      "setp.lt.u32 %p1, %lane, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p1;"
      "setp.lt.u32 %p0, %lane, 19;";
  expect_r0(halves + "vote.sync.ballot.b32 %r0, %p0, %r1;",
            [](uint32_t lane) { return lane < 16 ? 0xffff : 0x70000; });
  expect_r0(halves + "vote.sync.all.pred %p2, %p0, %r1; selp.u32 %r0, 1, 0, %p2;",
            [](uint32_t lane) { return lane < 16; });
  expect_r0(halves + "vote.sync.any.pred %p2, !%p0, %r1; selp.u32 %r0, 1, 0, %p2;",
            [](uint32_t lane) { return lane >= 16; });
  expect_r0(halves + "redux.sync.add.u32 %r0, %lane, %r1;",
            [](uint32_t lane) { return lane < 16 ? 120 : 376; });
  expect_r0(halves + "sub.s32 %r2, %lane, 20; redux.sync.min.s32 %r0, %r2, %r1;",
            [](uint32_t lane) { return lane < 16 ? -20 : -4; });
  expect_r0(halves + "and.b32 %r2, %lane, 1; match.any.sync.b32 %r0, %r2, %r1;",
            [](uint32_t lane) { return 0x5555U << (lane & 17); });
  expect_r0(halves + "selp.u32 %r2, 1, 0, %p0; match.all.sync.b32 %r0|%p2, %r2, %r1;",
            [](uint32_t lane) { return lane < 16 ? 0xffff : 0; });
}

TEST(Collectives, NobodyWaitsForLanesThatHaveExited) {
  expect_r0("setp.ge.u32 %p0, %lane, 20; @%p0 exit; vote.sync.ballot.b32 %r0, !%p0, -1;",
            [](uint32_t lane) { return lane < 20 ? 0xfffff : 0; });
}

TEST(Barriers, OrderSharedMemoryUnderEverySeed) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Result result = run_body(R"(
      .shared .align 4 .b8 tile[512];
      mov.u32 %r0, tile; mad.lo.u32 %r1, %tid.x, 4, %r0; st.shared.u32 [%r1], %thread;
      bar.sync 0;
      xor.b32 %r2, %tid.x, 127; mad.lo.u32 %r1, %r2, 4, %r0; ld.shared.u32 %r3, [%r1];
      st.u32 [%mine], %r3;)",
                                   std::vector<uint32_t>(128 * 7),
                                   {.grid = {7, 1, 1}, .block = {128, 1, 1}, .seed = seed});
    expect_words(result, [](uint32_t thread) { return thread ^ 127; });
  }
}

TEST(Barriers, ReduceOverTheThreadsThatHaveNotExited) {
  const std::string start =
      "setp.ge.u32 %p0, %thread, 70; @%p0 exit; setp.lt.u32 %p1, %thread, 45;";
  const auto among_live = [](uint32_t value) {
    return [value](uint32_t thread) { return thread < 70 ? value : 0; };
  };
  expect_r0(start + "bar.red.popc.u32 %r0, 0, %p1;", among_live(45), 128);
  expect_r0(start + "bar.red.and.pred %p2, 0, %p1; selp.u32 %r0, 1, 2, %p2;", among_live(2), 128);
  expect_r0(start + "bar.red.or.pred %p2, 0, !%p1; selp.u32 %r0, 1, 2, %p2;", among_live(1), 128);
}

TEST(Barriers, ANamedOneJoinsAProducerToItsConsumer) {
  expect_r0(R"(
    .shared .u32 box;
    mov.u32 %r0, 0; setp.eq.u32 %p0, %warpid, 2; @%p0 bra consume;
    setp.ne.u32 %p0, %warpid, 0; @%p0 bra done;
    st.shared.u32 [box], 42; bar.arrive 3, 64; bra done;
    consume: bar.sync 3, 64; ld.shared.u32 %r0, [box];
    done: bar.sync 0;)",
            [](uint32_t thread) { return thread >= 64 ? 42 : 0; }, 96);
}

TEST(Barriers, AnMbarrierPassesEachPhaseInTurn) {
  expect_r0(R"(
    .shared .b64 gate; .shared .u32 total;
    setp.eq.u32 %p0, %thread, 0; @%p0 mbarrier.init.shared.b64 [gate], 96; @%p0 st.shared.u32 [total], 0;
    bar.sync 0;
    red.shared.add.u32 [total], 1; mbarrier.arrive.shared::cta.b64 %d0, [gate];
    first: mbarrier.test_wait.shared.b64 %p1, [gate], %d0; @!%p1 bra first;
    ld.shared.u32 %r0, [total]; mbarrier.arrive.shared.b64 _, [gate];
    second: mbarrier.try_wait.parity.shared.b64 %p1, [gate], 1; @!%p1 bra second;
    st.shared.u32 [total], 0;)",
            [](uint32_t) { return 96; }, 96);
}

TEST(Scheduling, TheSeedAloneChoosesTheOrder) {
  const auto tickets = [](uint64_t seed) {
    return run_body("atom.add.u32 %r0, [%buffer+2048], 1; st.u32 [%mine], %r0;",
                    std::vector<uint32_t>(513),
                    {.grid = {4, 1, 1}, .block = {128, 1, 1}, .seed = seed})
        .words;
  };
  std::set<std::vector<uint32_t>> orders;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    EXPECT_EQ(tickets(seed), tickets(seed));
    orders.insert(tickets(seed));
  }
  EXPECT_GT(orders.size(), 4);
}

constexpr std::string_view kGridBarrier = R"(
  red.add.u32 [%buffer], 1;
  wait: ld.acquire.gpu.u32 %r0, [%buffer]; setp.lt.u32 %p0, %r0, %nctaid.x; @%p0 bra wait;)";

TEST(Scheduling, BlocksThatFitOnTheDeviceCanWaitForOneAnother) {
  const Result result =
      run_body(kGridBarrier, {0}, {.grid = {100, 1, 1}, .surely_resident_blocks = 100});
  expect_words(result, [](uint32_t) { return 100; });
}

TEST(Hangs, WaitingForTheHostIsUndecided) {
  const auto status = [](const char* body, MemoryKind kind) {
    return run_body(body, {0}, {}, "", kind).status;
  };
  const char* polls =
      "again: ld.volatile.u32 %r0, [%buffer]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;";
  const char* reads_once =
      "ld.volatile.u32 %r0, [%buffer]; again: setp.eq.u32 %p0, %r0, 0; @%p0 bra again;";
  EXPECT_EQ(status(polls, MemoryKind::kPinned), LaunchStatus::kUnsupported);
  EXPECT_EQ(status(polls, MemoryKind::kDevice), LaunchStatus::kTimeout);
  EXPECT_EQ(status(reads_once, MemoryKind::kPinned), LaunchStatus::kTimeout);
}

TEST(Hangs, BlocksThatDoNotFitOnTheDeviceWaitForever) {
  const Result result =
      run_body(kGridBarrier, {0}, {.grid = {100, 1, 1}, .surely_resident_blocks = 99});
  EXPECT_EQ(result.status, LaunchStatus::kTimeout);
  EXPECT_THAT(result.parties, someone_who("waits in a loop for memory to change"));
}

TEST(Hangs, ALoopThatProvablyNeverEndsIsStoppedEarly) {
  for (const char* body : {
           "loop: red.add.u32 [%mine], 1; bra loop;",
           "loop: st.u32 [%mine], 5; bar.sync 0; setp.lt.u32 %p0, %lane, 99; @%p0 bra loop;",
           "mov.u32 %r0, 0; loop: xor.b32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %lane; @%p0 bra loop;",
       }) {
    const Result result = run_body(body, 64, 9);
    EXPECT_EQ(result.status, LaunchStatus::kTimeout) << body;
    EXPECT_THAT(result.message, HasSubstr("never ends")) << body;
    EXPECT_LT(result.thread_instructions, Launch().patience_instructions) << body;
  }
}

TEST(Hangs, ALoopThatMightEndRunsUntilPatienceIsSpent) {
  const char* count_to_a_million =
      "mov.u32 %r0, 0; loop: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 1000000; @%p0 bra loop;";
  EXPECT_EQ(run_body(count_to_a_million, {0}, {.patience_instructions = 2'000'000}).status,
            LaunchStatus::kTimeout);
  // Each finished block restores it.
  const Launch many = {
      .grid = {8, 1, 1}, .surely_resident_blocks = 1, .patience_instructions = 4'000'000};
  EXPECT_EQ(run_body(count_to_a_million, {0}, many).status, LaunchStatus::kOk);
}

TEST(Hangs, ALoopWhoseOnlyProgressIsInMemoryIsLeftToRun) {
  const Result result = run_body(R"(
    loop: ld.u32 %r0, [%mine]; add.u32 %r0, %r0, 1; st.u32 [%mine], %r0;
    setp.lt.u32 %p0, %r0, 300000; mov.u32 %r0, 0; @%p0 bra loop;)",
                                 1);
  expect_words(result, [](uint32_t) { return 300000; });
}

TEST(Hangs, ADeadlockSaysWhoWaitsForWhat) {
  const Result barriers =
      run_body("setp.lt.u32 %p0, %thread, 32; @%p0 bar.sync 1; @!%p0 bar.sync 2;", 64);
  EXPECT_EQ(barriers.status, LaunchStatus::kDeadlock);
  EXPECT_THAT(barriers.parties, AllOf(someone_who("waits at barrier 1 for warp 1"),
                                      someone_who("waits at barrier 2 for warp 0")));

  const Result lanes = run_body("setp.lt.u32 %p0, %lane, 8; @%p0 bar.warp.sync -1; bar.sync 0;");
  EXPECT_EQ(lanes.status, LaunchStatus::kDeadlock);
  EXPECT_THAT(lanes.parties, someone_who("waits for lanes 0xffffff00"));

  const Result mbarrier = run_body(R"(
    .shared .b64 gate;
    mbarrier.init.shared.b64 [gate], 33; mbarrier.arrive.shared.b64 %d0, [gate];
    wait: mbarrier.try_wait.shared.b64 %p0, [gate], %d0; @!%p0 bra wait;)");
  EXPECT_EQ(mbarrier.status, LaunchStatus::kDeadlock);
  EXPECT_THAT(mbarrier.parties, someone_who("mbarrier"));
}

TEST(Memory, GenericAddressesReachEverySpaceWithinOneWarp) {
  expect_r0(R"(
    .shared .u32 in_shared; .local .u32 in_local;
    st.shared.u32 [in_shared], 100; st.local.u32 [in_local], %lane;
    cvta.shared.u64 %d0, in_shared; cvta.local.u64 %d1, in_local; ld.global.u64 %d2, [pointer];
    setp.ge.u32 %p0, %lane, 10; @%p0 mov.u64 %d0, %d1; setp.ge.u32 %p0, %lane, 20; @%p0 mov.u64 %d0, %d2;
    ld.u32 %r0, [%d0];)",
            [](uint32_t lane) { return lane < 10   ? 100
                                       : lane < 20 ? lane
                                                   : 8; }, 32,
            ".const .u32 table[3] = {7, 8}; .global .u64 pointer = generic(table)+4;");
}

TEST(Memory, ABadAccessStopsTheKernelAndNamesTheThread) {
  const std::pair<const char*, LaunchStatus> cases[] = {
      {"ld.u32 %r0, [%mine+4];", LaunchStatus::kIllegalAddress},
      {"st.global.u32 [%mine+-4], 1;", LaunchStatus::kIllegalAddress},
      {"atom.add.u32 %r0, [0], 1;", LaunchStatus::kIllegalAddress},
      {"mov.u64 %d0, -16; ld.v4.u32 {%r0, %r1, %r2, %r3}, [%d0];", LaunchStatus::kIllegalAddress},
      {".shared .u32 word; st.shared.u32 [word+65536], 1;", LaunchStatus::kIllegalAddress},
      {"ld.shared.u32 %r0, [0];", LaunchStatus::kIllegalAddress},
      {".local .u32 word; st.local.u32 [word+16], 1;", LaunchStatus::kIllegalAddress},
      {"ld.param.u32 %r0, [buffer+8];", LaunchStatus::kIllegalAddress},
      {"cvta.param.u64 %d0, buffer; st.u32 [%d0], 1;", LaunchStatus::kIllegalAddress},
      {"ld.u32 %r0, [%buffer+2];", LaunchStatus::kMisaligned},
      {"ld.v2.u32 {%r0, %r1}, [%buffer+4];", LaunchStatus::kMisaligned},
      {"trap;", LaunchStatus::kTrap},
  };
  for (const auto& [body, status] : cases) EXPECT_EQ(run_body(body).status, status) << body;
  EXPECT_THAT(run_body(cases[0].first).parties,
              ElementsAre(Field(&Party::thread, Coordinates{31, 0, 0})));
}

TEST(Memory, AWarpMayCrossUntouchedChunksButNotTheEndOfItsBuffer) {
  const char* sparse = ".global .u32 sparse[5000];";
  const auto store_at = [](int offset) {
    return "mov.u64 %d0, sparse; add.u64 %d0, %d0, " + std::to_string(offset) +
           "; mad.wide.u32 %d1, %lane, 4, %d0; st.global.u32 [%d1], %lane;";
  };
  const char* read_backwards =
      "sub.u32 %r1, 31, %lane; mad.wide.u32 %d1, %r1, 4, %d0; ld.global.u32 %r0, [%d1];";
  const auto backwards = [](uint32_t lane) { return 31 - lane; };
  for (const int offset : {0, 4096 - 128, 4096 - 124, 4096 - 4, 4096, 20000 - 128}) {
    expect_r0(store_at(offset) + read_backwards, backwards, 32, sparse);
  }
  for (const int offset : {-4, 20000 - 124}) {
    EXPECT_EQ(run_body(store_at(offset), 32, 1, sparse).status, LaunchStatus::kIllegalAddress);
  }
}

TEST(Memory, AWidenedLoadMayOverhangWithBytesThatItDoesNotUse) {
  const std::string load = "ld.v4.u32 {%r0, %r1, %r2, %r3}, [%buffer];";
  EXPECT_EQ(run_body(load, 3).status, LaunchStatus::kIllegalAddress);
  EXPECT_EQ(run_body(".pragma \"used_bytes_mask 4095\";" + load, 3).status, LaunchStatus::kOk);
}

TEST(AsyncCopies, AppearAtTheWaitThatCoversThem) {
  const Result result = run_body(R"(
    .shared .align 16 .u32 tile[8];
    st.shared.v4.u32 [tile], {9, 9, 9, 9}; st.shared.v4.u32 [tile+16], {9, 9, 9, 9};
    cp.async.cg.shared.global [tile], [%buffer], 16, 6; cp.async.commit_group;
    cp.async.ca.shared.global [tile+16], [12345], 4, 0; cp.async.commit_group;
    ld.shared.u32 %r4, [tile];
    cp.async.wait_group 1;
    ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [tile]; ld.shared.u32 %r5, [tile+16];
    cp.async.wait_all;
    ld.shared.u32 %r6, [tile+16];
    st.v4.u32 [%buffer], {%r4, %r0, %r1, %r2}; st.v2.u32 [%buffer+16], {%r5, %r6};)",
                                 {0x11111111, 0x22222222, 3, 4, 5, 6}, {});
  EXPECT_THAT(result.words, ElementsAre(9, 0x11111111, 0x2222, 0, 9, 0));
}

constexpr std::string_view kFunctions = R"(
  .func (.param .b32 out) fibonacci(.param .b32 in) {
    .reg .b32 %n, %a, %b; .reg .pred %small; .param .b32 argument, result;
    ld.param.b32 %n, [in]; setp.lt.u32 %small, %n, 2; @%small bra done;
    sub.u32 %a, %n, 1; st.param.b32 [argument], %a; call (result), fibonacci, (argument);
    ld.param.b32 %a, [result];
    sub.u32 %b, %n, 2; st.param.b32 [argument], %b; call (result), fibonacci, (argument);
    ld.param.b32 %b, [result]; add.u32 %n, %a, %b;
    done: st.param.b32 [out], %n; ret;
  }
  .func (.param .b32 out) seven(.param .b32 in) { st.param.b32 [out], 7; ret; }
  .func forever() { call forever; ret; })";

TEST(Calls, EachLaneRecursesToItsOwnDepthThroughItsOwnPointer) {
  expect_r0(R"(
    .param .b32 argument, result;
    setp.lt.u32 %p0, %lane, 12; selp.u64 %d0, fibonacci, seven, %p0;
    st.param.b32 [argument], %lane;
    type: .callprototype (.param .b32 _) _ (.param .b32 _);
    call (result), %d0, (argument), type; ld.param.b32 %r0, [result];)",
            [](uint32_t lane) {
              return lane < 12 ? std::array{0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89}[lane] : 7;
            },
            32, kFunctions);
}

TEST(Calls, EndlessRecursionAndWildPointersStopTheKernel) {
  EXPECT_THAT(run_body("call forever;", 32, 1, kFunctions).message, HasSubstr("stack overflowed"));
  EXPECT_THAT(run_body("call %buffer;", 32, 1, kFunctions).message,
              HasSubstr("reaches no function"));
}

TEST(Unsupported, EveryUnknownInstructionIsListedOnceAndNothingRuns) {
  const Result result = run_body(R"(
    st.u32 [%mine], 1;
    tcgen05.fence::after_thread_sync; add.novel.u32 %r0, %r0, 1; tcgen05.fence::after_thread_sync;
    mov.u32 %r0, %pm0; call elsewhere;)");
  EXPECT_EQ(result.status, LaunchStatus::kUnsupported);
  EXPECT_THAT(result.unsupported, ElementsAre("tcgen05.fence::after_thread_sync", "add.novel.u32",
                                              "mov.u32 of %pm0", "call to elsewhere"));
  EXPECT_THAT(result.words, Each(0));
}

TEST(Inexact, MarksKernelsWhoseBitsAGpuNeedNotMatch) {
  for (const char* body : {"add.f32 %r0, %r1, %r1;", "mul.f16 %h0, %h1, %h1;",
                           "ex2.approx.ftz.f32 %r0, %r1;", "div.full.f32 %r0, %r1, %r1;"}) {
    EXPECT_TRUE(run_body(body).inexact) << body;
  }
  EXPECT_FALSE(
      run_body("add.rn.f32 %r0, %r1, %r1; max.f32 %r0, %r0, %r1; add.u32 %r0, %r0, 1;").inexact);
}

}  // namespace
}  // namespace lockstep::sim::test
