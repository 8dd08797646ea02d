// compute-sanitizer against the simulator's checkers. All that it reports, lockstep must report.
#include <fmt/format.h>

#include <algorithm>

#include "harness/qualify/child.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/stages/tool_output.h"
#include "harness/qualify/words.h"

namespace lockstep::qualify {
namespace {

constexpr const char* kProgram = "kernel_twins";
constexpr std::array kTools = {"memcheck", "racecheck", "initcheck", "synccheck"};
using Names = std::vector<std::string>;

constexpr const char* kWhether = "whether it is reported";

// On the simulator, its own checkers stand in for each tool. Null if it runs past the limit.
std::optional<bool> is_reported(const std::string& tool, const Command& subject, Seconds limit,
                                const Context& context) {
  if (is_on_simulator()) {
    Command command = subject;
    if (subject[0] != own_program("lockstep")) {
      command.insert(command.begin(), {own_program("lockstep"), "sim", "--"});
    }
    const Ended ended = run_child(command, limit, context);
    if (ended.code != 0 && ended.code != 1) give_up_on("the simulator", ended);
    return ended.code == 1;
  }
  // Errors of calls, and downloads of unwritten padding, are not a kernel's.
  Command command = {find_tool("compute-sanitizer"), "--tool", tool, "--print-limit", "4"};
  if (tool == "memcheck") command.insert(command.end(), {"--report-api-errors", "no"});
  if (tool == "initcheck") command.insert(command.end(), {"--check-api-memory-access", "no"});
  command.insert(command.end(), subject.begin(), subject.end());
  const bool has_time = Clock::now() + limit + Seconds(1) < context.deadline;
  const Ended ended = run_child(command, limit, context);
  if (!ended.code && has_time) return std::nullopt;
  const std::optional<uint64_t> reports = sanitizer_reports(ended.output);
  if (!ended.code || !reports || (reports == 0 && ended.code != 0)) {
    give_up_on("compute-sanitizer", ended);
  }
  return reports > 0;
}

bool is_correct_code_reported(const std::string& tool, const Command& subject,
                              const Context& context) {
  if (const auto reported = is_reported(tool, subject, Seconds(45), context)) return *reported;
  throw Unobserved("compute-sanitizer ran out of time");
}

// A process under the tool takes a second or so, so they all run in one until it is reported.
Names reported_among(std::span<const std::string> names, const std::string& tool,
                     const Context& context) {
  Command subject = {own_program(kProgram), "corrected"};
  subject.insert(subject.end(), names.begin(), names.end());
  if (names.empty() || !is_correct_code_reported(tool, subject, context)) return {};
  if (names.size() == 1) return {names[0]};
  Names found = reported_among(names.first(names.size() / 2), tool, context);
  std::ranges::move(reported_among(names.subspan(names.size() / 2), tool, context),
                    std::back_inserter(found));
  if (found.empty()) throw Unobserved("a report came only when several kernels ran together");
  return found;
}

struct Twin {
  std::string name;
  std::string kind;  // Of its bug; "none" for a construct.
};

// The simulator lets a kernel load unwritten or raced bytes that it never uses, and lets threads
// store equal values. These tools do not.
bool is_let_off(const Twin& twin, const std::string& tool) {
  if (tool == "initcheck")
    return twin.name.starts_with("Value.") || twin.name.ends_with("WidenedLoad");
  return tool == "racecheck" &&
         (twin.name.starts_with("Value.") || twin.name == "Correct.EqualStores" ||
          twin.name == "Block.LoadedByAllStoredByOne");
}

// Agreement is not enough here: both sides may be wrong.
std::string failure_on_simulator(bool is_wrong, const char* sentence) {
  return is_wrong && is_on_simulator() ? sentence : "";
}

Probe correct_kernels(const std::string& tool, const std::vector<Twin>& twins) {
  Names names;
  for (const Twin& twin : twins) {
    if (!is_let_off(twin, tool)) names.push_back(twin.name);
  }
  const auto observe = [=](const Context& context) -> Observation {
    const Names reported = reported_among(names, tool, context);
    return {.inputs = digest_of_all(fmt::format("{}", fmt::join(names, " "))),
            .facts = {{"the list of those reported",
                       reported.empty() ? "empty" : fmt::format("{}", fmt::join(reported, " "))}},
            .failure =
                failure_on_simulator(!reported.empty(), "the simulator reports correct kernels")};
  };
  return {.name = tool + " of correct kernels", .observe = observe, .calls_cuda = false};
}

// These two properties reach attention, products and the sampler, and have no huge pools.
Probe product_kernels(const std::string& tool) {
  const auto observe = [=](const Context& context) -> Observation {
    Command check = {own_program("lockstep"), "check", "cache", "sampling", "--jobs", "1"};
    check.insert(check.end(), {"--backend", backend_name(), "--out", context.scratch});
    check.insert(check.end(), {"--cases", context.card.is_scaled_down ? "2" : "16"});
    const bool reported = is_correct_code_reported(tool, check, context);
    return {.facts = {{kWhether, reported ? "yes" : "no"}},
            .failure = reported ? "the decode path is reported" : ""};
  };
  return {.name = tool + " of the decode path", .observe = observe, .calls_cuda = false};
}

// Each runs under the one tool that looks for its kind of bug.
Probe buggy_kernel(const Twin& twin) {
  const std::string tool = twin.kind.ends_with("-race")        ? "racecheck"
                           : twin.kind == "barrier-divergence" ? "synccheck"
                           : twin.kind == "uninitialised-read" || twin.kind == "undefined-value"
                               ? "initcheck"
                               : "memcheck";
  const auto observe = [=](const Context& context) -> Observation {
    const std::optional<bool> reported =
        is_reported(tool, {own_program(kProgram), "buggy", twin.name}, Seconds(12), context);
    return {.facts = {{kWhether, !reported   ? "hung"
                                 : *reported ? "yes"
                                             : "no"}},
            .failure = failure_on_simulator(reported == false, "the simulator misses the bug")};
  };
  const auto compare = [=](const Observation& recorded, const Context& context,
                           Comparison& result) {
    const std::string& answer = fact(recorded.facts, kWhether);
    if (answer == "hung" && !context.card.is_rehearsal) {
      ++result.remarks["buggy twins hung on the card, and were left out"];
    } else if (answer == "no" && !context.card.is_rehearsal) {
      ++result.remarks[fmt::format("{} misses twins of the kind {}", tool, twin.kind)];
    } else {
      compare_facts(recorded.facts, observe(context).facts, result);
    }
  };
  return {.name = fmt::format("{} of {}", tool, twin.name),
          .observe = observe,
          .compare = compare,
          .calls_cuda = false};
}

}  // namespace

std::vector<Probe> sanitizer_probes(const Card& card) {
  std::vector<Probe> probes(kTools.size());
  std::ranges::transform(kTools, probes.begin(), product_kernels);
  if (card.architecture < 90) return probes;  // The twins are built for no older card.

  std::vector<Twin> twins;
  for (const std::string& line : listed_by(own_program(kProgram))) {
    twins.push_back({line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1)});
  }
  if (twins.empty()) {
    probes.push_back(unbuilt(kProgram));
    return probes;
  }
  for (const char* tool : kTools) probes.push_back(correct_kernels(tool, twins));
  std::erase_if(twins, [](const Twin& twin) {
    return twin.kind == "none" || twin.kind == "deadlock" || twin.kind == "timeout";
  });
  for (const Twin& twin : sample_of(twins, card)) probes.push_back(buggy_kernel(twin));
  return probes;
}

}  // namespace lockstep::qualify
