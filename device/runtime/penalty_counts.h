// How often each lane's request has seen each token. The sampler adds the tokens that it draws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/runtime/memory.h"
#include "device/runtime/prepared_step.h"
#include "device/runtime/staging.h"
#include "device/runtime/statistics.h"

namespace lockstep::device {

struct RowMove {
  int32_t to = 0;
  int32_t from = 0;
};

// Orders moves that are meant to happen at once, so that none overwrites a row that another has yet
// to read. A cycle is broken through the spare row. No two moves may share a source or a target.
std::vector<RowMove> order_moves(std::vector<RowMove> moves, int32_t spare_row);

class PenaltyCounts {
 public:
  PenaltyCounts(const RuntimeConfig& config, const Stream& stream, Allocator& allocator);

  static size_t device_bytes(const RuntimeConfig& config);
  // The most that `refresh` uploads.
  static size_t upload_bytes(const RuntimeConfig& config);

  void clear();
  // Moves the counts of remapped requests, then rebuilds those that came with a history.
  void refresh(const PreparedStep& step, StagingRing& staging, RuntimeStatistics& statistics);

  [[nodiscard]] uint32_t* data() const { return counts_.data(); }

 private:
  [[nodiscard]] uint32_t* row(size_t index) const { return data() + index * vocabulary_; }
  [[nodiscard]] size_t row_bytes() const { return vocabulary_ * sizeof(uint32_t); }
  void move(const PreparedStep& step, RuntimeStatistics& statistics);
  void rebuild(const PaddedHistories& histories, StagingRing& staging,
               RuntimeStatistics& statistics);

  const Stream& stream_;
  int32_t lanes_;
  int32_t vocabulary_;
  DeviceBuffer<uint32_t> counts_;  // [lanes + 1, vocabulary]; the last row is the spare.
  DeviceBuffer<int32_t> histories_;
  DeviceBuffer<int32_t> prompt_lengths_;
};

}  // namespace lockstep::device
