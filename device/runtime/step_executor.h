// The device's side of a step: fixed buffers, what they hold, and the launches that read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "device/runtime/device_model.h"
#include "device/runtime/device_sampler.h"
#include "device/runtime/draft_buffers.h"
#include "device/runtime/lane_kernels.h"
#include "device/runtime/penalty_counts.h"
#include "device/runtime/roster.h"
#include "device/runtime/staging.h"
#include "device/runtime/statistics.h"

namespace lockstep::device {

// In the order in which they are read. Those that a step does not return are empty. All but the
// samples hold the lanes of its bucket alone.
struct StepOutputs {
  DeviceRegion samples;
  DeviceRegion accepted;
  DeviceRegion logits;
  DeviceRegion attention;
};

// It trusts its input: the runtime has validated it. Every call only queues work.
class StepExecutor {
 public:
  StepExecutor(const RuntimeConfig& config, const Stream& stream, DeviceModel& model,
               StreamProgress& progress, Allocator& allocator);

  static RuntimeBytes planned_bytes(const RuntimeConfig& config, const ModelShape& model);
  // The most that one call returns.
  static size_t output_bytes(const RuntimeConfig& config, const ModelShape& model);

  // `roster` is the one that this step leads to. The outputs last until the next call's work runs.
  StepOutputs decode(const PreparedStep& step, const Roster& roster, Launch launch,
                     RuntimeStatistics& statistics);
  StepOutputs prefill(const PromptInput& input, const PageTable& table);

  [[nodiscard]] const DeviceSampler& sampler() const { return sampler_; }

 private:
  // What the buffers will hold once the queued work has run.
  struct Contents {
    StepSignature signature;
    Launch launch = Launch::kEager;
    std::vector<int32_t> rows;
    NormalisedTable table;
    std::vector<RowSampling> sampling;
  };

  Contents refresh(const PreparedStep& step, const Roster& roster, Launch launch,
                   RuntimeStatistics& statistics);
  [[nodiscard]] std::vector<int32_t> encode_rows(const PreparedStep& step) const;
  void enqueue(const StepSignature& signature);
  void enqueue_with_drafts(const StepSignature& signature);
  const Graph& graph_for(const StepSignature& signature, RuntimeStatistics& statistics);
  [[nodiscard]] FeedbackParams feedback_params() const;
  [[nodiscard]] DeviceRegion attention_region(size_t layers, size_t rows) const;

  RuntimeConfig config_;
  const Stream& stream_;
  DeviceModel& model_;
  ModelShape shape_;
  DeviceBuffer<int32_t> rows_;  // Tokens, then positions; each has an entry for each sampler row.
  DeviceBuffer<int32_t> fed_tokens_;
  DeviceBuffer<int32_t> table_;
  DeviceBuffer<int32_t> prompt_;  // Tokens, positions, table rows, then the table.
  DeviceBuffer<float> logits_;
  DeviceBuffer<uint16_t> attention_;  // Empty unless observed.
  DeviceSampler sampler_;
  PenaltyCounts counts_;
  DraftBuffers drafts_;
  std::map<StepSignature, Graph> graphs_;
  std::optional<Contents> contents_;  // Unknown at first, and after a failure.
  // Last, because they wait for the stream when they are destroyed.
  StagingRing step_staging_;
  StagingRing prompt_staging_;
};

}  // namespace lockstep::device
