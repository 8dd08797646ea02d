// Writes traces as JSON Lines. A file that cannot be written throws std::system_error.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "traces/trace.h"

namespace lockstep::traces {

// One line, without its ending.
std::string to_string(const Header& header);
std::string to_string(const Operation& operation);

// A whole file.
std::string to_string(const Trace& trace);

// A trace can name only files inside its folder. This copies an operation's tensor file there, if
// it has one, and names it from there. Writing to a file does so by itself.
Operation with_file_in(const std::filesystem::path& folder, Operation operation);

void write_trace(const std::filesystem::path& file, const Trace& trace);

// Flushes each line, so a crash loses only the line being written.
class TraceWriter {
 public:
  TraceWriter(const std::filesystem::path& file, const Header& header);

  void write(const Operation& operation);

  // Closes a recording with its last line. One that lacks it reads as cut off.
  void finish();

 private:
  void write_line(const std::string& line);

  std::filesystem::path file_;
  std::ofstream stream_;
  bool recording_;
};

}  // namespace lockstep::traces
