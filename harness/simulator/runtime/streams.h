#pragma once

#include <driver_types.h>

#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "harness/simulator/runtime/graph.h"
#include "harness/simulator/runtime/handles.h"
#include "harness/simulator/runtime/scheduler.h"

namespace lockstep::sim::runtime {

struct Stream;

struct Capture {
  uint64_t id = 0;
  const Stream* origin = nullptr;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusActive;  // None once it has ended
  Graph graph;

  // An illegal call spoils the capture, and fails.
  [[noreturn]] void invalidate(cudaError_t error);
};

// What the next operation of a stream comes after: in the queues, or in a graph being captured.
struct Position {
  VectorClock clock;
  std::shared_ptr<Capture> capture;
  std::vector<NodeId> nodes;
};

struct Stream {
  int number = Origin::kDefaultStream;
  int device = 0;
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  std::optional<TrackId> track;  // from its first work
  Position position;

  [[nodiscard]] bool is_legacy() const { return number == Origin::kDefaultStream; }
  [[nodiscard]] bool is_blocking() const { return (flags & cudaStreamNonBlocking) == 0; }
  // For calls that cannot be part of a graph.
  void refuse_if_captured() const {
    if (position.capture) position.capture->invalidate(cudaErrorStreamCaptureUnsupported);
  }
};

struct Event {
  int device = 0;
  unsigned flags = cudaEventDefault;
  bool recorded = false;
  uint64_t recorded_at = 0;  // in API calls, the simulator's only measure of time
  Position position;
};

// Streams and events, and the order that they and the default stream's rules put work in.
class Streams {
 public:
  Streams(Scheduler& scheduler, int device_count);

  cudaStream_t create(int number, unsigned flags, int priority);
  void destroy(cudaStream_t handle);
  // Any handle, including the two kinds of default stream of the current device.
  Stream& at(cudaStream_t handle);

  // Work goes between these two. Both apply the legacy default stream's implicit order.
  void begin_work(Stream& stream);
  void end_work(const Stream& stream);
  TrackId track_of(Stream& stream);
  // Everything that has been queued on a device.
  [[nodiscard]] const VectorClock& queued_on(int device) const { return devices_[device].queued; }
  // A graph may put work on other devices than its stream's.
  void add_queued(int device, const VectorClock& work) { devices_[device].queued.join(work); }
  // All later work on a device, and any wait for the device, comes after `clock`.
  void hold_until(int device, const VectorClock& clock);

  void record(Event& event, Stream& stream);
  void wait_for(Stream& stream, const Event& event);
  // What the host waits for or polls. These refuse what is being captured.
  const VectorClock& work_of(Stream& stream);
  const VectorClock& work_of(const Event& event);
  const VectorClock& work_of_device(int device);

  void begin_capture(Stream& stream, cudaStreamCaptureMode mode);
  // The capture is over even if this throws, unless the stream or the thread was the wrong one.
  Graph end_capture(Stream& stream);
  void capture(Stream& stream, Work work, const Origin& origin);
  // For calls that a capture would not replay, such as cudaMalloc.
  void refuse_if_capturing();
  // The capture that any use of a device's legacy stream would depend on.
  [[nodiscard]] Capture* blocking_capture(int device) const;

  void destroy_all_on(int device);

  Handles<cudaStream_t, Stream> created;
  Handles<cudaEvent_t, Event> events;

 private:
  struct Device {
    Stream legacy;
    VectorClock queued;
    VectorClock blocking;  // the work of the streams that the legacy stream waits for
    VectorClock floor;     // what every stream waits for
  };

  void close(const std::shared_ptr<Capture>& capture);

  Scheduler& scheduler_;
  std::vector<Device> devices_;
  std::vector<Stream*> capturing_;
  uint64_t last_capture_id_ = 0;
};

}  // namespace lockstep::sim::runtime
