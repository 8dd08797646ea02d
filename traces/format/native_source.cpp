#include "traces/format/native_source.h"

#include <fmt/core.h>

#include <utility>

#include "traces/dumped_call.h"
#include "traces/expected.h"
#include "traces/format/decode.h"
#include "traces/format/schema.h"
#include "traces/validate.h"

namespace lockstep::traces {

NativeSource::NativeSource(Lines lines, std::filesystem::path folder)
    : lines_(std::move(lines)), folder_(std::move(folder)) {
  const std::optional<std::string_view> first = lines_.next();
  if (!first) lines_.fail("the file is empty");
  lines_.locate([&] {
    header_ = decode_header(Json::parse(*first));
    validate(header_);
  });
  last_whole_line_ = lines_.number();
}

std::optional<Operation> NativeSource::next() {
  while (const std::optional<std::string_view> line = lines_.next()) {
    if (ended_) lines_.fail("the recording has already ended");
    if (auto operation = lines_.locate([&] { return read(*line); })) return operation;
  }
  return std::nullopt;
}

// Gives nothing for a recording's last line, whether that is its end or was cut by a crash.
std::optional<Operation> NativeSource::read(std::string_view line) {
  std::optional<Json> json;
  try {
    json = Json::parse(line);
  } catch (const JsonSyntaxError&) {
    if (is_recording() && lines_.unterminated()) return std::nullopt;
    throw;
  }
  last_whole_line_ = lines_.number();
  if (json->at("op").to_text() == schema::kEndName) {
    if (json->keys().size() > 1) json->refuse("the last line of a recording has no other field");
    ended_ = true;
    return std::nullopt;
  }
  Operation operation = decode_operation(*json);
  validate(operation, header_);
  attach_files(operation);
  return operation;
}

void NativeSource::attach_files(Operation& operation) const {
  if (auto* dumped = std::get_if<DumpedCall>(&operation)) {
    dumped->file = resolve_inside(folder_, dumped->file);
    check_tensors(*dumped);
  } else if (auto* expected = std::get_if<Expected>(&operation)) {
    expected->file = resolve_inside(folder_, expected->file);
    check_tensors(*expected, header_.scenario->model.vocabulary);
  }
}

void NativeSource::describe(Survey& survey) const {
  survey.format = schema::kFormatName;
  survey.cut_off = is_recording() && !ended_;
  if (!survey.cut_off) return;
  survey.notes.push_back(
      fmt::format("the recording is cut off: it is replayed up to line {}, its last whole one",
                  last_whole_line_));
}

}  // namespace lockstep::traces
