// Recording and comparing, with the real program as the worker. The quick tests take a few probes.
#include "harness/qualify/qualify.h"

#include <unistd.h>

#include <algorithm>

#include "harness/qualify/forms/forms.h"
#include "harness/qualify/words.h"
#include "harness/simulator/control/environment.h"
#include "tests/harness/cli/command_line.h"

namespace lockstep::qualify {
namespace {

namespace fs = std::filesystem;
using cli::Ends;
using report::Outcome;
using report::Report;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

using Variables = std::map<std::string, std::string>;
using Choice = std::vector<std::pair<std::string_view, std::vector<std::string>>>;

constexpr const char* kProduct = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32";
constexpr const char* kOrdered = "message passing with both fences";
constexpr const char* kRacy = "message passing by a relaxed flag";

// The stages, with only the probes of these names.
std::vector<Stage> only(const Choice& choice) {
  std::vector<Stage> chosen;
  for (const auto& [name, wanted] : choice) {
    Stage& stage = chosen.emplace_back(*std::ranges::find(stages(), name, &Stage::name));
    stage.probes = [all = stage.probes, names = wanted](const Card& card) {
      std::vector<Probe> probes = all(card);
      std::erase_if(probes,
                    [&](const Probe& probe) { return std::ranges::count(names, probe.name) == 0; });
      EXPECT_EQ(probes.size(), names.size());
      return probes;
    };
  }
  return chosen;
}

Crew on_simulator() {
  return {.command = {.program = LOCKSTEP,
                      .arguments = {"lockstep-worker", "qualify", "--backend", "sim"},
                      .environment = sim::control::simulator_environment()}};
}

Crew on_mock_card(Variables variables = {}) {
  Crew crew = on_simulator();
  crew.command.arguments.back() = "gpu";
  crew.command.environment["LD_PRELOAD"].insert(0, MOCK_CARD ":");
  crew.command.environment.merge(variables);
  return crew;
}

// For a shell, before `lockstep`.
std::string mock_card(const std::string& settings = "{}") {
  return fmt::format("MOCK_SETTINGS='{}' LD_PRELOAD='{}' ", settings,
                     on_mock_card().command.environment["LD_PRELOAD"]);
}

Report record_on(const Crew& crew, const std::vector<Stage>& chosen, const fs::path& folder) {
  return record(crew, identify_card(crew), folder, chosen);
}

void write(const Recording& recording, const fs::path& folder) {
  fs::remove_all(folder);
  RecordingWriter writer(folder, recording.card);
  for (const auto& [key, answer] : recording.answers) writer.add(answer);
  writer.finish();
}

std::vector<std::string> messages(const Report& report) {
  std::vector<std::string> all;
  all.reserve(report.findings.size());
  for (const Finding& finding : report.findings) all.push_back(finding.message);
  return all;
}

class Qualify : public cli::CommandLine {
 protected:
  void rehearse(const Choice& choice) {
    chosen_ = only(choice);
    ASSERT_EQ(record_on(on_simulator(), chosen_, "recorded").outcome(), Outcome::kPass);
    recording_ = read_recording("recorded");
  }

  [[nodiscard]] Report compared() const {
    return compare(on_simulator(), recording_, "recorded", chosen_);
  }

  // What is let off on a card is not in a rehearsal.
  void pass_off_as(const std::string& name) {
    recording_.card.name = name;
    recording_.card.is_rehearsal = false;
  }

  std::string& recorded(const std::string& stage, const std::string& probe,
                        const std::string& name) {
    return recording_.answers.at({stage, probe}).observation.facts.at(name);
  }

  static void change(std::string& text, size_t index,
                     const std::function<uint64_t(uint64_t)>& how) {
    Words words = from_hex(text);
    words.at(index) = how(words.at(index));
    text = to_hex(words);
  }
  static void flip(std::string& text, size_t index, int bit = 0) {
    change(text, index, [&](uint64_t word) { return word ^ uint64_t { 1 } << bit; });
  }

  static void write_tool(const std::string& name, const std::string& script) {
    fs::create_directory("tools");
    std::ofstream("tools/" + name) << "#!/bin/bash\n" << script << '\n';
    fs::permissions("tools/" + name, fs::perms::owner_all);
  }
  static Crew with_tools() { return on_mock_card({{"PATH", fs::absolute("tools")}}); }

  static void expect_nothing_private(const std::string& folder) {
    const std::string text = shell(fmt::format("zcat -f {}/*", folder)).output;
    ASSERT_THAT(text, HasSubstr("lockstep_recording"));
    for (const char* part : {"/tmp", "/lib", "/bin", "/home", "PCI", "UUID", "_ID\"", "private"}) {
      EXPECT_FALSE(contains(text, part)) << part;
    }
    EXPECT_EQ(
        shell(
            fmt::format(
                R"sh(zcat -f {}/* | grep -cF -e "\"$(uname -n)\"" -e "\"$(id -un)\"" -e "$PWD")sh",
                folder))
            .output,
        "0\n");
  }

  std::vector<Stage> chosen_;
  Recording recording_;
};

TEST_F(Qualify, WithNoGpuIsUndecidedAndWritesNothing) {
  EXPECT_THAT(shell("CUDA_VISIBLE_DEVICES= lockstep qualify --out new"), Ends(3, "no usable GPU"));
  EXPECT_FALSE(fs::exists("new"));
}

TEST_F(Qualify, ReplacesNoFile) {
  EXPECT_THAT(shell("mkdir a; echo mine >a/bench.json; lockstep qualify --backend sim --out a"),
              Ends(2, "a/bench.json is in the way"));
  EXPECT_THAT(
      shell("mkdir b; ln -s gone b/recording.jsonl.gz; lockstep qualify --backend sim --out b"),
      Ends(2, "is in the way"));
  EXPECT_THAT(shell("lockstep qualify --backend sim --out a/bench.json"),
              Ends(2, "is not a folder"));
  EXPECT_EQ(shell("cat a/*; ls b").output, "mine\nrecording.jsonl.gz\n");
  EXPECT_THAT(shell("lockstep qualify --backend gpu --compare a"),
              Ends(2, "runs on the simulator"));
}

TEST_F(Qualify, NamesAWrongBitInAnInstructionAProductAndAnAttribute) {
  rehearse({{"identity", {"attributes", "trap"}},
            {"instructions", {"bits (b32)"}},
            {"tensor-cores", {kProduct}}});
  EXPECT_EQ(compared().outcome(), Outcome::kPass);

  recorded("identity", "attributes", "WARP_SIZE") = "33";
  recorded("identity", "trap", "a later call's result") = "cudaSuccess";
  flip(recorded("instructions", "bits (b32)", "popc.b32"), 2);
  std::string& reversed = recorded("instructions", "bits (b32)", "brev.b32");
  flip(reversed, split(reversed).size() - 1);
  flip(recorded("tensor-cores", kProduct, "results"), 2);
  flip(recorded("tensor-cores", kProduct, "digests"), 3);
  write(recording_, "wrong");
  EXPECT_THAT(shell("lockstep qualify --compare wrong"), Ends(1, "this is a rehearsal"));
  EXPECT_THAT(
      messages(saved()),
      ElementsAre(
          "attributes: WARP_SIZE is 33 in the recording, and 32 on the simulator",
          HasSubstr("trap: a later call's result is cudaSuccess in the recording"),
          HasSubstr("brev.b32 differs on seeded operands"),
          HasSubstr("popc.b32 of 0xffffffff is 0x21 in the recording, and 0x20 on the simulator"),
          AllOf(HasSubstr(kProduct), HasSubstr("with ordinary values"), HasSubstr("\n  a = ")),
          AllOf(HasSubstr(kProduct), HasSubstr("with subnormals"))));
}

TEST_F(Qualify, KeepsTheResultsOnWhichACardAndTheSimulatorDisagree) {
  // Ampere's tensor cores round otherwise than those of the card that this claims to be.
  chosen_ = only({{"tensor-cores", {kProduct}}});
  record(on_mock_card({{"MOCK_SETTINGS", R"({"device": "a100"})"}}), identify_card(on_simulator()),
         "recorded", chosen_);
  recording_ = read_recording("recorded");
  constexpr size_t kAlwaysKept = 9 * 128;
  const size_t kept = from_hex(recorded("tensor-cores", kProduct, "results")).size() / 3;
  EXPECT_GT(kept, kAlwaysKept);
  EXPECT_LE(kept, kAlwaysKept + 1000);
  EXPECT_THAT(messages(compared()),
              AllOf(Not(IsEmpty()), testing::Each(HasSubstr("one result is 0x"))));
}

TEST_F(Qualify, ARecordingThatIsNotWholeIsNoPass) {
  rehearse({{"identity", {"addresses", "driver"}}});
  const auto after = [&](const std::string& edit) {
    shell(fmt::format("mkdir -p edited; zcat recorded/*.gz | {} >edited/{}", edit, kRecordingFile));
    return compare(on_simulator(), read_recording("edited"), "edited", chosen_);
  };
  EXPECT_EQ(after("gzip").outcome(), Outcome::kPass);
  EXPECT_THAT(after("head -n 3").unchecked, ElementsAre(HasSubstr("lacks its end")));
  EXPECT_THAT(after("sed 2d").unchecked, Contains(HasSubstr("driver: it is not in the recording")));
  EXPECT_THAT(after("sed s/H100/H101/").unchecked, ElementsAre(HasSubstr("edited or damaged")));
  EXPECT_THAT(after("sed s/addresses/later/").unchecked,
              Contains(HasSubstr("cannot repeat 1 probe")));
  EXPECT_THAT(after("sed '2s/\"inputs\":0/\"inputs\":1/'").unchecked,
              Contains(HasSubstr("inputs have changed")));
  EXPECT_THROW(after("sed 2p"), traces::InputError);
  EXPECT_THROW(after("sed '2s/.$//'"), traces::InputError);
  EXPECT_THROW(after("gzip | head -c -20"), traces::InputError);

  EXPECT_THAT(shell("lockstep qualify --compare recorded"), Ends(3, "it is not in the recording"));
  EXPECT_THAT(shell("lockstep qualify --compare edited"), Ends(2, "cut off"));
  EXPECT_EQ(saved().outcome(), Outcome::kUndecided);
  EXPECT_THAT(shell("lockstep qualify --compare missing"), Ends(2, "missing/recording.jsonl.gz"));
  EXPECT_THAT(shell("lockstep qualify --compare recorded/*.gz"),
              Ends(2, "name the recording's folder"));
}

TEST_F(Qualify, ACardMayDifferOnlyWherePtxAllows) {
  rehearse({{"instructions", {"floats (f32)", "integers (b32, b32)"}},
            {"approximations", {"rcp.approx.f32"}}});
  constexpr size_t kOfOneAndAHalf = 8;
  constexpr size_t kOneByZero = 24;
  constexpr size_t kOfBinadeOne = 127;
  const auto add = [&](uint64_t ulps) {
    const auto more = [&](uint64_t word) { return word + ulps; };
    change(recorded("instructions", "floats (f32)", "ex2.approx.f32"), kOfOneAndAHalf, more);
    change(recorded("approximations", "rcp.approx.f32", "worst results"), kOfBinadeOne, more);
  };
  add(1);
  flip(recorded("instructions", "integers (b32, b32)", "div.u32"), kOneByZero);
  EXPECT_EQ(compared().findings.size(), 3);
  pass_off_as("a card");
  EXPECT_THAT(messages(compared()), IsEmpty());

  add(3);
  flip(recorded("instructions", "integers (b32, b32)", "div.u32"), kOneByZero + 1);
  flip(recorded("instructions", "floats (f32)", "rcp.rn.f32"), kOfOneAndAHalf);
  const Report report = compared();
  EXPECT_THAT(
      messages(report),
      ElementsAre(HasSubstr("div.u32 of 0x1, 0x1 is 0x0"), HasSubstr("rcp.rn.f32 of 0xbfc00000"),
                  AllOf(HasSubstr("ex2.approx.f32"), HasSubstr("outside PTX's bound")),
                  AllOf(HasSubstr("rcp.approx.f32"), HasSubstr("outside PTX's bound"))));
  EXPECT_THAT(report.notes, Contains(HasSubstr("not compared are the digests of all inputs")));
  EXPECT_THAT(report.unchecked, ElementsAre(HasSubstr("only a rehearsal's cases")));
}

TEST_F(Qualify, ACardsAttributesAreComparedUnlessTheHostOrBoardDecidesThem) {
  rehearse({{"identity", {"attributes"}}});
  for (const char* name : {"ECC_ENABLED", "L2_CACHE_SIZE", "MULTIPROCESSOR_COUNT", "MAX_PITCH"}) {
    recorded("identity", "attributes", name) = "7";
  }
  pass_off_as("NVIDIA H200");
  EXPECT_THAT(messages(compared()), ElementsAre(HasSubstr("MAX_PITCH")));
  pass_off_as("NVIDIA H100 80GB HBM3");
  EXPECT_THAT(messages(compared()), ElementsAre(HasSubstr("L2_CACHE_SIZE"), HasSubstr("MAX_PITCH"),
                                                HasSubstr("MULTIPROCESSOR_COUNT")));
  recording_.card.architecture = 120;
  EXPECT_THAT(compared().unchecked, Contains(HasSubstr("no card of compute capability 12.0")));
}

TEST_F(Qualify, AWeakOutcomeMustBeOneThatTheSimulatorReportsAndPtxAllows) {
  constexpr const char* kForbidden = "load buffering with acquiring and releasing fences";
  constexpr const char* kAllowed = "store buffering with acquiring and releasing fences";
  rehearse({{"litmus", {kOrdered, kRacy, kForbidden, kAllowed}}});
  EXPECT_EQ(compared().outcome(), Outcome::kPass);
  for (const char* probe : {kOrdered, kRacy, kForbidden, kAllowed})
    flip(recorded("litmus", probe, "weak outcomes and runs"), 0);
  EXPECT_EQ(compared().findings.size(), 4);
  pass_off_as("a card");
  flip(recorded("litmus", kRacy, "weak outcomes and runs"), 1);
  const Report report = compared();
  EXPECT_THAT(messages(report),
              ElementsAre(AllOf(HasSubstr(kOrdered), HasSubstr("the simulator reports nothing")),
                          AllOf(HasSubstr(kForbidden), HasSubstr("PTX forbids"))));
  EXPECT_THAT(report.unchecked, Contains(HasSubstr("number of runs has changed")));
}

TEST_F(Qualify, AProbeWhoseKernelHasChangedIsUndecided) {
  rehearse({{"litmus", {kOrdered}}});
  flip(recorded("litmus", kOrdered, "the digest of its kernel"), 0);
  EXPECT_THAT(compared().unchecked, ElementsAre(HasSubstr("its kernel has changed")));
}

TEST(Forms, LeaveOpenWhichOfTwoPayloadsPassesThrough) {
  constexpr uint64_t kNan = 0x7ff8'0000'7fc0'0001;  // In f32 too.
  int seen = 0;
  for (const Family& family : arithmetic_families()) {
    for (const FormRow& row : family.rows) {
      for (const Form& form : forms_of(row)) {
        if (form.name != "add.f64" && form.name != "max.f64" && form.name != "add.f32") continue;
        ++seen;
        EXPECT_TRUE(form.is_defined_for({kNan, 1}));
        EXPECT_EQ(form.is_defined_for({kNan, kNan + 1}), form.name == "add.f32");
      }
    }
  }
  EXPECT_EQ(seen, 3);
}

TEST_F(Qualify, AProbeThatFailsOrHangsLosesNoOther) {
  chosen_ = only({{"identity", {"addresses"}},
                  {"instructions", {"floats (f64, f64, f64)", "bits (pred)"}},
                  {"litmus", {kOrdered}}});
  chosen_[0].allowance = Seconds(0.01);
  const Crew crew = on_mock_card({{"MOCK_HANGS_ON", "dynamic[]"},
                                  {"MOCK_DIES_ON", "not.pred"},
                                  {"MOCK_REFUSES", "fma.rz.f64"}});
  const auto gaps =
      ElementsAre(AllOf(HasSubstr("addresses"), HasSubstr("ran out of time")),
                  AllOf(HasSubstr("/ not.pred: "), HasSubstr("died of signal")),
                  AllOf(HasSubstr("/ fma.rz.f64: "), HasSubstr("cudaErrorInvalidPtx")));
  EXPECT_THAT(record_on(crew, chosen_, "recorded").unchecked, gaps);

  recording_ = read_recording("recorded");
  EXPECT_TRUE(recording_.card.is_rehearsal);
  flip(recorded("instructions", "floats (f64, f64, f64) / mad.rn.f64", "mad.rn.f64"), 0);
  const Report report = compared();
  EXPECT_THAT(report.unchecked, gaps);
  EXPECT_THAT(messages(report), ElementsAre(HasSubstr("mad.rn.f64 of 0x0, 0x0, 0x0")));
}

// It reports one correct kernel and every buggy one, and says things that must not be recorded.
constexpr const char* kSanitizer = R"(
  echo "========= COMPUTE-SANITIZER in $PWD/private"
  if [[ $* == *buggy* || $* == *Memory.TailGuard* ]]; then count=1; else count=0; fi
  echo "========= ERROR SUMMARY: $count errors")";

// It runs the program, and then gives every metric of every kernel as 4.
constexpr const char* kProfiler = R"sh(
  "${@:8}" || exit
  echo "\"ID\",\"Host Name\",\"${7//,/\",\"}\""
  for id in {0..20}; do echo "\"$id\",\"private\"$(printf ',"4"%.0s' {1..10})"; done)sh";

TEST_F(Qualify, ToolsAreHeldToTheSimulatorAndTheirWordsAreNotRecorded) {
  chosen_ = only({{"identity", {"attributes", "driver", "kernels"}},
                  {"sanitizer", {"memcheck of correct kernels", "memcheck of the decode path"}},
                  {"counters", {"ncu"}}});
  write_tool("compute-sanitizer", kSanitizer);
  write_tool("ncu", kProfiler);
  EXPECT_EQ(record_on(with_tools(), chosen_, "recorded").outcome(), Outcome::kPass);
  expect_nothing_private("recorded");

  recording_ = read_recording("recorded");
  pass_off_as("a card");
  const std::vector<std::string> found = messages(compared());
  EXPECT_THAT(found, Contains("memcheck of correct kernels: the list of those reported is "
                              "Memory.TailGuard in the recording, and empty on the simulator"));
  EXPECT_THAT(found, Contains(HasSubstr("global load sectors for 128 threads with 4 global bytes "
                                        "at 4i+0 is 4 in the recording, and 16")));
  EXPECT_THAT(found,
              Not(Contains(HasSubstr("global load requests for 128 threads with 4 global bytes"))));
  EXPECT_THAT(found, Not(Contains(HasSubstr("decode path"))));
}

TEST_F(Qualify, AToolThatFailsIsUndecided) {
  write_tool(
      "compute-sanitizer",
      R"(echo "========= Error: Device not supported on $PWD/private"; echo "========= ERROR SUMMARY: 1 error")");
  write_tool("ncu", R"(echo "==ERROR== private"; exit 9)");
  const Report report = record_on(
      with_tools(), only({{"sanitizer", {"memcheck of the decode path"}}, {"counters", {"ncu"}}}),
      "recorded");
  EXPECT_THAT(report.unchecked, ElementsAre("counters, ncu: ncu failed, with exit code 9",
                                            HasSubstr("compute-sanitizer failed")));
  expect_nothing_private("recorded");
}

TEST_F(Qualify, NamesACaseWhoseDigestDiffers) {
  chosen_ = only({{"product", {"check --shard 1/2", "check --variant paged-attention"}}});
  ASSERT_EQ(record_on(on_mock_card(), chosen_, "recorded").outcome(), Outcome::kPass);
  recording_ = read_recording("recorded");
  flip(recorded("product", "check --shard 1/2", "case 3"), 2);
  flip(recorded("product", "check --shard 1/2", "case 5"), 1);
  flip(recorded("product", "check --shard 1/2", "case 5"), 2);
  flip(recorded("product", "check --variant paged-attention", "case 0"), 2);
  EXPECT_THAT(messages(compared()), Contains(HasSubstr("check --variant paged-attention: ")));
  flip(recorded("product", "check --variant paged-attention", "case 1"), 0);
  pass_off_as("a card");
  const Report report = compared();
  EXPECT_THAT(messages(report),
              ElementsAre(HasSubstr("the digest of case 3 is"),
                          HasSubstr("case 1 fails in the recording, and not on")));
  EXPECT_THAT(report.unchecked, ElementsAre(HasSubstr("some cases have changed"),
                                            HasSubstr("only a rehearsal's cases")));
}

// A rehearsal takes only a sample of them.
TEST_F(Qualify, TheTwinsProgramShowsEveryBugThatEnds) {
  const cli::Result result = shell(R"(
    kernel_twins --list | grep -vE ' (none|deadlock|timeout)$' | while read -r name kind; do
      lockstep sim -- kernel_twins buggy "$name" 2>&1 | grep -q "error: $kind" && echo shown || echo "$name"
    done | sort -u)");
  EXPECT_EQ(result.output, "shown\n");
}

using CheckOnACard = cli::CommandLine;

TEST_F(CheckOnACard, PlansForTheCasesMultiprocessorsAndNotTheCards) {
  for (const int count : {1, 132}) {
    EXPECT_THAT(
        shell(mock_card(fmt::format(R"({{"multiprocessors": {}}})", count)) +
              fmt::format(
                  "MOCK_LAUNCHES={} lockstep check scenario attention --cases 8 --backend gpu",
                  count)),
        Ends(0, "PASS on the GPU"));
  }
  EXPECT_THAT(shell("test -s 1 && cmp 1 132"), Ends(0, ""));
}

TEST_F(CheckOnACard, CutsAPoolThatDoesNotFitAndDoesNotPassItsCase) {
  for (const std::string property :
       {"scenario --cases 4 --shard 3/4", "attention --cases 4 --shard 3/4"}) {
    ASSERT_THAT(shell("lockstep check --device h100 " + property), Ends(0, "PASS"));
    const report::CaseDigest whole = saved().case_digests.rbegin()->second;
    EXPECT_THAT(shell(mock_card(R"({"memory_bytes": 4000000000})") +
                      "lockstep check --backend gpu " + property),
                Ends(3, "the far pages of a pool"));
    const report::CaseDigest cut = saved().case_digests.rbegin()->second;
    EXPECT_EQ(cut.outcome, Outcome::kUndecided);
    EXPECT_EQ(std::pair(cut.trace, cut.outputs), std::pair(whole.trace, whole.outputs));
  }
  EXPECT_THAT(shell(mock_card(R"({"memory_bytes": 4000})") +
                    "lockstep check --backend gpu --cases 1 --variant paged-attention"),
              Ends(3, "too large for this GPU"));
}

TEST_F(Qualify, ARehearsalIsKnownByItsDeviceWhateverItClaims) {
  rehearse({{"identity", {"driver"}}});
  recording_.card.is_rehearsal = false;
  write(recording_, "claimed");
  EXPECT_TRUE(read_recording("claimed").card.is_rehearsal);
}

// A later change to a generator or a kernel leaves part of a recording undecided, but never wrong.
TEST_F(Qualify, EveryCommittedCardAgreesWithTheSimulator) {
  std::string gaps;
  int cards = 0;
  for (const fs::path& folder : fs::directory_iterator(CARDS)) {
    if (!is_directory(folder)) continue;
    SCOPED_TRACE(folder);
    ++cards;
    const Recording recording = read_recording(folder);
    ASSERT_FALSE(recording.card.is_rehearsal || recording.card.is_scaled_down)
        << "this is a rehearsal";
    EXPECT_EQ(recording.flaw, "");
    const cli::Result result =
        shell(fmt::format("lockstep qualify --compare '{}'", folder.string()));
    EXPECT_TRUE(result.code == 0 || result.code == 3) << result;
    if (result.code == 3) gaps += result.output;
  }
  if (cards == 0) GTEST_SKIP() << "no card has been recorded";
  if (!gaps.empty() && !HasFailure()) GTEST_SKIP() << gaps;
}

using SlowQualify = Qualify;

TEST_F(SlowQualify, AWholeRehearsalComparesEqual) {
  ASSERT_THAT(shell("mkdir new; echo mine >new/notes; lockstep qualify --backend sim --out new"),
              Ends(0, "RECORDED: a rehearsal"));
  EXPECT_EQ(shell("ls -A new; cat new/notes").output,
            "bench.json\nbench.svg\nnotes\nrecording.jsonl.gz\nmine\n");
  expect_nothing_private("new");
  EXPECT_THAT(shell("lockstep qualify --compare new"), Ends(0, "this is a rehearsal"));
  // Otherwise the gate of the litmus stage would let anything through.
  for (const auto& [key, answer] : read_recording("new").answers) {
    if (answer.stage != "litmus" || !answer.probe.ends_with(", corrected")) continue;
    EXPECT_EQ(answer.observation.kept.at("the finding"), "none") << answer.probe;
  }
}

}  // namespace
}  // namespace lockstep::qualify
