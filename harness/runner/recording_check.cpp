#include "harness/runner/recording_check.h"

#include <fmt/core.h>

namespace lockstep::runner {
namespace {

bool same_sample(const traces::Recorded& a, const traces::Recorded& b) {
  return a.token == b.token && a.sample_digest == b.sample_digest;
}

bool agree(const traces::Recorded& a, const traces::Recorded& b) {
  return same_sample(a, b) &&
         (!a.tensor_digest || !b.tensor_digest || a.tensor_digest == b.tensor_digest);
}

}  // namespace

void account_for_recording(uint64_t digests, uint64_t results, const std::string& recorded_on,
                           Judge& judge) {
  if (judge.failed()) return;
  if (digests == 0) {
    judge.leave_unchecked("the recording, which has no digest of anything that ran");
  } else {
    judge.note(fmt::format("{} of {} results have a digest, and equal those recorded on {}",
                           digests, results, recorded_on));
  }
}

std::string who_stands_apart(bool device_is_reference, bool recording_is_device,
                             bool recording_is_reference, const std::string& recorded_on) {
  const std::string recording = fmt::format("the recording ({})", recorded_on);
  if (device_is_reference) {
    if (recording_is_device && recording_is_reference) return "";
    return recording + " stands apart from the device and the reference";
  }
  if (recording_is_reference) return "the device stands apart from the reference and " + recording;
  if (recording_is_device) return "the reference stands apart from the device and " + recording;
  return "the device, the reference and " + recording + " all differ";
}

void RecordingCheck::on_recorded(const traces::Recorded& recorded) {
  const Key key{recorded.request, recorded.position};
  if (const auto replayed = replayed_.extract(key)) {
    compare(recorded, replayed.mapped());
  } else {
    recorded_.emplace(key, recorded);
  }
}

void RecordingCheck::on_replayed(const Replayed& replayed) {
  const Key key{replayed.device.request, replayed.device.position};
  if (const auto recorded = recorded_.extract(key)) {
    compare(recorded.mapped(), replayed);
  } else {
    replayed_.emplace(key, replayed);
  }
}

void RecordingCheck::compare(const traces::Recorded& recorded, const Replayed& replayed) {
  if (spoken_) return;
  ++compared_;
  const std::string verdict =
      who_stands_apart(agree(replayed.device, replayed.reference), agree(recorded, replayed.device),
                       agree(recorded, replayed.reference), recorded_on_);
  if (verdict.empty()) return;
  spoken_ = true;
  const bool samples_agree =
      same_sample(recorded, replayed.device) && same_sample(recorded, replayed.reference);
  judge_.remark_on_mismatch(
      fmt::format("{} at step {}, request {}, position {}, in the {}\n"
                  "  tokens: recording {}, device {}, reference {}",
                  verdict, replayed.step, recorded.request, recorded.position,
                  samples_agree ? "attention outputs or logits" : "token or its logprobs",
                  recorded.token, replayed.device.token, replayed.reference.token));
}

void RecordingCheck::finish() {
  account_for_recording(compared_, compared_ + replayed_.size(), recorded_on_, judge_);
  if (recorded_.empty() || judge_.failed()) return;
  const auto [request, position] = recorded_.begin()->first;
  judge_.leave_unchecked(
      fmt::format("{} recorded samples that the replay never reached, from request {}, position {}",
                  recorded_.size(), request, position));
}

}  // namespace lockstep::runner
