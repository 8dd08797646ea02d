#include "device/runtime/pending_step.h"

#include <stdexcept>
#include <utility>

#include "device/runtime/cuda_scope.h"

namespace lockstep::device {

void PendingStep::Release::operator()(OpenRead* read) const noexcept {
  const std::unique_ptr<OpenRead> owned(read);
  ledger->close(*owned);
}

ReadLedger::~ReadLedger() {
  finish_quietly([this] { retry(); });
}

PendingStep ReadLedger::open(OpenRead read, const std::vector<DeviceRegion>& regions) {
  auto owned = std::make_unique<OpenRead>(std::move(read));
  owned->ticket = reader_.start(regions);
  ++(owned->prefill ? open_prefills_ : open_steps_);
  PendingStep pending;
  pending.read_ = {owned.release(), {.ledger = this}};
  return pending;
}

const OpenRead& ReadLedger::find(const PendingStep& pending) const {
  if (!pending) throw std::logic_error("there is no result to read: it was read, or never started");
  if (pending.read_.get_deleter().ledger != this) {
    throw std::logic_error("the result belongs to another runtime");
  }
  return *pending.read_;
}

void ReadLedger::close(const OpenRead& read) noexcept {
  --(read.prefill ? open_prefills_ : open_steps_);
  try {
    reader_.release(read.ticket);
  } catch (const std::exception& error) {
    failed_.push_back(read.ticket);
    cause_ = error.what();
  }
}

void ReadLedger::retry() {
  while (!failed_.empty()) {
    reader_.release(failed_.back());
    failed_.pop_back();
  }
}

void ReadLedger::require_clean() const {
  if (clean()) return;
  throw std::logic_error("no step can run until a clean-up, because a release failed: " + cause_);
}

}  // namespace lockstep::device
