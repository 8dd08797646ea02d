// Results on their way to the host, and who releases them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "device/runtime/output_reader.h"

namespace lockstep::device {

// One result that has been started and not yet released.
struct OpenRead {
  OutputReader::Ticket ticket = 0;
  bool prefill = false;
  uint64_t batch = 0;  // See StreamProgress.
  uint64_t step = 0;   // Counts the runtime's steps, from 1.
  int32_t levels = 1;
  int32_t bucket = 0;  // A step's signature.lanes.
  size_t sample_bytes = 0;
  size_t accepted_bytes = 0;
  size_t logit_bytes = 0;
  std::vector<int32_t> wanted_logprobs;  // [lanes], if it has samples.
};

class ReadLedger;

// Owns a result until it is read or dropped. It must not outlive its runtime.
class PendingStep {
 public:
  // Whether there is something to read.
  explicit operator bool() const { return read_ != nullptr; }

 private:
  friend class ReadLedger;
  struct Release {
    ReadLedger* ledger;
    void operator()(OpenRead* read) const noexcept;
  };

  std::unique_ptr<OpenRead, Release> read_;
};

// Releases each ticket exactly once, and remembers those whose release failed.
class ReadLedger {
 public:
  explicit ReadLedger(OutputReader& reader) : reader_(reader) {}
  ~ReadLedger();
  ReadLedger(const ReadLedger&) = delete;
  ReadLedger& operator=(const ReadLedger&) = delete;

  // Fills in the ticket.
  PendingStep open(OpenRead read, const std::vector<DeviceRegion>& regions);
  // Throws std::logic_error if the handle is empty, or another ledger's.
  [[nodiscard]] const OpenRead& find(const PendingStep& pending) const;
  [[nodiscard]] int32_t open_count(bool prefill) const {
    return prefill ? open_prefills_ : open_steps_;
  }

  // Stops at the first release that fails again, and throws its error.
  void retry();
  // Throws std::logic_error, with the cause, while a release is outstanding.
  void require_clean() const;
  [[nodiscard]] bool clean() const { return failed_.empty(); }

 private:
  friend class PendingStep;
  void close(const OpenRead& read) noexcept;

  OutputReader& reader_;
  int32_t open_steps_ = 0;
  int32_t open_prefills_ = 0;
  std::vector<OutputReader::Ticket> failed_;
  std::string cause_;
};

}  // namespace lockstep::device
