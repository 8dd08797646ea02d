// The decode runtime's configuration: what a caller asks for, and its resolved, immutable form.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace lockstep::device {

inline constexpr int32_t kTableAlignment = 8;

constexpr int32_t padded_table_width(int32_t entries) {
  return (entries + kTableAlignment - 1) / kTableAlignment * kTableAlignment;
}

struct TableLayout {
  int32_t page_size = 16;
  int32_t capacity = 0;  // Pages that one request may span.
  int32_t width = 0;     // Of the widest table; a multiple of 8. 0 means the padded capacity.

  bool operator==(const TableLayout&) const = default;
};

struct RuntimeOptions {
  int32_t lanes = 1;
  int32_t sampler_rows = 0;  // 0 means one for each lane.
  int32_t vocabulary = 0;
  std::vector<int> devices = {0};  // The first runs the step; the vocabulary is sharded over all.
  TableLayout layout;
  std::optional<int32_t> max_top_k;  // Defaults to the vocabulary.
  int32_t prompt_rows = 64;          // Of one prefill.
  int32_t steps_in_flight = 1;       // Submitted and not yet read.
  int32_t max_drafts = 0;            // Of one lane in one step.
  bool device_sampling = true;
  bool force_top_k = false;
  bool feedback = false;
  bool observe = false;  // Results also carry attention outputs and raw logits.

  bool operator==(const RuntimeOptions&) const = default;
};

struct RuntimeBytes {
  size_t device = 0;  // On the first device.
  size_t pinned = 0;
};

class RuntimeConfig {
 public:
  // Fills in the defaults. Throws std::invalid_argument, naming the option that is wrong.
  explicit RuntimeConfig(RuntimeOptions options);

  // The same page size, and no more than the first layout's capacity and width; else it throws.
  [[nodiscard]] RuntimeConfig with_layout(const TableLayout& layout) const;

  [[nodiscard]] const RuntimeOptions* operator->() const { return &options_; }
  // The most rows of one decode: each lane's token, and its drafts.
  [[nodiscard]] int32_t decode_rows() const { return options_.lanes * (1 + options_.max_drafts); }
  // The lanes that a step runs if none from `used_lanes` on is live. Buckets double from 8, which
  // keeps the graphs few, and the last holds every lane.
  [[nodiscard]] int32_t lane_bucket(int32_t used_lanes) const;
  [[nodiscard]] int32_t bucket_count() const;
  // Buffers are sized for this one.
  [[nodiscard]] const TableLayout& first_layout() const { return first_layout_; }

  bool operator==(const RuntimeConfig&) const = default;

 private:
  RuntimeOptions options_;
  TableLayout first_layout_;
};

}  // namespace lockstep::device
