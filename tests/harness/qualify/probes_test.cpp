// The probes' PTX, against the simulator's decoder and NVIDIA's assembler; and what judges answers.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <set>

#include "harness/qualify/child.h"
#include "harness/qualify/forms/bounds.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/stages/tool_output.h"
#include "harness/qualify/words.h"
#include "harness/simulator/exec/instructions/instruction_set.h"
#include "harness/simulator/exec/launch.h"
#include "harness/simulator/exec/module.h"
#include "harness/simulator/ptx/parser.h"

namespace lockstep::qualify {
namespace {

using testing::ElementsAre;
using testing::Pair;

std::map<std::string, std::string> modules_for(int architecture) {
  std::map<std::string, std::string> modules;
  for (const Stage& stage : stages()) {
    for (const Probe& probe : stage.probes({.architecture = architecture})) {
      if (probe.ptx) modules[fmt::format("{}, {}", stage.name, probe.name)] = probe.ptx();
    }
  }
  return modules;
}

std::set<std::string> opcodes_in(const std::string& ptx) {
  std::set<std::string> opcodes;
  for (const sim::ptx::Function& function : sim::ptx::parse_unit(ptx).functions) {
    for (const sim::ptx::Statement& statement : sim::ptx::parse_body(function).statements) {
      opcodes.emplace(statement.opcode);
    }
  }
  return opcodes;
}

TEST(Probes, UseEveryInstructionThatTheSimulatorLists) {
  std::set<std::string> opcodes;
  for (const auto& [name, ptx] : modules_for(90)) opcodes.merge(opcodes_in(ptx));
  for (const sim::exec::InstructionGroup& group : sim::exec::instruction_set()) {
    for (const std::string_view text : group.each_opcode()) {
      const sim::exec::Opcode listed(text);
      const auto is_use = [&](const std::string& used) {
        if (!used.starts_with(listed.name())) return false;
        const sim::exec::Opcode opcode(used);
        return opcode.name() == listed.name() && sim::exec::find_instruction(opcode) == &group &&
               std::ranges::all_of(listed.modifiers(), [&](auto each) { return opcode.has(each); });
      };
      EXPECT_TRUE(std::ranges::any_of(opcodes, is_use))
          << "no card would be asked about " << text << "; add it under harness/qualify/forms";
    }
  }
}

TEST(Probes, HaveNamesThatTellThemApart) {
  for (const Stage& stage : stages()) {
    std::set<std::string> names;
    for (const Probe& probe : stage.probes({.architecture = 90})) {
      EXPECT_TRUE(names.insert(probe.name).second) << probe.name;
      EXPECT_FALSE(contains(probe.name, kPartSeparator)) << probe.name;
      for (const Probe& part : parts_of(probe))
        EXPECT_TRUE(names.insert(part.name).second) << part.name;
    }
  }
}

TEST(Probes, LeaveACardWithinTenMinutes) {
  Seconds total{};
  for (const Stage& stage : stages()) total += stage.allowance;
  EXPECT_LE(total, Seconds(570));
}

TEST(Operands, HoldEveryValueOfSixteenBits) {
  std::set<uint64_t> values;
  for (const Operands& each : seeded_cases(std::array{find_type("f16")}, 65536))
    values.insert(each[0]);
  EXPECT_EQ(values.size(), 65536);
}

// If these change, every committed recording's instructions become undecided.
TEST(Operands, AreThoseOfEarlierRecordings) {
  const std::array sources = {find_type("f32"), find_type("s64"), find_type("bf16x2"),
                              find_type("count")};
  EXPECT_EQ(digest_of_all(edge_cases(sources)), 2983412197);
  EXPECT_EQ(digest_of_all(seeded_cases(sources, 256)), 1191586869);
}

bool admits(const char* opcode, float source, float recorded, float simulated) {
  const auto bits = [](float value) -> uint64_t { return std::bit_cast<uint32_t>(value); };
  const Form form = forms_of({opcode, "T T"})[0];
  return Bound(form).admits({bits(source)}, bits(recorded), bits(simulated));
}

TEST(Bounds, AreTheManualsAndOneUnitMore) {
  EXPECT_TRUE(admits("ex2.approx.f32", 0.5F, 0x1.6a09ecp0F, 0x1.6a09e6p0F));
  EXPECT_FALSE(admits("ex2.approx.f32", 0.5F, 0x1.6a09eep0F, 0x1.6a09e6p0F));
  EXPECT_TRUE(admits("rcp.approx.f32", 3, 0x1.55555ap-2F, 0x1.555556p-2F));
  EXPECT_FALSE(admits("rcp.approx.f32", 3, 0x1.55555cp-2F, 0x1.555556p-2F));
  EXPECT_TRUE(admits("sin.approx.f32", 0x1p-30F, 0, 0x1p-30F));
  EXPECT_FALSE(admits("sin.approx.f32", 1, 0.8415F, 0.84147F));
  EXPECT_TRUE(admits("sin.approx.f32", 1e6F, 0.5F, -0.35F));
  EXPECT_TRUE(admits("lg2.approx.f32", 1.0000001F, 0, 1.7e-7F));
  EXPECT_FALSE(admits("lg2.approx.f32", 8, 3.00001F, 3));
}

TEST(Bounds, HoldSpecialValuesExactly) {
  EXPECT_FALSE(admits("sin.approx.f32", 1e6F, NAN, -0.35F));
  EXPECT_FALSE(admits("sin.approx.f32", -0.0F, 0.0F, -0.0F));
  EXPECT_FALSE(admits("ex2.approx.f32", 0, 0x1.000002p0F, 1));
  EXPECT_FALSE(admits("rcp.approx.f32", 0x1p-140F, -INFINITY, INFINITY));
  EXPECT_TRUE(admits("ex2.approx.ftz.f32", -126, 0, 0x1p-126F));
  EXPECT_FALSE(admits("ex2.approx.ftz.f32", -125, 0, 0x1p-125F));
  EXPECT_FALSE(admits("ex2.approx.f32", -126, 0, 0x1p-126F));
}

TEST(Words, ComeBackFromBeingPacked) {
  const std::vector<uint32_t> results = {7, 0x3f800000, 0x3f7fff80, 0, 0xffffffff};
  const std::string packed = pack(results);
  EXPECT_EQ(unpack(packed, 5), results);
  EXPECT_THROW(unpack(packed, 4), std::invalid_argument);
  EXPECT_THROW(unpack(packed.substr(0, packed.rfind(' ')), 5), std::invalid_argument);
  EXPECT_THROW(from_hex("12 3g"), std::invalid_argument);
}

TEST(ToolOutput, ASanitizerThatDidNotWorkIsNotClean) {
  const std::string start = "========= COMPUTE-SANITIZER\n========= ";
  EXPECT_EQ(sanitizer_reports(start + "ERROR SUMMARY: 0 errors\n"), 0);
  EXPECT_EQ(
      sanitizer_reports(start + "RACECHECK SUMMARY: 2 hazards displayed (1 error, 1 warning)\n"),
      2);
  EXPECT_EQ(
      sanitizer_reports(start + "Error: Device not supported\n========= ERROR SUMMARY: 1 error\n"),
      std::nullopt);
  EXPECT_EQ(sanitizer_reports(start + "Error: process didn't terminate successfully\n"),
            std::nullopt);
}

TEST(ToolOutput, NcuGivesARowForEachKernel) {
  EXPECT_THAT(profiled_kernels("==PROF== Connected to process 7\n"
                               R"("ID","Kernel Name","a.sum","b.sum")"
                               "\n"
                               R"("","","","inst")"
                               "\n"
                               R"x("0","f(int, int)","1,024","96.000000")x"
                               "\n"
                               R"("1","g","n/a","3")"
                               "\n"),
              ElementsAre(ElementsAre(Pair("ID", 0), Pair("a.sum", 1024), Pair("b.sum", 96)),
                          ElementsAre(Pair("ID", 1), Pair("b.sum", 3))));
}

Ended assemble(const std::string& ptx, int architecture) {
  const std::string file = fmt::format("{}probe-{}.ptx", testing::TempDir(), getpid());
  std::ofstream(file) << ptx;
  const std::string card = fmt::format("sm_{}{}", architecture, contains(ptx, "sm_90a") ? "a" : "");
  Ended ended = run_child({PTXAS, "-arch", card, file, "-o", "/dev/null"}, Seconds(0),
                          {.card = {.is_rehearsal = true},
                           .deadline = Clock::time_point::max(),
                           .show_progress = [] {}});
  std::filesystem::remove(file);
  return ended;
}

// Nobody can try it on a card first.
TEST(SlowAssembler, TakesEveryProbe) {
  for (const int architecture : {80, 90}) {
    for (const auto& [name, ptx] : modules_for(architecture)) {
      const Ended ended = assemble(ptx, architecture);
      EXPECT_EQ(ended.code, 0) << "sm_" << architecture << ", " << name << '\n' << ended.output;
    }
  }
}

// Modifiers may come in any order, but types may not.
std::string canonical(std::string_view opcode) {
  std::vector<std::string_view> words = split(opcode, '.');
  const auto types =
      std::ranges::stable_partition(words, [](auto word) { return find_type(word) == nullptr; });
  std::sort(words.begin() + 1, types.begin());
  return fmt::format("{}", fmt::join(words, "."));
}

// Each has one modifier more or less, or another type.
std::vector<std::string> neighbours(const std::string& opcode) {
  static const std::vector<std::string> modifiers = expand(
      "{ftz,sat,relu,satfinite,NaN,xorsign.abs,approx,full,rn,rna,rz,rm,rp,rni,lo,hi,wide,"
      "shiftamt}");
  static const std::vector<std::string> types =
      expand("{{b,u,s}{8,16,32,64},{u,s,f,bf}16x2,f16,bf16,tf32,f32,f64,e4m3x2,e5m2x2,pred}");
  const std::vector<std::string_view> words = split(opcode, '.');
  std::vector<std::string> all;
  const auto add = [&](size_t index, std::string_view word) {
    std::vector<std::string_view> changed = words;
    changed[index] = word;
    std::erase(changed, "");
    all.push_back(fmt::format("{}", fmt::join(changed, ".")));
  };
  for (size_t index = 1; index < words.size(); ++index) {
    if (find_type(words[index]) == nullptr) add(index, "");
    for (const std::string& word : find_type(words[index]) == nullptr ? modifiers : types)
      add(index, word);
  }
  for (const std::string& modifier : modifiers) add(0, fmt::format("{}.{}", words[0], modifier));
  return all;
}

std::string with_registers(std::string_view lines) {
  return kernel_text(
      fmt::format(
          ".reg .b16 %a16, %b16, %c16, %e16, %d16; .reg .b32 %a32, %b32, %c32, %e32, %d32; "
          ".reg .b64 %a64, %b64, %c64, %e64, %d64; .reg .pred %ap, %bp, %cp, %ep, %dp; exit;\n{}",
          lines),
      Target::kSm90);
}

bool is_decoded(const Form& form) {
  sim::DeviceMemory memory;
  sim::Module module(with_registers(form.code + ';'), memory);
  const uint64_t parameter = 0;
  return run(*module.find_kernel(kKernelName),
             {.parameters = std::as_bytes(std::span(&parameter, 1))})
             .status == sim::LaunchStatus::kOk;
}

// The decoder takes much that is not PTX, so the assembler has the last word.
TEST(SlowAssembler, TakesNoOtherFormOfArithmeticThatTheSimulatorRuns) {
  std::set<std::string> known;
  std::vector<std::pair<std::string, std::string_view>> seeds;
  for (const Family& family : arithmetic_families()) {
    for (const FormRow& row : family.rows) {
      for (const std::string& opcode : expand(row.opcodes)) {
        known.insert(canonical(opcode));
        if (row.code.empty() && !(family.name == "set" && row.types.ends_with("pred")))
          seeds.emplace_back(opcode, row.types);
      }
    }
  }
  std::vector<Form> candidates;
  std::set<std::string> tried;
  for (const auto& [seed, types] : seeds) {
    for (const std::string& opcode : neighbours(seed)) {
      const std::string key = canonical(opcode);
      if (known.contains(key) || contains(types, "W") ||
          !tried.insert(key + std::string(types)).second)
        continue;
      if (Form form = forms_of({opcode, types})[0]; is_decoded(form))
        candidates.push_back(std::move(form));
    }
  }
  ASSERT_GT(candidates.size(), 1000);

  std::string lines;
  for (const Form& form : candidates) lines += form.code + ";\n";
  const std::string ptx = with_registers(lines);
  const auto first_line = std::count(ptx.begin(), ptx.begin() + ptx.find(lines), '\n') + 1;
  const std::string errors = assemble(ptx, 90).output;
  std::set<int64_t> refused;
  for (const std::string_view line : split(errors, '\n')) {
    if (contains(line, "; error"))
      refused.insert(std::stoll(std::string(line.substr(line.find(", line ") + 7))) - first_line);
  }
  std::set<std::string> missing;
  for (int64_t index = 0; index < std::ssize(candidates); ++index) {
    if (!refused.contains(index)) missing.insert(candidates[index].name);
  }
  EXPECT_EQ(fmt::format("{}", fmt::join(missing, " ")), "");
}

}  // namespace
}  // namespace lockstep::qualify
