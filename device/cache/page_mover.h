// What the page bookkeeping asks of the device. No call blocks the host. One that throws has left
// nothing in flight.
#pragma once

#include <cstdint>
#include <span>

namespace lockstep::device {

struct PageMove {
  int32_t from = 0;
  int32_t to = 0;
  int32_t token_count = 0;  // Only written tokens move.
};

// "Compute" is the stream that runs the steps.
class PageMover {
 public:
  virtual ~PageMover() = default;

  // Between device pages, as part of compute.
  virtual void copy(const PageMove& move) = 0;
  // To host pages, after the compute so far.
  virtual void offload(std::span<const PageMove> moves) = 0;
  // From host pages, after the compute and the offloads so far.
  virtual void restore(std::span<const PageMove> moves) = 0;

  // Later compute follows the offloads, or the restores, so far.
  virtual void follow_offloads() = 0;
  virtual void follow_restores() = 0;
};

}  // namespace lockstep::device
