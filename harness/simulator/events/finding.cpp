#include "harness/simulator/events/finding.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep::sim {
namespace {

constexpr std::array<std::string_view, 14> kKindNames = {
    "out-of-bounds", "misaligned",       "use-after-free",     "uninitialised-read",
    "shared-race",   "global-race",      "barrier-divergence", "deadlock",
    "stream-race",   "pinned-overwrite", "pageable-copy",      "leak",
    "crash",         "timeout"};
static_assert(kKindNames.size() == static_cast<size_t>(FindingKind::kTimeout) + 1);

// Source lines where there are any, so that the copies of an unrolled loop count as one place.
std::string place_of(const Actor& actor) {
  if (actor.source.empty()) return actor.ptx_line == 0 ? "" : std::to_string(actor.ptx_line);
  std::string place;
  for (const SourceFrame& frame : actor.source) {
    place += fmt::format("{}:{};", frame.file, frame.line);
  }
  return place;
}

std::string folding_key(const Finding& finding) {
  std::vector<std::string> places;
  for (const Actor& actor : finding.actors) {
    if (std::string place = place_of(actor); !place.empty()) places.push_back(std::move(place));
  }
  if (places.empty()) places.push_back(finding.message);
  // Which side of a race came first is up to the schedule.
  std::ranges::sort(places);
  return fmt::format("{}\n{}\n{}\n{}", name_of(finding.kind), name_of(finding.severity),
                     finding.kernel, fmt::join(places, "\n"));
}

std::string describe(const Actor& actor) {
  std::string text = "  " + actor.action;
  if (const auto& thread = actor.thread) {
    text += fmt::format(", thread ({},{},{})", thread->x, thread->y, thread->z);
  }
  if (const auto& block = actor.block) {
    text += fmt::format(", block ({},{},{})", block->x, block->y, block->z);
  }
  text += '\n';
  std::string_view relation = "at";
  for (const SourceFrame& frame : actor.source) {
    text += fmt::format("    {} {}:{}\n", relation, resolve_path(frame.file), frame.line);
    relation = "inlined at";
  }
  if (!actor.opcode.empty()) {
    text += fmt::format("    PTX line {}: {}{}\n", actor.ptx_line, actor.opcode,
                        actor.source.empty() ? " (compile with -lineinfo for source lines)" : "");
  }
  return text;
}

}  // namespace

std::string_view name_of(FindingKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

std::string_view name_of(Severity severity) {
  return severity == Severity::kError ? "error" : "warning";
}

Actor thread_actor(const LaunchEvent& launch, uint64_t block, uint32_t thread, SiteId site,
                   std::string action) {
  const Site& instruction = launch.kernel->sites.at(site);
  std::vector<SourceFrame> source = source_chain(*launch.kernel, site);
  for (SourceFrame& frame : source) frame.file = resolve_path(frame.file);
  return {.action = std::move(action),
          .block = launch.grid.coordinates_of(block),
          .thread = launch.block.coordinates_of(thread),
          .opcode = instruction.opcode,
          .ptx_line = instruction.ptx_line,
          .source = std::move(source)};
}

std::string describe(const Finding& finding) {
  std::string text = fmt::format("{}: {}: {}\n", name_of(finding.severity), name_of(finding.kind),
                                 finding.message);
  if (!finding.kernel.empty()) text += fmt::format("  kernel {}\n", finding.kernel);
  if (finding.message.find(finding.buffer) == std::string::npos) {
    text += fmt::format("  buffer {}\n", finding.buffer);
  }
  for (const Actor& actor : finding.actors) text += describe(actor);
  if (finding.count > 1) text += fmt::format("  seen {} times\n", finding.count);
  return text;
}

size_t Findings::add(Finding finding) {
  if (strict_) finding.severity = Severity::kError;
  std::string key = folding_key(finding);
  if (const auto known = positions_.find(key); known != positions_.end()) {
    findings_[known->second].count += finding.count;
    return known->second;
  }
  if (findings_.size() >= kMaxDistinct) {
    for (size_t position = findings_.size(); position-- > 0;) {
      Finding& last = findings_[position];
      if (last.kind != finding.kind || last.severity != finding.severity) continue;
      last.count += finding.count;
      return position;
    }
  }
  positions_.emplace(std::move(key), findings_.size());
  findings_.push_back(std::move(finding));
  return findings_.size() - 1;
}

bool Findings::has_error() const {
  return std::ranges::any_of(
      findings_, [](const Finding& finding) { return finding.severity == Severity::kError; });
}

std::vector<Finding> Findings::take() {
  positions_.clear();
  return std::exchange(findings_, {});
}

}  // namespace lockstep::sim
