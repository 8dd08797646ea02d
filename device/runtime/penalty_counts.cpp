#include "device/runtime/penalty_counts.h"

#include <algorithm>

#include "device/runtime/lane_kernels.h"

namespace lockstep::device {
namespace {

// Without device sampling there are no counts, and the buffers are empty.
size_t counted_lanes(const RuntimeConfig& config) {
  return config->device_sampling ? config->lanes : 0;
}

size_t count_entries(const RuntimeConfig& config) {
  return config->device_sampling ? (counted_lanes(config) + 1) * config->vocabulary : 0;
}

size_t history_entries(const RuntimeConfig& config) {
  return counted_lanes(config) * config.first_layout().capacity * config.first_layout().page_size;
}

}  // namespace

std::vector<RowMove> order_moves(std::vector<RowMove> moves, int32_t spare_row) {
  std::vector<RowMove> ordered;
  const auto is_safe = [&moves](const RowMove& move) {
    return std::ranges::find(moves, move.to, &RowMove::from) == moves.end();
  };
  while (!moves.empty()) {
    const auto safe = std::ranges::find_if(moves, is_safe);
    if (safe == moves.end()) {
      ordered.push_back({.to = spare_row, .from = moves.front().from});
      moves.front().from = spare_row;
    } else {
      ordered.push_back(*safe);
      moves.erase(safe);
    }
  }
  return ordered;
}

PenaltyCounts::PenaltyCounts(const RuntimeConfig& config, const Stream& stream,
                             Allocator& allocator)
    : stream_(stream),
      lanes_(config->lanes),
      vocabulary_(config->vocabulary),
      counts_(count_entries(config), allocator),
      histories_(history_entries(config), allocator),
      prompt_lengths_(counted_lanes(config), allocator) {}

size_t PenaltyCounts::device_bytes(const RuntimeConfig& config) {
  return count_entries(config) * sizeof(uint32_t) + upload_bytes(config);
}

size_t PenaltyCounts::upload_bytes(const RuntimeConfig& config) {
  return (history_entries(config) + counted_lanes(config)) * sizeof(int32_t);
}

void PenaltyCounts::clear() { stream_.fill(data(), 0, counts_.size_bytes()); }

// A lane without penalties keeps stale counts, which its neutral parameters make harmless.
void PenaltyCounts::refresh(const PreparedStep& step, StagingRing& staging,
                            RuntimeStatistics& statistics) {
  if (!step.signature.penalties) return;
  move(step, statistics);
  if (step.histories.width > 0) rebuild(step.histories, staging, statistics);
}

void PenaltyCounts::move(const PreparedStep& step, RuntimeStatistics& statistics) {
  std::vector<RowMove> moves;
  for (int32_t lane = 0; lane < lanes_; ++lane) {
    const bool kept = has_penalties(step.sampling[lane]) && step.histories.prompt_lengths[lane] < 0;
    if (kept && step.remap[lane] != lane) moves.push_back({.to = lane, .from = step.remap[lane]});
  }
  statistics.penalty_moves += moves.size();
  for (const auto [to, from] : order_moves(moves, lanes_)) {
    stream_.copy(row(to), row(from), row_bytes());
  }
}

void PenaltyCounts::rebuild(const PaddedHistories& histories, StagingRing& staging,
                            RuntimeStatistics& statistics) {
  for (int32_t lane = 0; lane < lanes_; ++lane) {
    if (histories.prompt_lengths[lane] < 0) continue;
    stream_.fill(row(lane), 0, row_bytes());
    ++statistics.penalty_rebuilds;
  }
  staging.upload(histories_.data(), histories.tokens);
  staging.upload(prompt_lengths_.data(), histories.prompt_lengths);
  launch_count_histories({.histories = histories_.data(),
                          .prompt_lengths = prompt_lengths_.data(),
                          .lanes = lanes_,
                          .width = histories.width,
                          .vocabulary = vocabulary_,
                          .counts = data()},
                         stream_.get());
}

}  // namespace lockstep::device
