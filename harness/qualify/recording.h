// A recording is one file of JSON lines: the card, an answer for each probe, and a digest of all.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "harness/qualify/probe.h"

struct gzFile_s;

namespace lockstep::qualify {

inline constexpr const char* kRecordingFile = "recording.jsonl.gz";
inline constexpr const char* kBenchFile = "bench.json";
inline constexpr const char* kPlotFile = "bench.svg";

struct Answer {
  std::string stage;
  std::string probe;
  Observation observation = {};
  std::string lost = {};  // Why there is no observation; empty if there is one.
};

struct Recording {
  Card card;
  std::map<std::pair<std::string, std::string>, Answer> answers;  // By stage and probe.
  std::string flaw;  // Why it cannot be trusted to be whole; empty if it can.
};

// Throws std::invalid_argument if the folder has a file that a recording would replace.
void require_room_for_recording(const std::filesystem::path& folder);

// Each line is on the disk, and can be read, once `add` returns. It throws std::system_error.
class RecordingWriter {
 public:
  RecordingWriter(const std::filesystem::path& folder, const Card& card);

  void add(const Answer& answer);
  void finish();

 private:
  void write(const std::string& line);

  std::filesystem::path path_;
  std::shared_ptr<gzFile_s> file_;
  uint64_t digest_ = 0;
};

// Throws traces::InputError, which names the line and the cause.
Recording read_recording(const std::filesystem::path& folder);

}  // namespace lockstep::qualify
