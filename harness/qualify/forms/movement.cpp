// The forms that move data, synchronise or branch. Each is wrapped so that a thread gets a result
// that PTX defines, whatever the schedule. A thread's scratch is its cell in shared memory, whose
// third word is an mbarrier, and the second half of its operands in global memory.
#include <fmt/format.h>

#include "harness/qualify/forms/forms.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

using enum Target;
using enum Undefined;

const std::string kScalars = ".{{b,u,s}{8,16,32,64},f32,f64}";
const std::string kScopes = ".{cta,gpu,sys}";

// Folds two words, so that either can be seen to differ.
const std::string kMixed = "mad.lo.u64 %d64, %d1, 0x9e3779b97f4a7c15, %d2";
const std::string kFillCell = "st.shared.v2.b64 [%cell], {%a64, %b64}; ";
const std::string kMixCell = "ld.shared.v2.b64 {%d1, %d2}, [%cell]; " + kMixed;
const std::string kMixScratch = "ld.global.v2.b64 {%d1, %d2}, [%d0+16]; " + kMixed;
const std::string kNeighbour = "xor.b32 %r7, %cell, 32; ";
const std::string kGeneric = "cvt.u64.u32 %d7, %cell; cvta.shared.u64 %d7, %d7; ";
const std::string kInit = "mbarrier.init.shared.b64 [%cell+16], 1; ";
const std::string kInvalidate = "mbarrier.inval.shared.b64 [%cell+16]; ";
const std::string kWait =
    "again: mbarrier.test_wait.parity.shared.b64 %p7, [%cell+16], 0; @!%p7 bra again; ";
const std::string kTestPhase = "mbarrier.test_wait.parity.shared.b64 %p0, [%cell+16], 0; " +
                               kInvalidate + "selp.u32 %D, 1, 0, %p0";

Family warps() {
  const std::string with_flag = "selp.u32 %r1, 1, 0, %p0; mov.b64 %D, {%r0, %r1}";
  const std::string few_values = "and.# %r4, %A, 3; ";
  return {"warp",
          {{"shfl.sync.{up,down,bfly,idx}.b32", "b64 T T T", kSm80,
            "$ %r0|%p0, %A, %B, %C, -1; " + with_flag},
           {"shfl.sync.idx.b32 from idle lanes", "T T", kSm80,
            "mov.b32 %D, 0; setp.lt.u32 %p0, %lane, 16; @!%p0 bra idle; $ %D, %A, 20, 31, 0xffff; "
            "idle: bar.warp.sync -1",
            kAlways},
           {"vote.sync.{all,any,uni}.pred", "pred u32", kSm80,
            "shfl.sync.idx.b32 %r0, %A, 0, 31, -1; or.b32 %r0, %r0, %A; setp.lt.s32 %p0, %r0, 0; $ "
            "%D, %p0, -1"},
           {"vote.sync.ballot.b32", "b32 pred", kSm80, "$ %D, !%A, -1"},
           {"match.any.sync.b32", "b32 T", kSm80, few_values + "$ %D, %r4, -1"},
           {"match.any.sync.b64", "b32 T", kSm80, "and.b64 %d1, %A, 0x100000001; $ %D, %d1, -1"},
           {"match.all.sync.b{32,64}", "b64 T", kSm80,
            ".reg .# %value; setp.lt.u32 %p0, %thread, 64; selp.# %value, 7, %A, %p0; $ %r0|%p0, "
            "%value, -1; " +
                with_flag},
           {"redux.sync.{{add,min,max}.{u,s}32,{and,or,xor}.b32}", "T T", kSm80, "$ %D, %A, -1"},
           {"activemask.b32", "T", kSm80,
            "bar.warp.sync -1; $ %r0; shr.u32 %r0, %r0, %lane; and.b32 %D, %r0, 1"},
           {"elect.sync", "b32", kSm90,
            "$ %r0|%p0, -1; vote.sync.ballot.b32 %r0, %p0, -1; popc.b32 %D, %r0"},
           {"elect.sync its lane", "b32", kSm90, "$ %D|%p0, -1", kAlways},
           {"mov.u32 special registers", "b64", kSm80,
            "$ %r0, %lanemask_lt; $ %r1, %lanemask_ge; $ %r2, %lanemask_eq; $ %r3, %lanemask_le; "
            "$ %r4, %lanemask_gt; mad.lo.u32 %r0, %r0, 3, %r1; mad.lo.u32 %r0, %r0, 5, %r2; "
            "mad.lo.u32 %r3, %r3, 7, %r4; mov.b64 %D, {%r0, %r3}"}},
          false};
}

Family loads_and_stores() {
  const std::string local = ".local .align 16 .b8 own[16]; ";
  const std::string clear = "st.global.v2.b64 [%d0+16], {%b64, %b64}; ";
  const std::string ordered = "{.weak,.volatile,.relaxed" + kScopes;
  const std::string_view types = "T b64 b64";
  const std::string_view mixed = "b64 b64 b64";
  return {
      "ld and st",
      {{"ld{,.global,.global.nc}" + kScalars, types, kSm80, "$ %D, [%d0]"},
       {"ldu.global" + kScalars, types, kSm80, "$ %D, [table_in_global+8]"},
       {"ld.global.{u,s}{8,16,32} widening", mixed, kSm80, "$ %D, [%d0]"},
       {"ld.shared" + kScalars, types, kSm80, kFillCell + "$ %D, [%cell+8]"},
       {"ld.local" + kScalars, types, kSm80, local + "st.local.b64 [own+8], %A; $ %D, [own+8]"},
       {"ld.const" + kScalars, types, kSm80, "$ %D, [table+8]"},
       {"ld" + ordered + ",.acquire" + kScopes + "}{,.global}.b32", types, kSm80, "$ %D, [%d0+4]"},
       {"ld.global.{ca,cg,cs,lu,cv,L1::evict_last,L1::no_allocate,L2::128B}.b32", types, kSm80,
        "$ %D, [%d0+4]"},
       {"ld.global.L2::cache_hint.b32", types, kSm80,
        "createpolicy.fractional.L2::evict_last.b64 %d1; prefetch.global.L2 [%d0]; prefetchu.L1 "
        "[%d0]; $ %D, [%d0], %d1"},
       {"ld{,.global,.global.nc}.v2.b64", mixed, kSm80, "$ {%d1, %d2}, [%d0]; " + kMixed},
       {"ld{,.global,.global.nc}.v4.b32", mixed, kSm80,
        "$ {%r0, %r1, %r2, %r3}, [%d0]; mov.b64 %d1, {%r0, %r2}; mov.b64 %d2, {%r1, %r3}; " +
            kMixed},
       {"ld.global.v4.{u8,s8,b16}", mixed, kSm80,
        "$ {%h0, %h1, %h2, %h3}, [%d0]; mov.b64 %D, {%h3, %h0, %h2, %h1}"},
       {"st{,.global}" + kScalars, "b64 T b64", kSm80, clear + "$ [%d0+24], %A; " + kMixScratch},
       {"st.shared" + kScalars, "b64 T b64", kSm80, kFillCell + "$ [%cell+8], %A; " + kMixCell},
       {"st" + ordered + ",.release" + kScopes + ",.wb,.cg,.cs,.wt}.global.b32", "b64 T b64", kSm80,
        clear + "$ [%d0+20], %A; " + kMixScratch},
       {"st.global.v4.b32", "b64 T T", kSm80, "$ [%d0+16], {%A, %B, %B, %thread}; " + kMixScratch},
       {"st.shared.v2.b64", mixed, kSm80, kFillCell + kMixCell},
       {"cvta.shared.u64", mixed, kSm80, kFillCell + kGeneric + "ld.b64 %D, [%d7+8]"},
       {"cvta.to.shared.u64", mixed, kSm80,
        kFillCell + kGeneric + "$ %d7, %d7; ld.shared.b64 %D, [%d7]"},
       {"cvta{,.to}.global.u64", mixed, kSm80, "$ %d1, %d0; ld.b64 %D, [%d1+8]"},
       {"cvta.local.u64", mixed, kSm80,
        local + "st.local.b64 [own], %A; $ %d1, own; ld.b64 %D, [%d1]"},
       {"isspacep.{global,shared,local}", "pred pred", kSm80,
        kGeneric + "selp.b64 %d1, %d0, %d7, %A; $ %D, %d1"}},
      false};
}

// The result is what is left in memory, mixed with what the atomic returned.
std::vector<FormRow> atomics_in(const std::string& space, const std::string& address) {
  const std::string operations =
      ".{add.{u32,s32,u64,f32,f64},add.noftz.f16{,x2},"
      "{min,max}.{u,s}{32,64},{inc,dec}.u32,{and,or,xor}.b{32,64}}";
  const std::string before = fmt::format("st{}.b64 {}, %a64; ", space, address);
  const std::string after = fmt::format("; ld{}.b64 %d1, {}; ", space, address);
  const std::string returned =
      after +
      "st.global.b64 [%slot], 0; st.global.b<bits> [%slot], %old; ld.global.b64 %d2, [%slot]; " +
      kMixed;
  const std::string atom = before + ".reg .b<bits> %old; $ %old, " + address;
  const std::string red = before + "$ " + address + ", %B" + after + "mov.b64 %D, %d1";
  return {{"atom" + space + "{" + operations + ",.exch.b{32,64}}", "b64 T T", kSm80,
           atom + ", %B" + returned},
          {"atom" + space + ".add.noftz.bf16{,x2}", "b64 T T", kSm90, atom + ", %B" + returned},
          {"atom" + space + ".cas.b{16,32,64}", "b64 T T T", kSm80, atom + ", %B, %C" + returned},
          {"red" + space + operations, "b64 T T", kSm80, red},
          {"red" + space + ".add.noftz.bf16{,x2}", "b64 T T", kSm90, red}};
}

Family atomics() {
  Family family{"atomics", {}, false};
  for (const std::vector<FormRow>& rows :
       {atomics_in(".global", "[%d0+24]"), atomics_in("", "[%d0+24]"),
        atomics_in(".shared", "[%cell]")}) {
    family.rows.insert(family.rows.end(), rows.begin(), rows.end());
  }
  const std::string swapped = "st.global.v4.b32 [%d0+16], {%a32, %b32, %b32, %a32}; ";
  family.rows.insert(
      family.rows.end(),
      {{"atom.{relaxed,acquire,release,acq_rel}" + kScopes + ".global.add.u32", "b64 T T", kSm80,
        swapped + "$ %r0, [%d0+16], %B; " + kMixScratch},
       {"red.global{.add.v2.f32,.{add,min,max}.noftz.v2.{f16,bf16}{,x2}}", "b64 T T", kSm90,
        swapped + "$ [%d0+16], {%B, %A}; " + kMixScratch},
       {"atom.global.add.v4.f32", "b64 T T", kSm90,
        swapped + "$ {%r0, %r1, %r2, %r3}, [%d0+16], {%B, %A, %B, %B}; " + kMixScratch},
       {"atom.shared.add.u32 in the order of lanes", "u32", kSm80,
        "st.shared.b32 [%cell], 0; bar.warp.sync -1; shfl.sync.idx.b32 %r0, %cell, 0, 31, -1; $ "
        "%D, [%r0], %lane",
        kAlways}});
  return family;
}

Family barriers() {
  const std::string exchange = kFillCell +
                               "$ 1; mov.u32 %r0, %tid.x; xor.b32 %r0, %r0, 32; mov.u32 %r7, "
                               "cells; mad.lo.u32 %r7, %r0, 32, %r7; ld.shared.b64 %D, [%r7]";
  const std::string init_two = "mbarrier.init.shared.b64 [%cell+16], 2; ";
  const std::string cleared = "st.shared.b64 [%cell+16], 0; ";
  const std::string count = "selp.u32 %r0, 2, 1, %A; ";
  const std::string arrive = "mbarrier.arrive.shared.b64 %d1, [%cell+16]; ";
  return {
      "barriers",
      {{"{bar{,.cta}.sync,barrier{,.cta}.sync{,.aligned}}", "b64 b64 b64", kSm80, exchange},
       {"{bar,barrier}.arrive", "b64 b64 b64", kSm80,
        kFillCell +
            "mov.u32 %r0, %tid.x; setp.lt.u32 %p0, %r0, 64; mov.b64 %D, 0; @%p0 bra waits; $ 2, "
            "128; bra done; "
            "waits: barrier.sync 2, 128; ld.shared.b64 %D, [%cell+2048]; done: bar.warp.sync -1"},
       {"bar.warp.sync", "b64 b64 b64", kSm80,
        kFillCell + "$ -1; " + kNeighbour + "ld.shared.b64 %D, [%r7]"},
       {"{bar,barrier}.red.popc.u32", "u32 pred", kSm80, "$ %D, 3, %A"},
       {"{bar,barrier}.red.{and,or}.pred", "pred pred", kSm80, "$ %D, 3, %A"},
       {"{fence{,.sc,.acq_rel}" + kScopes + ",membar.{cta,gl,sys},fence.proxy.alias}",
        "b64 b64 b64", kSm80, kFillCell + "$; " + kMixCell},
       {"mbarrier.arrive{,_drop}.shared.b64", "u32 pred", kSm80,
        init_two + "$ %d1, [%cell+16]; @%A " + arrive + kTestPhase},
       {"mbarrier.arrive{,_drop}.noComplete.shared.b64", "u32 pred", kSm80,
        "mbarrier.init.shared.b64 [%cell+16], 9; " + count +
            "$ %d1, [%cell+16], %r0; mbarrier.pending_count.b64 %D, %d1; " + kInvalidate +
            "bar.warp.sync -1"},
       {"mbarrier.test_wait.shared.b64", "pred pred", kSm80,
        init_two + "@%A " + arrive + arrive + "$ %D, [%cell+16], %d1; " + kInvalidate +
            "bar.warp.sync -1"},
       {"mbarrier.arrive{,.release.cta,.relaxed.cluster}.shared::cta.b64 with a count", "u32 pred",
        kSm90, init_two + count + "$ %d1, [%cell+16], %r0; " + kTestPhase},
       {"mbarrier.try_wait.shared.b64", "u32", kSm90,
        kInit + arrive + "again: $ %p0, [%cell+16], %d1; @!%p0 bra again; " + kTestPhase},
       {"mbarrier.complete_tx.relaxed.cta.shared.b64", "u32 pred", kSm90,
        kInit + count + "mbarrier.expect_tx.relaxed.cta.shared.b64 [%cell+16], 2; " + arrive +
            "$ [%cell+16], %r0; " + kTestPhase},
       {"mbarrier.init.shared.b64 as a raw word", "b64 count", kSm80,
        cleared + "and.b32 %r0, %A, 0xffff; add.u32 %r0, %r0, 1; $ [%cell+16], %r0; " + arrive +
            "ld.volatile.shared.b64 %D, [%cell+16]; " + kInvalidate + "bar.warp.sync -1",
        kAlways},
       {"mbarrier.arrive.expect_tx.shared.b64 as a raw word", "b64 count", kSm90,
        cleared + init_two +
            "and.b32 %r0, %A, 0xffff; $ %d1, [%cell+16], %r0; ld.volatile.shared.b64 %D, "
            "[%cell+16]; " +
            "mbarrier.complete_tx.relaxed.cta.shared.b64 [%cell+16], %r0; " + kInvalidate +
            "bar.warp.sync -1",
        kAlways}},
      false};
}

Family copies() {
  const std::string old = "st.shared.v2.b64 [%cell], {%b64, %b64}; ";
  const std::string finish = "; cp.async.commit_group; cp.async.wait_group 0; " + kMixCell;
  const std::string expect = "mbarrier.arrive.expect_tx.shared.b64 _, [%cell+16], 16; ";
  const std::string store =
      "st.global.v2.b64 [%d0+16], {%b64, %a64}; " + kFillCell +
      "fence.proxy.async; $ [%d0+16], [%cell], 16; "
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group 0; " +
      kMixScratch;
  const std::string_view types = "b64 b64 b64";
  return {"copies",
          {{"cp.async.ca.shared.global of 4 bytes", types, kSm80,
            old + "$ [%cell+4], [%d0], 4" + finish},
           {"cp.async.ca.shared.global of 8 bytes", types, kSm80,
            old + "$ [%cell+8], [%d0], 8" + finish},
           {"cp.async.{ca,cg}.shared.global{,.L2::128B}", types, kSm80,
            "$ [%cell], [%d0], 16; cp.async.wait_all; " + kMixCell},
           {"cp.async.{ca,cg}.shared.global filling with zeros", types, kSm80,
            old + "rem.u32 %r0, %thread, 17; $ [%cell], [%d0], 16, %r0" + finish},
           {"cp.async.cg.shared.global ignoring its source", types, kSm80,
            old + "setp.lt.u32 %p0, %lane, 9; $ [%cell], [%d0], 16, %p0" + finish},
           {"cp.async.mbarrier.arrive.noinc.shared.b64", types, kSm80,
            kInit + "cp.async.cg.shared.global [%cell], [%d0], 16; $ [%cell+16]; " + kWait +
                kInvalidate + kMixCell},
           {"cp.async.mbarrier.arrive.shared.b64", types, kSm80,
            kInit +
                "cp.async.cg.shared.global [%cell], [%d0], 16; $ [%cell+16]; "
                "mbarrier.arrive.shared.b64 %d1, [%cell+16]; " +
                kWait + kInvalidate + kMixCell},
           {"cp.async.bulk.shared::{cluster,cta}.global.mbarrier::complete_tx::bytes", types, kSm90,
            kInit + "cp.async.bulk.prefetch.L2.global [%d0], 16; fence.proxy.async; " + expect +
                "$ [%cell], [%d0], 16, [%cell+16]; " + kWait + kInvalidate + kMixCell},
           {"cp.async.bulk.global.shared::cta.bulk_group", types, kSm90, store},
           {"cp.reduce.async.bulk.global.shared::cta.bulk_group.{add.{u32,s32,u64,f32,f64},add."
            "noftz.{f16,bf16},"
            "{min,max}.{{u,s}{32,64},f16,bf16},{inc,dec}.u32,{and,or,xor}.b{32,64}}",
            "b64 T T", kSm90, store}},
          false};
}

// Each thread's peer is the one with its index in the other block.
Family clusters() {
  const std::string meet = "barrier.cluster.arrive; barrier.cluster.wait; ";
  const std::string peer =
      "mov.u32 %r6, %cluster_ctarank; xor.b32 %r6, %r6, 1; mapa.shared::cluster.u32 %r7, %cell, "
      "%r6; ";
  const std::string read_peer = "ld.shared::cluster.b64 %D, [%r7]; " + meet + "bar.warp.sync -1";
  const auto signalled = [&](const std::string& send, const char* bytes) {
    return kFillCell + kInit + "mbarrier.arrive.expect_tx.shared.b64 _, [%cell+16], " + bytes +
           "; fence.proxy.async; fence.mbarrier_init.release.cluster; " + meet + peer + send +
           "; again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p7, [%cell+16], 0; @!%p7 "
           "bra again; " +
           meet + kInvalidate + kMixCell;
  };
  const std::string_view types = "b64 b64 b64";
  const std::string signal = ".shared::cluster.mbarrier::complete_tx::bytes";
  return {"clusters",
          {{"barrier.cluster.arrive{,.release}{,.aligned}", types, kSm90,
            kFillCell + "$; barrier.cluster.wait.acquire; " + peer + read_peer},
           {"barrier.cluster.arrive.relaxed", types, kSm90,
            kFillCell + "fence.acq_rel.cluster; $; barrier.cluster.wait; " + peer + read_peer},
           {"mapa.u64", types, kSm90,
            kFillCell + meet + peer + kGeneric + "$ %d7, %d7, %r6; ld.b64 %D, [%d7+8]; " + meet +
                "bar.warp.sync -1"},
           {"getctarank.shared::cluster.u32", "u32", kSm90, peer + "$ %D, %r7"},
           {"getctarank.u64", "u32", kSm90, peer + kGeneric + "mapa.u64 %d7, %d7, %r6; $ %D, %d7"},
           {"st.shared::cluster.b64", types, kSm90,
            kFillCell + meet + peer + "$ [%r7+8], %A; " + meet + kMixCell},
           {"red.relaxed.cluster.shared::cluster.add.u64", types, kSm90,
            kFillCell + meet + peer + "$ [%r7], %B; " + meet + kMixCell},
           {"mbarrier.arrive.release.cluster.shared::cluster.b64", "u32", kSm90,
            kInit + meet + peer + "$ _, [%r7+16]; " + meet + kTestPhase},
           {"st.async.weak" + signal + ".b32", "b64 T T", kSm90,
            signalled("$ [%r7+4], %A, [%r7+16]", "4")},
           {"st.async.weak" + signal + ".v2.b64", types, kSm90,
            signalled("$ [%r7], {%B, %A}, [%r7+16]", "16")},
           {"red.async.relaxed.cluster" + signal +
                ".{{add,min,max}.{u,s}32,{inc,dec}.u32,{and,or,xor}.b32}",
            "b64 T T", kSm90, signalled("$ [%r7], %B, [%r7+16]", "4")},
           {"red.async.relaxed.cluster" + signal + ".add.u64", types, kSm90,
            signalled("$ [%r7], %B, [%r7+16]", "8")}},
          false,
          2};
}

Family control() {
  const std::string pass = ".param .b32 in; .param .b32 out; st.param.b32 [in], %A; ";
  const std::string take = "; ld.param.b32 %D, [out]";
  return {
      "control",
      {{"bra", "u32 count", kSm80,
        "and.b32 %r0, %A, 15; mov.b32 %D, 1; again: mul.lo.u32 %D, %D, 3; sub.s32 %r0, %r0, 1; "
        "setp.ge.s32 %p0, %r0, 0; @%p0 $ again; bar.warp.sync -1"},
       {"brx.idx", "u32 count", kSm80,
        "targets: .branchtargets none, once, twice; rem.u32 %r0, %A, 3; mov.b32 %D, 5; $ %r0, "
        "targets; "
        "twice: add.u32 %D, %D, %D; once: add.u32 %D, %D, 1; none: bar.warp.sync -1"},
       {"call", "u32 count", kSm80, pass + "$ (out), tripled, (in)" + take},
       {"call through a pointer", "u32 count", kSm80,
        "mov.u64 %d1, tripled; " + pass +
            "shape: .callprototype (.param .b32 _) _ (.param .b32 _); $ (out), %d1, (in), shape" +
            take},
       {"exit", "u32 count", kSm80, "setp.eq.u32 %p0, %thread, -1; @%p0 $; mov.b32 %D, %A"},
       {"nanosleep.u32", "u32 count", kSm80, "$ 20; mov.b32 %D, %A"},
       {"griddepcontrol.{wait,launch_dependents}", "u32 count", kSm90, "$; mov.b32 %D, %A"}},
      false};
}

// ptxas ignores it in a kernel with no bound on its registers, so this shows only that it loads.
Family register_claims() {
  return {"setmaxnreg",
          {{"setmaxnreg.dec.sync.aligned.u32", "u32 count", kSm90a, "$ 24; mov.b32 %D, %A"}},
          false};
}

}  // namespace

std::vector<Family> movement_families() {
  return {warps(),    loads_and_stores(), atomics(),         barriers(),     copies(),
          clusters(), control(),          register_claims(), matrix_family()};
}

std::string_view movement_declarations() {
  return R"(
.const .align 16 .b64 table[2] = {1, 0x8182838485868788};
.global .align 16 .b64 table_in_global[2] = {1, 0x8182838485868788};
.func (.param .b32 result) tripled(.param .b32 value) {
.reg .b32 %x; ld.param.b32 %x, [value]; mul.lo.u32 %x, %x, 3; st.param.b32 [result], %x; ret;
}
)";
}

}  // namespace lockstep::qualify
