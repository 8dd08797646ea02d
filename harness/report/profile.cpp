#include "harness/report/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <utility>

#include "harness/report/wording.h"
#include "harness/verdict/names.h"

namespace lockstep::report {
namespace {

constexpr uint64_t kWarpLanes = 32;
constexpr uint64_t kSectorBytes = 32;
// A kind of waste is named from a tenth of the kernel's work of that kind, and a line from a
// twentieth of the worst line's.
constexpr uint64_t kKernelShare = 10;
constexpr uint64_t kLineShare = 20;
constexpr size_t kKernelsShown = 10;
constexpr size_t kHintsShown = 5;

// Of loads and stores together.
uint64_t both_ways(const Quantities& counts, const std::string& space, const std::string& name) {
  return quantity(counts, space + "_load_" + name) + quantity(counts, space + "_store_" + name);
}

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
}

std::string sector_words(const Quantities& counts) {
  const uint64_t moved = both_ways(counts, "global", "moved_bytes");
  return fmt::format("uses {} of the {} bytes that it moves, in {:.1f} sectors a request",
                     grouped(both_ways(counts, "global", "used_bytes")), grouped(moved),
                     ratio(moved / kSectorBytes, both_ways(counts, "global", "requests")));
}

std::string bank_words(const Quantities& counts) {
  const uint64_t conflicts = both_ways(counts, "shared", "bank_conflicts");
  return fmt::format("takes {} extra {} over the banks, for {}", grouped(conflicts),
                     conflicts == 1 ? "pass" : "passes",
                     counted(both_ways(counts, "shared", "requests"), "request"));
}

std::string lane_words(const Quantities& counts) {
  const uint64_t instructions = quantity(counts, "warp_instructions");
  return fmt::format("runs {} with {:.1f} of 32 lanes", counted(instructions, "warp instruction"),
                     kWarpLanes - ratio(quantity(counts, "idle_lanes"), instructions));
}

struct Waste {
  std::string_view kind;
  uint64_t per_step;
  Fraction (*of)(const Quantities& counts);
  std::string (*words)(const Quantities& counts);
};

constexpr std::array<Waste, 3> kWastes = {{
    {"uncoalesced", 128,
     [](const Quantities& counts) {
       return Fraction{both_ways(counts, "global", "wasted_bytes"),
                       both_ways(counts, "global", "moved_bytes")};
     },
     sector_words},
    {"bank-conflict", 1,
     [](const Quantities& counts) {
       const uint64_t conflicts = both_ways(counts, "shared", "bank_conflicts");
       return Fraction{conflicts, conflicts + both_ways(counts, "shared", "requests")};
     },
     bank_words},
    {"idle-lanes", kWarpLanes,
     [](const Quantities& counts) {
       return Fraction{quantity(counts, "idle_lanes"),
                       kWarpLanes * quantity(counts, "warp_instructions")};
     },
     lane_words},
}};

void add_hints(const Waste& waste, RankedKernel& kernel) {
  const Fraction total = waste.of(kernel.totals);
  if (total.part == 0 || total.part * kKernelShare < total.whole) return;
  uint64_t worst = 0;
  for (const auto& [line, counts] : kernel.profile->lines)
    worst = std::max(worst, waste.of(counts).part);
  for (const auto& [line, counts] : kernel.profile->lines) {
    const uint64_t wasted = waste.of(counts).part;
    if (wasted * kLineShare < worst) continue;
    kernel.hints.push_back(
        {waste.kind, line, (wasted + waste.per_step - 1) / waste.per_step, waste.words(counts)});
  }
}

std::pair<uint64_t, uint64_t> badness(const RankedKernel& kernel) {
  uint64_t steps = 0;
  for (const Hint& hint : kernel.hints) steps += hint.extra_steps;
  return {steps, quantity(kernel.totals, "warp_instructions")};
}

std::string resource_words(const Quantities& launch) {
  const auto count = [&](const char* name) { return quantity(launch, name); };
  if (!launch.contains("registers"))
    return "registers, spills and occupancy are unknown, since ptxas is missing or refuses it";
  std::string spills = count("spilled_bytes") == 0
                           ? "no spills"
                           : fmt::format("SPILLS {}", counted(count("spilled_bytes"), "byte"));
  if (!launch.contains("spilled_bytes")) spills = "spills unknown";
  if (count("local_bytes") != 0)
    spills += fmt::format(", {} of local memory", counted(count("local_bytes"), "byte"));
  const double waves = ratio(count("blocks"), count("resident_blocks"));
  return fmt::format("{}, {}, {} of shared memory; room for {} of {} warps a multiprocessor; {}",
                     counted(count("registers"), "register"), spills,
                     counted(count("shared_bytes"), "byte"), count("resident_warps"),
                     count("most_warps"),
                     waves < 1 ? "less than a wave" : fmt::format("{:.2f} waves", waves));
}

}  // namespace

std::string Hint::place() const {
  return line.first.empty() ? fmt::format("PTX line {}", line.second)
                            : fmt::format("{}:{}", line.first, line.second);
}

std::vector<std::string> RankedKernel::facts() const {
  const std::string in_all = profile->launches == 1
                                 ? "in all, it "
                                 : fmt::format("in {} launches, it ", grouped(profile->launches));
  std::vector<std::string> facts = {in_all + lane_words(totals)};
  if (both_ways(totals, "global", "requests") != 0) facts.push_back(in_all + sector_words(totals));
  if (const uint64_t waits = quantity(totals, "copy_waits"); waits != 0) {
    facts.push_back(fmt::format("a warp has {} of cp.async in flight at the average wait",
                                counted(quantity(totals, "copy_bytes_in_flight") / waits, "byte")));
  }
  const Quantities& launch = profile->largest_launch;
  if (stopped_short(launch))
    return {"it stopped short, so its counts are incomplete", resource_words(launch)};
  facts.push_back(fmt::format(
      "{} launch has {} of {}; {} busy, and the longest is {:.1f} times the mean",
      profile->launches == 1 ? "its" : "its largest", counted(quantity(launch, "blocks"), "block"),
      counted(quantity(launch, "block_threads"), "thread"),
      grouped(quantity(launch, "busy_blocks")),
      ratio(quantity(launch, "longest_block_instructions") * quantity(launch, "blocks"),
            quantity(launch, "warp_instructions"))));
  facts.push_back(resource_words(launch));
  return facts;
}

std::vector<RankedKernel> ranked(const Profile& profile) {
  std::vector<RankedKernel> kernels;
  for (const auto& [name, kernel] : profile) {
    RankedKernel& added = kernels.emplace_back(RankedKernel{&name, &kernel, kernel.totals()});
    for (const Waste& waste : kWastes) add_hints(waste, added);
    std::ranges::stable_sort(added.hints, std::greater(), &Hint::extra_steps);
  }
  std::ranges::stable_sort(kernels, std::greater(), badness);
  return kernels;
}

std::string to_text(const Profile& profile) {
  const std::vector<RankedKernel> kernels = ranked(profile);
  std::string text = fmt::format("profile, worst first: {}\n", kProfileCaveat);
  const auto add_rest = [&](size_t all, size_t shown, std::string_view indent,
                            std::string_view noun) {
    if (all > shown)
      text += fmt::format("{}and {}, which the report lists\n", indent, counted(all - shown, noun));
  };
  for (const RankedKernel& kernel :
       std::span(kernels).first(std::min(kernels.size(), kKernelsShown))) {
    text += fmt::format("  {}\n", brief_name(*kernel.name));
    for (const Hint& hint :
         std::span(kernel.hints).first(std::min(kernel.hints.size(), kHintsShown))) {
      text += fmt::format("    {}: {}: {}\n", hint.place(), hint.kind, hint.counts);
    }
    add_rest(kernel.hints.size(), kHintsShown, "    ", "more line");
    for (const std::string& fact : kernel.facts()) text += fmt::format("    {}\n", fact);
  }
  add_rest(kernels.size(), kKernelsShown, "  ", "more kernel");
  return text;
}

}  // namespace lockstep::report
