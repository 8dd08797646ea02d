// A step's drafts on the device, the rows that are made of them, and how many were accepted.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/runtime/lane_kernels.h"
#include "device/runtime/memory.h"
#include "device/runtime/output_reader.h"
#include "device/runtime/prepared_step.h"
#include "device/runtime/staging.h"

namespace lockstep::device {

// They are empty in a runtime that takes no drafts.
class DraftBuffers {
 public:
  DraftBuffers(const RuntimeConfig& config, Allocator& allocator);

  static size_t device_bytes(const RuntimeConfig& config);
  // The most that one step uploads, and downloads.
  static size_t upload_bytes(const RuntimeConfig& config);
  static size_t download_bytes(const RuntimeConfig& config);

  void upload(const PreparedStep& step, StagingRing& staging);
  [[nodiscard]] DraftParams params(FeedbackParams lanes, const StepSignature& signature) const;
  [[nodiscard]] DeviceRegion accepted(const StepSignature& signature) const {
    return {accepted_.data(), signature.lanes * sizeof(int32_t)};
  }

 private:
  DeviceBuffer<int32_t> drafts_;
  DeviceBuffer<int32_t> rows_;  // Tokens, positions, then table rows.
  DeviceBuffer<int32_t> accepted_;
};

}  // namespace lockstep::device
