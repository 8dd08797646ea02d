// `lockstep check`, case by case.
#include <fmt/core.h>

#include "harness/qualify/child.h"
#include "harness/qualify/stages.h"
#include "harness/qualify/words.h"
#include "harness/report/folder.h"
#include "properties/properties.h"

namespace lockstep::qualify {
namespace {

using report::CaseDigest;
using report::Outcome;
using Cases = std::map<uint64_t, CaseDigest>;

constexpr std::array kOutsideVariants = {"flashinfer-decode", "flashinfer-tensor-core",
                                         "flashinfer-sampler", "xqa", "xqa-single-block"};
constexpr std::array kHopperVariants = {"xqa-dependent", "xqa-hopper", "xqa-hopper-single-block",
                                        "xqa-hopper-fp8"};

struct Check {
  std::string variant;  // Empty for our own decode path.
  uint64_t cases;
  report::Shard shard = {};

  [[nodiscard]] Cases run(const Context& context) const {
    const std::filesystem::path library = own_program("../lib/variants") / (variant + ".so");
    if (!variant.empty() && !exists(library))
      throw Unobserved("the variant is not built; see ./run variants");
    Command command = {own_program("lockstep"),
                       "check",
                       "--backend",
                       backend_name(),
                       "--jobs",
                       "1",
                       "--cases",
                       std::to_string(cases),
                       "--shard",
                       fmt::format("{}/{}", shard.index, shard.count),
                       "--out",
                       context.scratch};
    if (!variant.empty()) command.insert(command.end(), {"--variant", variant});
    if (is_on_simulator()) {
      command.insert(command.end(),
                     {"--device", std::string(spec_of(settings_like(context.card).model).name)});
    }
    // A failure is minimised for up to 20 s, and some variants are known to have one.
    const Ended ended = run_child(command, Seconds(45), context);
    if (!ended.code || ended.code == 2 || ended.code > 3) give_up_on("lockstep check", ended);
    if (ended.code != 0) fmt::print(stderr, "{}", ended.output);
    Cases found = report::read_report(context.scratch).case_digests;
    if (found.empty()) give_up_on("lockstep check", ended);
    return found;
  }

  // A case's fact is its outcome, and the digests of its trace and of its outputs.
  [[nodiscard]] Observation observe(const Context& context) const {
    Observation seen;
    for (const auto& [index, entry] : run(context)) {
      seen.facts[fmt::format("case {}", index)] =
          to_hex(Words{static_cast<uint64_t>(entry.outcome), entry.trace, entry.outputs});
      if (variant.empty() && entry.outcome == Outcome::kFail) {
        seen.failure += fmt::format(
            "{} {}", seen.failure.empty() ? "lockstep check fails in case" : ",", index);
      }
    }
    return seen;
  }

  static std::optional<CaseDigest> recorded_case(const Observation& recorded, uint64_t index) {
    const std::string& text = fact(recorded.facts, fmt::format("case {}", index));
    if (text.empty()) return std::nullopt;
    const Words words = from_hex(text, 3);
    if (words[0] > static_cast<uint64_t>(Outcome::kUndecided))
      throw std::invalid_argument("an outcome is unknown");
    return CaseDigest{static_cast<Outcome>(words[0]), words[1], words[2]};
  }

  void compare(const Observation& recorded, const Context& context, Comparison& result) const {
    const Cases simulated = run(context);
    std::set<std::string> gaps;
    for (uint64_t index = shard.index; index < cases; index += shard.count) {
      const std::optional<CaseDigest> theirs = recorded_case(recorded, index);
      if (theirs && theirs->outcome == Outcome::kFail)
        continue;  // The recording's failure names it.
      if (!theirs || !simulated.contains(index)) {
        gaps.insert("some cases were not reached");
        continue;
      }
      const CaseDigest& ours = simulated.at(index);
      if (ours.outcome == Outcome::kFail) {
        result.differences.push_back(fmt::format("case {} fails on the simulator alone", index));
      } else if (theirs->trace != ours.trace) {
        gaps.insert("some cases have changed since the recording");
      } else if (theirs->outcome != Outcome::kPass || ours.outcome != Outcome::kPass) {
        gaps.insert("some cases were undecided, as one is that does not fit the card's memory");
      } else if (theirs->outputs != ours.outputs) {
        result.differences.push_back(difference(fmt::format("the digest of case {}", index),
                                                fmt::format("{:016x}", theirs->outputs),
                                                fmt::format("{:016x}", ours.outputs)));
      }
    }
    result.unchecked.insert(result.unchecked.end(), gaps.begin(), gaps.end());
  }

  // One way only: the simulator also fails a variant for hazards, which a card cannot see.
  void compare_variant(const Observation& recorded, const Context& context,
                       Comparison& result) const {
    if (context.card.is_rehearsal)
      return compare_observations(recorded, observe(context), context.card, result);
    for (uint64_t index = 0; index < cases; ++index) {
      const std::optional<CaseDigest> theirs = recorded_case(recorded, index);
      if (!theirs || theirs->outcome == Outcome::kUndecided) {
        if (result.unchecked.empty())
          result.unchecked.emplace_back("some cases were undecided, or not reached");
      } else if (theirs->outcome == Outcome::kPass) {
        ++result.remarks["cases of variants passed in the recording, and were not run again"];
      } else {
        const CaseDigest ours =
            Check{variant, index + 1, {index, index + 1}}.run(context).at(index);
        if (ours.outcome == Outcome::kFail) continue;
        const bool is_same_case =
            theirs->trace == 0 || theirs->trace == ours.trace;  // A crash leaves no digest.
        (is_same_case && ours.outcome == Outcome::kPass ? result.differences : result.unchecked)
            .push_back(
                fmt::format("case {} fails in the recording, and not on the simulator", index));
      }
    }
  }
};

}  // namespace

std::vector<Probe> product_probes(const Card& card) {
  // Each shard is written as it ends.
  const uint64_t shards = card.is_scaled_down ? 2 : 8;
  const uint64_t cases = card.is_scaled_down ? 32 : properties::kDefaultCases;
  std::vector<Probe> probes;
  for (uint64_t index = 0; index < shards; ++index) {
    const Check check{"", cases, {index, shards}};
    probes.push_back({.name = fmt::format("check --shard {}/{}", index, shards),
                      .observe = std::bind_front(&Check::observe, check),
                      .compare = std::bind_front(&Check::compare, check),
                      .calls_cuda = false});
  }
  // A rehearsal needs no download.
  std::vector<std::string> variants = {"paged-attention"};
  if (!card.is_scaled_down) {
    variants.insert(variants.end(), kOutsideVariants.begin(), kOutsideVariants.end());
    if (card.architecture == 90)
      variants.insert(variants.end(), kHopperVariants.begin(), kHopperVariants.end());
  }
  for (const std::string& variant : variants) {
    // No more than the failures at which a check stops.
    const Check check{variant, card.is_scaled_down ? 2U : 20U};
    probes.push_back({.name = "check --variant " + variant,
                      .observe = std::bind_front(&Check::observe, check),
                      .compare = std::bind_front(&Check::compare_variant, check),
                      .calls_cuda = false});
  }
  return probes;
}

}  // namespace lockstep::qualify
