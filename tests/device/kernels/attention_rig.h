#pragma once

#include <cstdint>
#include <vector>

#include "device/kernels/append.h"
#include "device/kernels/attention.h"
#include "kernel_test.h"
#include "reference/append.h"

namespace lockstep::device {

struct RigSetup {
  model::AttentionConfig config;
  std::vector<int32_t> lengths;  // With the newest token; 0 is an idle row.
  int32_t page_size = 16;        // 0 is a linear cache.
  int64_t first_page = 0;
  int32_t beam_width = 1;
  bool bias = false;
  float projected_deviation = 1;
  float projected_offset = 0;
  float key_offset = 0;
  // Small values, and a huge one in each tile. The huge ones cancel over every four tiles. With a
  // query of zero, the order of the merges then shows through the rounding of the output.
  bool cancelling_values = false;
};

// Puts seeded histories in a cache, appends each row's newest token, and attends. The table has no
// spare entry, and those of pages that nothing sees are wild. Hidden tokens are never written.
class AttentionRig {
 public:
  AttentionRig(KernelTest& test, const RigSetup& setup);

  // Compares the queries and the cached tokens with the reference's.
  void expect_append_matches();

  // Runs `params` under a profile, and compares the output with the reference's.
  void expect_output_matches(model::Profile profile);
  void expect_both_profiles_match();

  [[nodiscard]] std::vector<float> reference_scores(size_t row) const;

  AppendParams append;
  AttentionParams params;

 private:
  struct Row {
    std::vector<reference::Code> keys;  // What its own pages hold.
    std::vector<reference::Code> values;
    reference::Query query;
  };

  void make_rows(const std::vector<float>& projected, const std::vector<uint16_t>& bias);
  CacheView make_cache();
  void write_history(void* pool, size_t row, const std::vector<reference::Code>& codes);
  [[nodiscard]] bool is_visible(size_t row, int32_t position) const;
  [[nodiscard]] int64_t page_of(size_t row, int32_t position) const;
  [[nodiscard]] std::byte* token_address(void* pool, size_t row, int32_t position) const;
  [[nodiscard]] int32_t source_of(size_t row, int32_t position) const;
  [[nodiscard]] Row as_seen(size_t row) const;
  [[nodiscard]] std::vector<std::byte> to_bytes(std::span<const reference::Code> codes) const;

  KernelTest& test_;
  RigSetup setup_;
  size_t width_;
  int32_t page_tokens_;
  int32_t table_width_;
  std::vector<Row> rows_;
};

}  // namespace lockstep::device
