// The scheduler: requests over lanes and pages. docs/internals/engine.md describes its policies.
//
// Every decision follows from the sequence of operations alone, never from timing. Bad arguments
// throw std::invalid_argument. A failed CUDA call throws CudaError; no request loses state, and the
// operation can be tried again. One thread drives an engine, with its first device current.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/cache/kv_pool.h"
#include "device/cache/page_order.h"
#include "device/engine/observer.h"
#include "device/engine/operations.h"
#include "device/engine/settings.h"
#include "model/config.h"
#include "model/weights.h"

namespace lockstep::device {

// What an embedding program may supply. Each has a default.
struct EngineSeams {
  PageOrder page_order;               // Ascending.
  std::function<uint64_t()> entropy;  // The system's. Asked once in each admit and fork that acts.
  Observer* observer = nullptr;       // Must outlive the engine.
  int32_t multiprocessors = 0;        // The device's. Launches are planned as for this many.
};

class Engine {
 public:
  // The vocabulary is sharded over `devices`; everything else lives on the first. The weights are
  // uploaded, and need not outlive the call.
  Engine(const model::ModelConfig& model, const model::Weights& weights, model::Profile profile,
         const EngineSettings& settings, const std::vector<int>& devices = {0},
         EngineSeams seams = {});
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // ---- Each operation says whether it did anything. One on an absent request does nothing. A
  // request is present until it is retired, or its last output has been submitted. ----

  // Queues a request for a lane and pages. Does nothing if the id is present; the engine forgets
  // ids that have left. Throws if the request never fits (see `why_never_fits`).
  bool admit(RequestId request, std::span<const int32_t> prompt, int32_t max_output,
             const model::SamplingParams& sampling);

  // Queues a child that starts with the parent's tokens, submitted outputs included, and returns
  // how many those are. For the penalties, prompt stays prompt and output stays output. The child
  // draws `max_output` more. Throws if it never fits.
  std::optional<int32_t> fork(RequestId parent, RequestId child, int32_t max_output,
                              const model::SamplingParams& sampling);

  // Guesses the tokens that follow those which the request has submitted. Its next decode verifies
  // up to `max_drafts` of them, in place of the n-gram drafter's. No guess changes a bit of any
  // output: a right one saves a step.
  bool draft(RequestId request, std::span<const int32_t> tokens);

  // Submits prompt rows, and one decode row for each request that is past its prompt. If any has
  // drafts, it waits for their verdict. Does something exactly when `can_advance`.
  bool step();

  // Swaps a request that has a lane with whatever is in `slot`, which must be below `lanes`.
  bool remap(RequestId request, int32_t slot);
  // Moves the requests that have lanes down to the lowest slots, in their order.
  bool compact();

  // Cancels a request in any state. Outputs that were already submitted still arrive.
  bool retire(RequestId request);

  // Returns how many outputs this request has submitted (a child counts from its fork): the new
  // parameters apply from the next. A request whose seed is taken away draws from its entropy.
  std::optional<int32_t> update(RequestId request, const model::SamplingParams& sampling);

  // Takes away the lane and the pages, until `resume`. An offload that the host pool has no room
  // for becomes a recompute.
  bool preempt(RequestId request, Preemption how);
  bool resume(RequestId request);

  // Runs a decode step that counts no token and advances no stream.
  bool warm_up();
  // Drops every cached prefix that no request holds.
  bool evict();
  bool use_graphs(bool on);

  // ---- Results. ----

  // Whether some request is neither finished nor preempted until a `resume`.
  [[nodiscard]] bool can_advance() const;
  // Waits for everything in flight, on every stream.
  void flush();
  // The outputs that have arrived since the last call, in the order of their steps. Never waits.
  std::vector<Output> take_outputs();

  // ---- Inspection. None of these touches the device. ----

  // A present request's prompt and submitted outputs: what a fork would start with.
  [[nodiscard]] std::optional<int32_t> length(RequestId request) const;
  // The requests that wait for a `resume`, in ascending order.
  [[nodiscard]] std::vector<RequestId> preempted() const;

  // The engine never clears the pool, and touches only pages that it has handed out. Whoever
  // writes to the pool must synchronise before the next step.
  [[nodiscard]] const PoolViews<DeviceView>& pool() const;
  // Every page that has ever been handed out, in order of first use.
  [[nodiscard]] std::vector<PageId> pages_handed_out() const;

  // What is wrong with the bookkeeping, a sentence each. Every page must be free, cached or owned,
  // counts must match owners, and the host pool must balance.
  [[nodiscard]] std::vector<std::string> audit() const;

  // How often each named situation has occurred. Every name is there, also at zero.
  [[nodiscard]] std::map<std::string, uint64_t> counters() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep::device
