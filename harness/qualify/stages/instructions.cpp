// For each form: the results of its edge cases, and digests of its seeded ones. An approximate form
// has no digest that the simulator could match, so it keeps some seeded results instead.
#include <fmt/format.h>

#include <algorithm>

#include "harness/qualify/forms/bounds.h"
#include "harness/qualify/forms/evaluator.h"
#include "harness/qualify/stages.h"

namespace lockstep::qualify {
namespace {

constexpr size_t kCasesInDigest = 4096;
constexpr size_t kApproximateResults = 1024;  // But all those of a source of 16 bits.

struct Group {
  std::string name;
  std::vector<Form> forms;
  bool is_arithmetic;
  unsigned cluster_blocks;
};

// One run of a group.
class Trial {
 public:
  Trial(const Group& group, const Card& card) : cases_(edge_cases(group.forms[0].sources)) {
    edge_count_ = cases_.size();
    const size_t seeded = card.is_scaled_down ? (group.is_arithmetic ? 1024 : 128)
                                              : (group.is_arithmetic ? 65536 : kCasesInDigest);
    std::ranges::copy(seeded_cases(group.forms[0].sources, seeded), std::back_inserter(cases_));
    results_ = Evaluator(group.forms, group.cluster_blocks).run(cases_);
  }

  [[nodiscard]] uint64_t inputs() const { return digest_of_all(cases_); }
  [[nodiscard]] const Operands& operands(size_t index) const { return cases_[index]; }

  [[nodiscard]] std::span<const uint64_t> shown(const Form& form, size_t index) const {
    const size_t seeded = form.result->bits() == 16 ? cases_.size() : kApproximateResults;
    const size_t count = edge_count_ + (form.is_approximate() ? seeded : 0);
    return std::span(results_[index]).first(std::min(count, cases_.size()));
  }

  [[nodiscard]] Words digests(const Form& form, size_t index) const {
    Words digests;
    for (size_t first = edge_count_; first < cases_.size() && !form.is_approximate();
         first += kCasesInDigest) {
      const auto block = std::span(results_[index])
                             .subspan(first, std::min(kCasesInDigest, cases_.size() - first));
      Words defined(block.begin(), block.end());
      for (size_t at = 0; form.undefined != Undefined::kNever && at < defined.size(); ++at) {
        if (!form.is_defined_for(cases_[first + at])) defined[at] = 0;
      }
      digests.push_back(digest_of_all(defined));
    }
    return digests;
  }

 private:
  std::vector<Operands> cases_;
  size_t edge_count_ = 0;
  std::vector<Words> results_;
};

// A form's fact is its shown results, and then its digests.
Observation observe(const Group& group, const Card& card) {
  const Trial trial(group, card);
  Observation seen{.inputs = trial.inputs()};
  for (size_t index = 0; index < group.forms.size(); ++index) {
    const Form& form = group.forms[index];
    Words words = trial.digests(form, index);
    const std::span<const uint64_t> shown = trial.shown(form, index);
    words.insert(words.begin(), shown.begin(), shown.end());
    seen.facts[form.name] = to_hex(words);
  }
  return seen;
}

void compare_form(const Form& form, size_t index, const Trial& trial, const std::string& text,
                  const Card& card, Comparison& result) {
  const std::span<const uint64_t> shown = trial.shown(form, index);
  const Words digests = trial.digests(form, index);
  const Words recorded = from_hex(text, shown.size() + digests.size());
  const std::optional<Bound> bound =
      form.is_approximate() ? std::optional(Bound(form)) : std::nullopt;
  std::vector<size_t> wrong;
  for (size_t at = 0; at < shown.size(); ++at) {
    if (recorded[at] == shown[at]) continue;
    if (!card.is_rehearsal && !form.is_defined_for(trial.operands(at))) {
      result.remarks[form.name + " gives other results where PTX defines none"] += 1;
    } else if (card.is_rehearsal || !bound ||
               !bound->admits(trial.operands(at), recorded[at], shown[at])) {
      wrong.push_back(at);
    }
  }
  size_t wrong_blocks = 0;
  for (size_t block = 0; block < digests.size(); ++block) {
    wrong_blocks += recorded[shown.size() + block] != digests[block] ? 1 : 0;
  }
  if (wrong.empty() && wrong_blocks == 0) return;
  const std::string first = wrong.empty() ? form.name + " differs on seeded operands"
                                          : difference(describe(form, trial.operands(wrong[0])),
                                                       fmt::format("{:#x}", recorded[wrong[0]]),
                                                       fmt::format("{:#x}", shown[wrong[0]]));
  result.differences.push_back(
      bound ? fmt::format("{}\n  {} of {} results {}", first, wrong.size(), shown.size(),
                          card.is_rehearsal ? "differ" : "are outside PTX's bound")
            : fmt::format("{}\n  {} of {} edge cases differ, and {} of {} digests of seeded cases",
                          first, wrong.size(), shown.size(), wrong_blocks, digests.size()));
}

void compare(const Group& group, const Observation& recorded, const Card& card,
             Comparison& result) {
  const Trial trial(group, card);
  if (!have_same_inputs(recorded, {.inputs = trial.inputs()}, result)) return;
  size_t known = 0;
  for (size_t index = 0; index < group.forms.size(); ++index) {
    const Form& form = group.forms[index];
    if (!recorded.facts.contains(form.name)) {
      result.unchecked.push_back("the recording lacks " + form.name);
      continue;
    }
    ++known;
    compare_form(form, index, trial, recorded.facts.at(form.name), card, result);
  }
  if (known < recorded.facts.size())
    result.unchecked.emplace_back("it has forms that this build lacks");
}

Probe probe_of(Group whole) {
  const auto group = std::make_shared<const Group>(std::move(whole));
  const auto each_alone = [group] {
    std::vector<Probe> parts;
    for (const Form& form : group->forms) {
      parts.push_back(probe_of({form.name, {form}, group->is_arithmetic, group->cluster_blocks}));
    }
    return parts.size() > 1 ? parts : std::vector<Probe>();
  };
  return {
      .name = group->name,
      .observe = [group](const Context& context) { return observe(*group, context.card); },
      .compare = [group](const Observation& recorded, const Context& context,
                         Comparison& result) { compare(*group, recorded, context.card, result); },
      .ptx = [group] { return module_of(group->forms); },
      .parts = each_alone};
}

// Forms share a kernel if their operands are drawn alike, as those of s32 and b32 are.
std::string group_name(const Family& family, const Form& form) {
  const auto kind = [](const OperandType* type) {
    const bool is_integer = type->name[0] == 's' || type->name[0] == 'u';
    return is_integer ? fmt::format("b{}", type->name.substr(1)) : std::string(type->name);
  };
  std::vector<std::string> sources(form.sources.size());
  std::ranges::transform(form.sources, sources.begin(), kind);
  // It has so many forms that one kernel's results would take hundreds of megabytes.
  const std::string result =
      family.name == "set" ? fmt::format(" to {} bits", form.result->bits()) : "";
  return fmt::format("{}{} ({})", family.name, result, fmt::join(sources, ", "));
}

}  // namespace

std::vector<Probe> instruction_probes(const Card& card) {
  std::vector<Family> families = arithmetic_families();
  std::ranges::move(movement_families(), std::back_inserter(families));
  std::vector<Group> groups;
  for (const Family& family : families) {
    for (const FormRow& row : family.rows) {
      if (!runs_on(row.target, card.architecture)) continue;
      for (Form& form : forms_of(row)) {
        const std::string name = group_name(family, form);
        auto group = std::ranges::find(groups, name, &Group::name);
        if (group == groups.end()) {
          group = groups.insert(group, {name, {}, family.is_arithmetic, family.cluster_blocks});
        }
        group->forms.push_back(std::move(form));
      }
    }
  }
  std::vector<Probe> probes;
  probes.reserve(groups.size());
  for (Group& group : groups) probes.push_back(probe_of(std::move(group)));
  return probes;
}

}  // namespace lockstep::qualify
