#include "harness/simulator/runtime/streams.h"

#include <algorithm>
#include <utility>

#include "harness/simulator/runtime/thread_state.h"

namespace lockstep::sim::runtime {

void Capture::invalidate(cudaError_t error) {
  status = cudaStreamCaptureStatusInvalidated;
  throw ApiError{error};
}

Streams::Streams(Scheduler& scheduler, int device_count)
    : scheduler_(scheduler), devices_(device_count) {
  for (int device = 0; device < device_count; ++device) devices_[device].legacy.device = device;
}

cudaStream_t Streams::create(int number, unsigned flags, int priority) {
  return created.add(
      {.number = number, .device = this_thread().device, .flags = flags, .priority = priority});
}

void Streams::destroy(cudaStream_t handle) {
  Stream& stream = created.at(handle);
  if (const auto capture = stream.position.capture; capture && capture->origin == &stream) {
    close(capture);
  }
  std::erase(capturing_, &stream);
  if (stream.track) scheduler_.release_track(*stream.track);
  created.remove(handle);
}

void Streams::destroy_all_on(int device) {
  std::vector<cudaStream_t> handles;
  for (const auto& [handle, stream] : created.objects) {
    if (stream.device == device) handles.push_back(handle);
  }
  for (cudaStream_t handle : handles) destroy(handle);
  std::erase_if(events.objects, [&](const auto& entry) { return entry.second.device == device; });
}

Stream& Streams::at(cudaStream_t handle) {
  ThreadState& thread = this_thread();
  if (handle == nullptr || handle == cudaStreamLegacy) return devices_[thread.device].legacy;
  if (handle != cudaStreamPerThread) return created.at(handle);
  cudaStream_t& own = thread.own_streams.at(thread.device);
  if (!created.objects.contains(own)) own = create(Origin::kPerThreadStream, cudaStreamDefault, 0);
  return created.at(own);
}

void Streams::begin_work(Stream& stream) {
  const Device& device = devices_[stream.device];
  VectorClock& clock = stream.position.clock;
  clock.join(device.floor);
  if (stream.is_legacy()) {
    if (Capture* capture = blocking_capture(stream.device)) {
      capture->invalidate(cudaErrorStreamCaptureImplicit);
    }
    clock.join(device.blocking);
  } else if (stream.is_blocking()) {
    clock.join(device.legacy.position.clock);
  }
}

void Streams::end_work(const Stream& stream) {
  Device& device = devices_[stream.device];
  device.queued.join(stream.position.clock);
  if (stream.is_blocking()) device.blocking.join(stream.position.clock);
}

TrackId Streams::track_of(Stream& stream) {
  if (!stream.track) stream.track = scheduler_.acquire_track(stream.position.clock);
  return *stream.track;
}

void Streams::hold_until(int device, const VectorClock& clock) {
  devices_[device].floor.join(clock);
  devices_[device].queued.join(clock);
}

void Streams::record(Event& event, Stream& stream) {
  require(event.device == stream.device, cudaErrorInvalidResourceHandle);
  if (const auto& capture = stream.position.capture) {
    require(capture->status == cudaStreamCaptureStatusActive, cudaErrorStreamCaptureInvalidated);
  } else {
    begin_work(stream);
    end_work(stream);
  }
  event.recorded = true;
  event.position = stream.position;
}

void Streams::wait_for(Stream& stream, const Event& event) {
  Position& position = stream.position;
  const std::shared_ptr<Capture>& capture = event.position.capture;
  if (!capture) {
    if (position.capture) {
      if (event.recorded) position.capture->invalidate(cudaErrorStreamCaptureIsolation);
      return;
    }
    begin_work(stream);
    position.clock.join(event.position.clock);
    end_work(stream);
    return;
  }
  require(capture->status != cudaStreamCaptureStatusNone);
  require(capture->status == cudaStreamCaptureStatusActive, cudaErrorStreamCaptureInvalidated);
  if (stream.is_legacy()) capture->invalidate(cudaErrorStreamCaptureImplicit);
  if (!position.capture) {
    position.capture = capture;
    capturing_.push_back(&stream);
  } else if (position.capture != capture) {
    position.capture->status = cudaStreamCaptureStatusInvalidated;
    capture->invalidate(cudaErrorStreamCaptureMerge);
  }
  for (const NodeId node : event.position.nodes) {
    if (std::ranges::count(position.nodes, node) == 0) position.nodes.push_back(node);
  }
}

const VectorClock& Streams::work_of(Stream& stream) {
  stream.refuse_if_captured();
  if (stream.is_legacy()) begin_work(stream);
  refuse_if_capturing();
  return stream.position.clock;
}

const VectorClock& Streams::work_of(const Event& event) {
  if (const auto& capture = event.position.capture) {
    require(capture->status != cudaStreamCaptureStatusNone);
    capture->invalidate(cudaErrorCapturedEvent);
  }
  refuse_if_capturing();
  return event.position.clock;
}

const VectorClock& Streams::work_of_device(int device) {
  for (const Stream* stream : capturing_) {
    if (stream->device == device) {
      stream->position.capture->invalidate(cudaErrorStreamCaptureUnsupported);
    }
  }
  return queued_on(device);
}

void Streams::begin_capture(Stream& stream, cudaStreamCaptureMode mode) {
  require(!stream.is_legacy(), cudaErrorStreamCaptureUnsupported);
  require(!stream.position.capture, cudaErrorIllegalState);
  stream.position.capture =
      std::make_shared<Capture>(Capture{.id = ++last_capture_id_,
                                        .origin = &stream,
                                        .mode = mode,
                                        .thread = std::this_thread::get_id()});
  capturing_.push_back(&stream);
}

void Streams::close(const std::shared_ptr<Capture>& capture) {
  capture->status = cudaStreamCaptureStatusNone;
  std::erase_if(capturing_, [&](Stream* stream) {
    if (stream->position.capture != capture) return false;
    stream->position.capture.reset();
    stream->position.nodes.clear();
    return true;
  });
}

Graph Streams::end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.position.capture;
  require(capture != nullptr, cudaErrorIllegalState);
  if (capture->origin != &stream) capture->invalidate(cudaErrorStreamCaptureUnmatched);
  require(capture->mode == cudaStreamCaptureModeRelaxed ||
              capture->thread == std::this_thread::get_id(),
          cudaErrorStreamCaptureWrongThread);
  const bool valid = capture->status == cudaStreamCaptureStatusActive;
  const bool joined = capture->graph.ends_in(stream.position.nodes);
  close(capture);
  require(valid, cudaErrorStreamCaptureInvalidated);
  require(joined, cudaErrorStreamCaptureUnjoined);
  return std::move(capture->graph);
}

void Streams::capture(Stream& stream, Work work, const Origin& origin) {
  Position& position = stream.position;
  require(position.capture->status == cudaStreamCaptureStatusActive,
          cudaErrorStreamCaptureInvalidated);
  position.nodes = {position.capture->graph.add({.work = std::move(work),
                                                 .origin = origin,
                                                 .device = stream.device,
                                                 .dependencies = position.nodes})};
}

void Streams::refuse_if_capturing() {
  const cudaStreamCaptureMode own_mode = this_thread().capture_mode;
  if (own_mode == cudaStreamCaptureModeRelaxed) return;
  for (const Stream* stream : capturing_) {
    Capture& capture = *stream->position.capture;
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != cudaStreamCaptureModeRelaxed
                             : capture.mode == cudaStreamCaptureModeGlobal &&
                                   own_mode == cudaStreamCaptureModeGlobal;
    if (forbids) capture.invalidate(cudaErrorStreamCaptureUnsupported);
  }
}

Capture* Streams::blocking_capture(int device) const {
  for (const Stream* stream : capturing_) {
    if (stream->device == device && stream->is_blocking()) return stream->position.capture.get();
  }
  return nullptr;
}

}  // namespace lockstep::sim::runtime
