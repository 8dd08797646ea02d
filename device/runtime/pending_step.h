// Results on their way to the host, and who releases them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "device/runtime/output_reader.h"
#include "device/runtime/step.h"

namespace lockstep::device {

// Releases each ticket exactly once, and remembers those whose release failed.
class ReleaseLedger {
 public:
  explicit ReleaseLedger(OutputReader& reader) : reader_(reader) {}
  ~ReleaseLedger();
  ReleaseLedger(const ReleaseLedger&) = delete;
  ReleaseLedger& operator=(const ReleaseLedger&) = delete;

  void release(OutputReader::Ticket ticket) noexcept;
  // Stops at the first that fails again, and throws its error.
  void retry();
  // Throws std::logic_error, with the cause, while a release is outstanding.
  void require_clean() const;
  [[nodiscard]] bool clean() const { return failed_.empty(); }

 private:
  OutputReader& reader_;
  std::vector<OutputReader::Ticket> failed_;
  std::string cause_;
};

struct StepRead;

// Owns a result until it is read or dropped. It must not outlive its runtime.
class PendingStep {
 public:
  PendingStep();
  explicit PendingStep(std::unique_ptr<StepRead> read);
  PendingStep(PendingStep&& other) noexcept;
  PendingStep& operator=(PendingStep&& other) noexcept;
  ~PendingStep();

  // Whether there is something to read.
  explicit operator bool() const { return read_ != nullptr; }

 private:
  friend class DecodeRuntime;
  std::unique_ptr<StepRead> read_;
};

}  // namespace lockstep::device
