#include "harness/bench/figures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

namespace lockstep::bench {
namespace {

using Json = nlohmann::ordered_json;

double ratio(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

double rate_of(const Case& measured, double seconds) {
  return static_cast<double>(measured.minimum_bytes) / seconds;
}

Json json_of(const Counts& counts) {
  return {{"moved_bytes", counts.moved_bytes},
          {"used_bytes", counts.used_bytes},
          {"loaded_bytes", counts.loaded_bytes},
          {"wide_loaded_bytes", counts.wide_loaded_bytes},
          {"bank_conflicts", counts.bank_conflicts},
          {"warp_instructions", counts.warp_instructions},
          {"launches", counts.launches},
          {"memsets", counts.memsets}};
}

Json json_of(const Figure& figure) {
  const Case& measured = figure.measured;
  Json json = {{"group", measured.group},
               {"shape", measured.shape},
               {"kernel", measured.kernel},
               {"minimum_bytes", measured.minimum_bytes}};
  if (measured.dependent_loads > 0) json["dependent_loads"] = measured.dependent_loads;
  if (figure.counts) json["counts"] = json_of(*figure.counts);
  if (figure.seconds) json["seconds"] = *figure.seconds;
  if (!figure.skipped.empty()) json["skipped"] = figure.skipped;
  if (!figure.failure.empty()) json["failure"] = figure.failure;
  return json;
}

Json json_of(const PageMoveResult& move) {
  Json json = {{"way", move.way}, {"bytes", move.size_bytes}};
  if (move.counts) {
    json["counts"] = {{"copies", move.counts->copy_calls},
                      {"host_waits", move.counts->host_waits},
                      {"pageable_bytes", move.counts->pageable_bytes}};
  }
  if (move.seconds) json["seconds"] = *move.seconds;
  return json;
}

}  // namespace

std::optional<double> Figures::copy_rate() const {
  for (const Figure& figure : cases) {
    if (figure.measured.kernel == "copy" && figure.seconds) {
      return rate_of(figure.measured, *figure.seconds);
    }
  }
  return std::nullopt;
}

std::string Figures::title() const {
  return simulated
             ? fmt::format("Exact counts from a {}, with no cache modelled. They are not times.",
                           device)
             : fmt::format("Times on a GPU: {}. Rates count each input and output once.", device);
}

std::vector<Quantity> quantities(const Figures& figures, const Figure& figure) {
  const Case& measured = figure.measured;
  if (const std::optional<Counts>& counts = figure.counts) {
    return {
        {"instructions/KiB", 1024 * ratio(counts->warp_instructions, measured.minimum_bytes), 1},
        {"moved/minimum", ratio(counts->moved_bytes, measured.minimum_bytes), 3},
        {"% sector use", 100 * ratio(counts->used_bytes, counts->moved_bytes), 1},
        {"bank conflicts", ratio(counts->bank_conflicts, 1), 0},
        {"launches", ratio(counts->launches, 1), 0}};
  }
  if (!figure.seconds) return {};
  const double seconds = *figure.seconds;
  if (measured.dependent_loads > 0) {
    return {{"nanoseconds/load", seconds * 1e9 / measured.dependent_loads, 0}};
  }
  const double rate = rate_of(measured, seconds);
  std::vector<Quantity> all = {{"GB/s", rate * 1e-9, 0}, {"microseconds", seconds * 1e6, 1}};
  if (const auto copy = figures.copy_rate())
    all.push_back({"% of the copy", 100 * rate / *copy, 1});
  return all;
}

std::string newest_as_text(const Figures& figures) {
  constexpr size_t kLeastWidth = 6;
  const Figure& figure = figures.cases.back();
  std::string heading = fmt::format("{:<40}  {:<22}", figure.measured.group, "kernel");
  std::string line = fmt::format("  {:<38}  {:<22}", figure.measured.shape, figure.measured.kernel);
  for (const Quantity& quantity : quantities(figures, figure)) {
    const size_t width = std::max(kLeastWidth, std::strlen(quantity.heading));
    heading += fmt::format("  {:>{}}", quantity.heading, width);
    line += fmt::format("  {:>{}.{}f}", quantity.value, width, quantity.decimals);
  }
  if (!figure.skipped.empty()) line += "  skipped: " + figure.skipped;
  if (!figure.failure.empty()) line += "  failed: " + figure.failure;
  const size_t count = figures.cases.size();
  const bool goes_on =
      count > 1 && figures.cases[count - 2].measured.group == figure.measured.group;
  return goes_on ? line : fmt::format("\n{}\n{}", heading, line);
}

std::string page_moves_as_text(const Figures& figures) {
  std::string text = "\nRestoring one page, across 8 layers, from pinned host memory";
  for (const PageMoveResult& move : figures.page_moves) {
    text += fmt::format("\n  {:<36}  {} bytes", move.way, move.size_bytes);
    if (move.counts) {
      text +=
          fmt::format("  {:>2} copies  {} host waits  {} pageable bytes", move.counts->copy_calls,
                      move.counts->host_waits, move.counts->pageable_bytes);
    }
    if (move.seconds) text += fmt::format("  {:.1f} microseconds", *move.seconds * 1e6);
  }
  return text;
}

std::string as_json(const Figures& figures) {
  Json json = {{"version", 1},
               {"backend", figures.simulated ? "sim" : "gpu"},
               {"device", figures.device},
               {"small", figures.small},
               {"complete", figures.complete},
               {"cases", Json::array()},
               {"page_moves", Json::array()}};
  for (const Figure& figure : figures.cases) json["cases"].push_back(json_of(figure));
  for (const PageMoveResult& move : figures.page_moves) json["page_moves"].push_back(json_of(move));
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lockstep::bench
