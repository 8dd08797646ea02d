// What each format gives `open_trace`.
#pragma once

#include <functional>
#include <memory>

#include "traces/reader.h"
#include "traces/trace.h"

namespace lockstep::traces {

class FileSource : public TraceSource {
 public:
  // Adds the format, the notes and whether the file is cut off. Call it after the last operation.
  virtual void describe(Survey& survey) const = 0;
};

// Starts a pass over the file.
using Opener = std::function<std::unique_ptr<FileSource>()>;

}  // namespace lockstep::traces
