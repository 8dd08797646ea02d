// Reads a lockstep trace.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "traces/files/json.h"
#include "traces/files/lines.h"
#include "traces/files/source.h"

namespace lockstep::traces {

class NativeSource final : public FileSource {
 public:
  // `folder` holds the tensor files that the trace may name.
  NativeSource(Lines lines, std::filesystem::path folder);

  [[nodiscard]] const Header& header() const override { return header_; }
  std::optional<Operation> next() override;
  void describe(Survey& survey) const override;

 private:
  [[nodiscard]] bool is_recording() const { return !header_.recorded_on.empty(); }
  std::optional<Operation> read(std::string_view line);
  void attach_files(Operation& operation) const;

  Lines lines_;
  std::filesystem::path folder_;
  Header header_;
  int64_t last_whole_line_ = 0;
  bool ended_ = false;
};

}  // namespace lockstep::traces
