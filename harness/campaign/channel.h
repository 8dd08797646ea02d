// Messages between lockstep and its workers. Both ends are one program, so they need no version.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lockstep::campaign {

// Where a worker finds its end of the channel.
inline constexpr int kWorkerDescriptor = 3;

enum class MessageType : uint8_t {
  // Jobs.
  kCase,      // number: the index in the campaign
  kFile,      // number: the index among the files on the command line
  kTrace,     // text: a whole trace
  kGenerate,  // number: the index of a variant's case; the reply is a kTrace
  kTensors,   // text: a whole trace; the reply is a kBytes, with the launch that fails
  kLaunch,    // text: a launch to repeat on another device; likewise
  kIdentify,  // the reply is a kBytes, which says what card the worker has
  kProbe,     // text: a job of `qualify`; the reply is a kBytes
  kCoverage,  // and the profile, of all the jobs so far
  // From a worker, during a job.
  kTotal,     // number: how much work the job holds
  kProgress,  // number: how much of it is done
  // From a worker, to end a job.
  kReport,     // text: report.json; number: 1 if the process can run nothing more
  kBytes,      // text: what was asked for
  kBadInput,   // text: the cause
  kNoBackend,  // text: why no job can run
  // What `Worker` says in its place.
  kCrashed,  // text: how it died
  kHung,     // text: for how long
};

struct Message {
  MessageType type = MessageType::kCase;
  uint64_t number = 0;
  std::string text;
};

// One end of a stream socket, which it owns.
class Channel {
 public:
  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // If the other end has gone, the message is dropped, and `closed` will tell.
  void send(const Message& message);

  // Null once the other end has gone.
  std::optional<Message> receive();
  // Null also while no whole message has arrived.
  std::optional<Message> try_receive();

  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  std::optional<Message> receive_with(int flags);
  std::optional<Message> take_buffered();

  int descriptor_;
  std::string buffer_;
  bool closed_ = false;
};

}  // namespace lockstep::campaign
