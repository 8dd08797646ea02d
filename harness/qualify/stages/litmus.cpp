// Patterns with a weak outcome: one that needs an access to overtake another, or a thread to be
// late. The simulator seldom shows one, so wherever a card does, it must report the pattern.
#include <fmt/core.h>

#include "harness/qualify/launch.h"
#include "harness/qualify/ptx/kernel_text.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/words.h"
#include "harness/simulator/control/control.h"

namespace lockstep::qualify {
namespace {

// Two threads in different blocks share one, at %d0.
struct alignas(128) Pair {
  std::array<uint32_t, 8> x;  // Each in a sector of its own.
  std::array<uint32_t, 8> y;
  std::array<uint32_t, 8> meeting;
  std::array<uint32_t, 2> votes;  // Both are set by a weak outcome.
};

// Each side's code leaves %p0 true if its half of the outcome came about.
struct Litmus {
  std::string name;
  std::string first;
  std::string second = "";
  Target target = Target::kSm80;
  bool is_dependent = false;  // The second side is in a dependent launch.
  bool is_forbidden = false;  // PTX rules the outcome out, even if the pattern has a finding.
};

constexpr unsigned kThreads = 64;

std::string spelled_out(std::string code) {
  const std::pair<const char*, const char*> words[] = {{"[x]", "[%d0]"},
                                                       {"[beside x]", "[%d0+4]"},
                                                       {"[y]", "[%d0+32]"},
                                                       {"[meeting]", "[%d0+64]"},
                                                       {"delay;", "nanosleep.u32 20000;"}};
  for (const auto& [word, meaning] : words) code = replaced(code, word, meaning);
  return "{ " + code + " }";
}

// %r6 is the thread's own 32 bytes of shared memory, which start as zeros.
std::string ptx_of(const Litmus& litmus) {
  const char* role = litmus.is_dependent ? "mov.u32 %r0, %dynamic_smem_size; mov.u32 %r1, %thread;"
                                         : "mov.u32 %r0, %ctaid.x; shr.u32 %r1, %r0, 1; and.b32 "
                                           "%r0, %r0, 1; mad.lo.u32 %r1, %r1, 64, %r5;";
  return kernel_text(fmt::format(R"(
.shared .align 128 .b8 cells[2048];
mov.u32 %r5, %tid.x; mov.u32 %r6, cells; mad.lo.u32 %r6, %r5, 32, %r6;
st.shared.v4.b32 [%r6], {{0, 0, 0, 0}}; {}
mad.wide.u32 %d0, %r1, 128, %buffer; mad.wide.u32 %d7, %r0, 4, %d0;
setp.eq.u32 %p0, %r0, %r0; setp.ne.u32 %p1, %r0, 0; @%p1 bra second;
{} bra vote;
second: {}
vote: selp.u32 %r0, 1, 0, %p0; st.global.b32 [%d7+96], %r0;)",
                                 role, spelled_out(litmus.first), spelled_out(litmus.second)),
                     litmus.target);
}

// A flag of too narrow a scope may never be seen, so no wait is endless. %p0 says if it was.
std::string until(std::string_view load, std::string_view address, int value) {
  return fmt::format(
      "mov.u32 %r2, 0; again: {}.global.b32 %r3, [{}]; add.u32 %r2, %r2, 1; setp.eq.u32 %p0, %r3, "
      "{}; "
      "setp.lt.and.u32 %p2, %r2, 5000, !%p0; @%p2 bra again; ",
      load, address, value);
}

struct Ordering {
  const char* name;
  const char* store;
  const char* load;
  const char* first_fence = "";
  const char* second_fence = "";
};

// The reader first loads the word beside the data, so that a stale copy is in its cache.
Litmus message_passing(const Ordering& by) {
  return {fmt::format("message passing {}", by.name),
          fmt::format("delay; st.global.b32 [x], 1; {} {}.global.b32 [y], 1;", by.first_fence,
                      by.store),
          fmt::format("ld.global.ca.b32 %r4, [beside x]; st.global.b32 [%d7+104], %r4; {}{} "
                      "@%p0 ld.global.ca.b32 %r4, [x]; setp.eq.and.u32 %p0, %r4, 0, %p0;",
                      until(by.load, "y", 1), by.second_fence)};
}

// Store buffering if each side stores first, and else load buffering.
Litmus buffering(const Ordering& by, bool stores_first) {
  const auto side = [&](const char* own, const char* other, const char* fence) {
    const std::string store = fmt::format("{}.global.b32 [{}], 1; ", by.store, own);
    const std::string load = fmt::format("{}.global.b32 %r4, [{}]; ", by.load, other);
    return fmt::format(
        "red.relaxed.gpu.global.add.u32 [meeting], 1; {}{}{} {}setp.eq.u32 %p0, %r4, {};",
        until("ld.relaxed.gpu", "meeting", 2), stores_first ? store : load, fence,
        stores_first ? load : store, stores_first ? 0 : 1);
  };
  return {.name = fmt::format("{} buffering {}", stores_first ? "store" : "load", by.name),
          .first = side("x", "y", by.first_fence),
          .second = side("y", "x", by.second_fence),
          .is_forbidden = contains(by.first_fence, stores_first ? "sc.gpu" : ".gpu")};
}

void add_memory_model(std::vector<Litmus>& all) {
  const char* const store = "st.relaxed.gpu";
  const char* const load = "ld.relaxed.gpu";
  const char* const fence = "fence.acq_rel.gpu;";
  for (const Ordering& by : std::initializer_list<Ordering>{
           {"by a volatile flag", "st.volatile", "ld.volatile"},
           {"by a relaxed flag", store, load},
           {"with only the writer's fence", store, load, fence},
           {"with only the reader's fence", store, load, "", fence},
           {"with fences of a block", store, load, "fence.acq_rel.cta;", "fence.acq_rel.cta;"},
           {"by a release and an acquire of a block", "st.release.cta", "ld.acquire.cta"},
           {"with both fences", store, load, fence, fence},
           {"by a volatile flag and membar", "st.volatile", "ld.volatile", "membar.gl;",
            "membar.gl;"},
           {"by a release and an acquire", "st.release.gpu", "ld.acquire.gpu"},
           {"by a release and an acquire of the system", "st.release.sys", "ld.acquire.sys"}}) {
    all.push_back(message_passing(by));
  }
  for (const bool stores_first : {true, false}) {
    for (const Ordering& by : std::initializer_list<Ordering>{
             {"of plain words", "st", "ld"},
             {"of atomics of a block", "st.relaxed.cta", "ld.relaxed.cta"},
             {"of relaxed atomics", store, load},
             {"with sequential fences of a block", store, load, "fence.sc.cta;", "fence.sc.cta;"},
             {"with acquiring and releasing fences", store, load, fence, fence},
             {"with sequential fences", store, load, "fence.sc.gpu;", "fence.sc.gpu;"}}) {
      all.push_back(buffering(by, stores_first));
    }
  }
}

// The code holds a `cure` between angle brackets, which only the corrected pattern has.
void add_twins(std::vector<Litmus>& all, const Litmus& both) {
  for (const bool is_corrected : {false, true}) {
    Litmus twin = both;
    if (is_corrected) twin.name += ", corrected";
    for (std::string* code : {&twin.first, &twin.second}) {
      for (size_t open = 0; (open = code->find('<')) != std::string::npos;) {
        const size_t size = code->find('>') - open;
        code->replace(open, size + 1, is_corrected ? code->substr(open + 1, size - 1) : "");
      }
    }
    all.push_back(std::move(twin));
  }
}

// Most are the shapes of findings that are suppressed inside libraries, or that XQA has.
void add_hazards(std::vector<Litmus>& all) {
  const std::string is_old = "setp.eq.u32 %p0, %r4, 0;";
  const std::string is_new = "setp.ne.u32 %p0, %r4, 0;";
  const std::string bulk_store =
      "cp.async.bulk.global.shared::cta.bulk_group [y], [%r6], 16; cp.async.bulk.commit_group; ";
  const std::string read_stored = "cp.async.bulk.wait_group 0; ld.global.b32 %r4, [y]; ";
  const std::string set_up =
      "mbarrier.init.shared.b64 [%r6+16], 1; fence.proxy.async; "
      "mbarrier.arrive.expect_tx.shared.b64 _, [%r6+16], 16; ";
  const std::string bulk_load =
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r6], [x], 16, [%r6+16]; "
      "loading: mbarrier.try_wait.parity.shared.b64 %p2, [%r6+16], 0; @!%p2 bra loading; ";
  const Litmus hazards[] = {
      {"cp.async whose source is overwritten",
       "cp.async.cg.shared.global [%r6], [x], 16; <cp.async.wait_all;> st.global.b32 [x], 1; "
       "cp.async.wait_all; ld.shared.b32 %r4, [%r6]; " +
           is_new},
      {"cp.async that is read early",
       "st.global.b32 [x], 1; cp.async.cg.shared.global [%r6], [x], 16; <cp.async.wait_all;> "
       "ld.shared.b32 %r4, [%r6]; cp.async.wait_all; " +
           is_old},
      {"selection in place behind a relaxed flag",
       "ld.global.b32 %r4, [x]; <fence.acq_rel.gpu;> st.relaxed.gpu.global.b32 [y], 1; " + is_new,
       until("ld.relaxed.gpu", "y", 1) + "<fence.acq_rel.gpu;> @%p0 st.global.b32 [x], 1;"},
      {"a store after the signal, as in XQA's merge",
       "<st.global.b32 [x], 1; st.release.gpu.global.b32 [y], 1; bra late;> "
       "st.release.gpu.global.b32 [y], 1; delay; st.global.b32 [x], 1; late: delay;",
       until("ld.acquire.gpu", "y", 1) +
           "@%p0 st.global.b32 [x], 2; delay; delay; delay; @%p0 ld.global.cg.b32 %r4, [x]; "
           "setp.ne.and.u32 %p0, %r4, 2, %p0;"},
      {"a flag in shared memory that is reused, as in XQA's merge",
       "bar.sync 0; setp.lt.u32 %p2, %r5, 32; @!%p2 delay; ld.shared.b32 %r4, [cells]; <bar.sync "
       "0;> "
       "setp.eq.u32 %p2, %r5, 0; @%p2 st.shared.b32 [cells], 1; " +
           is_new},
      {"a dependent launch that reads early",
       "griddepcontrol.launch_dependents; delay; st.global.b32 [x], 1;",
       "<griddepcontrol.wait;> ld.global.b32 %r4, [x]; griddepcontrol.wait; " + is_old,
       Target::kSm90, true},
      {"a bulk store of what a thread wrote",
       "fence.proxy.async; st.shared.b32 [%r6], 1; <fence.proxy.async;> " + bulk_store +
           read_stored + is_old,
       "", Target::kSm90},
      {"a bulk store of what cp.async wrote",
       "st.global.b32 [x], 1; fence.proxy.async; cp.async.cg.shared.global [%r6], [x], 16; "
       "cp.async.wait_all; <fence.proxy.async;> " +
           bulk_store + read_stored + is_old,
       "", Target::kSm90},
      {"a bulk store whose source is overwritten",
       "fence.proxy.async; " + bulk_store +
           "<cp.async.bulk.wait_group.read 0;> st.shared.b32 [%r6], 1; " + read_stored + is_new,
       "", Target::kSm90},
      {"a bulk load of what a thread wrote",
       set_up + "st.global.b32 [x], 1; <fence.proxy.async;> " + bulk_load +
           "ld.shared.b32 %r4, [%r6]; " + is_old,
       "", Target::kSm90},
      {"a bulk load over what a thread read",
       "st.global.b32 [x], 1; " + set_up + "ld.shared.b32 %r4, [%r6]; <fence.proxy.async;> " +
           bulk_load + is_new,
       "", Target::kSm90}};
  for (const Litmus& both : hazards) add_twins(all, both);
}

uint64_t weak_outcomes(const LoadedKernel& kernel, const Litmus& litmus, unsigned pairs_of_blocks) {
  std::vector<Pair> pairs(size_t{pairs_of_blocks} * kThreads);
  kernel.run({.blocks = pairs_of_blocks * (litmus.is_dependent ? 1 : 2),
              .threads = kThreads,
              .has_dependent = litmus.is_dependent},
             bytes_of(pairs));
  return std::ranges::count_if(
      pairs, [](const Pair& pair) { return pair.votes[0] != 0 && pair.votes[1] != 0; });
}

// Gives the kind of its first error, or "none".
std::string finding_for(const Litmus& litmus, const Card& card) {
  sim::control::Simulator& simulator = *sim::control::simulator();
  simulator.reset(settings_like(card));
  weak_outcomes(LoadedKernel(ptx_of(litmus)), litmus, 1);
  if (!simulator.take_unchecked().empty()) throw Unobserved("the simulator cannot run it");
  for (const Finding& finding : simulator.take_findings()) {
    if (finding.is_error()) return std::string(name_of(finding.kind));
  }
  return "none";
}

struct Runs {
  explicit Runs(const Card& card)
      : pairs_of_blocks(card.is_scaled_down ? 1 : 32), rounds(card.is_scaled_down ? 1 : 200) {}
  [[nodiscard]] uint64_t count() const { return rounds * pairs_of_blocks * kThreads; }

  unsigned pairs_of_blocks;
  uint64_t rounds;
};

Observation observe(const Litmus& litmus, const Context& context) {
  const Runs runs(context.card);
  uint64_t weak = 0;
  {
    const LoadedKernel kernel(ptx_of(litmus));
    for (uint64_t round = 0; round < runs.rounds; ++round)
      weak += weak_outcomes(kernel, litmus, runs.pairs_of_blocks);
  }
  Observation seen{.facts = {{"weak outcomes and runs", to_hex(Words{weak, runs.count()})}}};
  if (sim::control::simulator() != nullptr)
    seen.kept["the finding"] = finding_for(litmus, context.card);
  return seen;
}

void compare(const Litmus& litmus, const Observation& recorded, const Context& context,
             Comparison& result) {
  if (context.card.is_rehearsal) {
    const Observation simulated = observe(litmus, context);
    compare_facts(recorded.facts, simulated.facts, result);
    if (!recorded.kept.empty()) compare_facts(recorded.kept, simulated.kept, result);
    return;
  }
  const Words counts = from_hex(fact(recorded.facts, "weak outcomes and runs"), 2);
  if (counts[1] != Runs(context.card).count())
    result.unchecked.emplace_back("its number of runs has changed since the recording");
  if (litmus.is_forbidden && counts[0] != 0) {
    result.differences.push_back(
        fmt::format("{} of {} runs had an outcome that PTX forbids", counts[0], counts[1]));
  } else if (finding_for(litmus, context.card) != "none") {
    ++result.remarks[counts[0] == 0 ? "patterns that the simulator reports showed no weak outcome"
                                    : "patterns that the simulator reports showed a weak outcome"];
  } else if (counts[0] != 0) {
    result.differences.push_back(
        fmt::format("{} of {} runs had the weak outcome, and the simulator reports nothing",
                    counts[0], counts[1]));
  }
}

}  // namespace

std::vector<Probe> litmus_probes(const Card& card) {
  std::vector<Litmus> all;
  add_memory_model(all);
  add_hazards(all);
  std::vector<Probe> probes;
  for (const Litmus& litmus : all) {
    if (!runs_on(litmus.target, card.architecture)) continue;
    probes.push_back({.name = litmus.name,
                      .observe = std::bind_front(observe, litmus),
                      .compare = std::bind_front(compare, litmus),
                      .ptx = std::bind_front(ptx_of, litmus),
                      .provokes_findings = true});
  }
  return probes;
}

}  // namespace lockstep::qualify
