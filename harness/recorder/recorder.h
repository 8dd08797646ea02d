// Turns a live engine's activity into a trace that `lockstep replay` can check.
#pragma once

#include <exception>
#include <functional>
#include <string>
#include <unordered_map>

#include "device/engine/observer.h"
#include "device/engine/settings.h"
#include "harness/recorder/id_set.h"
#include "traces/trace.h"

namespace lockstep::recorder {

device::EngineSettings engine_settings(const traces::EngineSettings& settings);

// Of the current device. A simulated one says so.
std::string device_name();

// Makes the header of a recording on the current device from that of the run.
traces::Header recording_header(traces::Header header);

class Recorder final : public device::Observer {
 public:
  using Sink = std::function<void(const traces::Operation&)>;

  // Tensors are copied out and digested only if the scenario says to observe.
  Recorder(const traces::Scenario& scenario, Sink sink);

  [[nodiscard]] bool wants_tensors() const override { return observe_; }
  void on_operation(const device::Operation& operation) override;
  void on_tensors(const device::RowTensors& row) override;
  void on_output(const device::Output& output) override;

  // A request id that comes again, or a sink that throws, stops the recording but not the engine.
  // This throws that error, so call it before you mark the recording as whole.
  void rethrow_failure() const;

 private:
  void write(const traces::Operation& operation);

  model::ElementType element_;
  bool observe_;
  Sink sink_;
  IdSet used_ids_;
  std::exception_ptr failure_;
  std::unordered_map<device::RequestId, uint64_t> tensor_digests_;  // Of outputs about to arrive.
};

}  // namespace lockstep::recorder
