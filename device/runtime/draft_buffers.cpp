#include "device/runtime/draft_buffers.h"

namespace lockstep::device {
namespace {

constexpr size_t kRowArrays = 3;

size_t drafting_lanes(const RuntimeConfig& config) {
  return config->max_drafts > 0 ? config->lanes : 0;
}

size_t draft_entries(const RuntimeConfig& config) {
  return drafting_lanes(config) * config->max_drafts;
}

size_t row_entries(const RuntimeConfig& config) {
  return kRowArrays * (drafting_lanes(config) + draft_entries(config));
}

}  // namespace

DraftBuffers::DraftBuffers(const RuntimeConfig& config, Allocator& allocator)
    : drafts_(draft_entries(config), allocator),
      rows_(row_entries(config), allocator),
      accepted_(drafting_lanes(config), allocator) {}

size_t DraftBuffers::device_bytes(const RuntimeConfig& config) {
  return upload_bytes(config) + row_entries(config) * sizeof(int32_t) + download_bytes(config);
}

size_t DraftBuffers::upload_bytes(const RuntimeConfig& config) {
  return draft_entries(config) * sizeof(int32_t);
}

size_t DraftBuffers::download_bytes(const RuntimeConfig& config) {
  return drafting_lanes(config) * sizeof(int32_t);
}

void DraftBuffers::upload(const PreparedStep& step, StagingRing& staging) {
  if (step.signature.drafts > 0) staging.upload(drafts_.data(), step.drafts);
}

DraftParams DraftBuffers::params(FeedbackParams lanes, const StepSignature& signature) const {
  lanes.lanes = signature.lanes;
  const size_t rows = rows_.size() / kRowArrays;
  return {.lanes = lanes,
          .depth = signature.drafts,
          .drafts = drafts_.data(),
          .tokens = rows_.data(),
          .positions = rows_.data() + rows,
          .table_rows = rows_.data() + 2 * rows,
          .accepted = accepted_.data()};
}

}  // namespace lockstep::device
