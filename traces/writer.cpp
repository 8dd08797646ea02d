#include "traces/writer.h"

#include <fmt/core.h>

#include <cerrno>
#include <charconv>
#include <concepts>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "traces/files/json.h"
#include "traces/format/schema.h"

namespace lockstep::traces {
namespace {

namespace fs = std::filesystem;

// Appends values to a line of JSON.
class Encoder {
 public:
  // A header spells out its defaults, so that it shows what can be edited. Operations omit them.
  Encoder(std::string start, bool with_defaults)
      : line_(std::move(start)), with_defaults_(with_defaults) {}

  // Adds the struct's fields to the object that is open, and closes it.
  template <typename T>
  void close_with(const T& object) {
    Fields<T> visit{*this, object};
    schema::fields<T>(visit);
    line_ += '}';
  }

  std::string take() { return std::move(line_); }

 private:
  template <typename T>
  struct Fields {
    Encoder& encoder;
    const T& object;

    void required(std::string_view name, auto member) {
      encoder.start_field(name);
      encoder.put(object.*member);
    }
    void optional(std::string_view name, auto member) {
      static const T defaults{};
      const bool is_default = object.*member == defaults.*member;
      if (!is_default || (encoder.with_defaults_ && has_text(object.*member)))
        required(name, member);
    }
  };

  template <typename T>
  static bool has_text(const T& value) {
    if constexpr (requires { value.has_value(); }) return value.has_value();
    if constexpr (requires { value.empty(); }) return !value.empty();
    return true;
  }

  void start_field(std::string_view name) {
    if (line_.back() != '{') line_ += ',';
    line_ += fmt::format("\"{}\":", name);
  }

  void put(bool value) { line_ += value ? "true" : "false"; }
  void put(double value) { line_ += fmt::format("{}", value); }
  void put(const std::string& text) { line_ += json_string(text); }
  void put(const fs::path& file) { line_ += json_string(file.filename().string()); }

  void put(std::integral auto value) {
    const bool exact = std::cmp_greater_equal(value, -kMaxExactInteger) &&
                       std::cmp_less_equal(value, kMaxExactInteger);
    line_ += exact ? std::to_string(value) : json_string(std::to_string(value));
  }

  // JSON is read through fp64, and on that road the shortest spelling can round to a neighbour.
  void put(float value) {
    const std::string shortest = fmt::format("{}", value);
    double wide = 0;
    std::from_chars(shortest.data(), shortest.data() + shortest.size(), wide);
    put(static_cast<float>(wide) == value ? wide : double{value});
  }

  template <typename T>
  void put(const std::optional<T>& value) {
    put(*value);
  }

  template <typename T>
  void put(const std::vector<T>& values) {
    line_ += '[';
    for (const T& value : values) {
      if (&value != values.data()) line_ += ',';
      put(value);
    }
    line_ += ']';
  }

  template <typename T>
  requires std::is_enum_v<T>
  void put(T value) { line_ += json_string(schema::names(value).at(static_cast<size_t>(value))); }

  template <typename T>
  requires std::is_aggregate_v<T>
  void put(const T& object) {
    if constexpr (std::is_same_v<T, Recipe>) {
      if (!object.given.empty()) throw std::logic_error("write the DumpedCall, not its tensors");
    }
    line_ += '{';
    close_with(object);
  }

  std::string line_;
  bool with_defaults_;
};

std::string end_line() { return fmt::format(R"({{"op":"{}"}})", schema::kEndName); }

// A trace can name only files beside it, so one that is written elsewhere takes a copy along.
fs::path place_beside(const fs::path& trace, const fs::path& tensors) {
  const fs::path folder = fs::absolute(trace).parent_path();
  if (fs::equivalent(folder, fs::absolute(tensors).parent_path())) return tensors;
  fs::path copy = folder / (trace.stem().string() + "." + tensors.filename().string());
  fs::remove(copy);
  fs::copy_file(tensors, copy);
  return copy;
}

}  // namespace

std::string to_string(const Header& header) {
  Encoder encoder(fmt::format(R"({{"format":"{}","version":{},"contract":{})", schema::kFormatName,
                              kFormatVersion, model::kContractVersion),
                  true);
  encoder.close_with(header);
  return encoder.take();
}

std::string to_string(const Operation& operation) {
  Encoder encoder(fmt::format(R"({{"op":"{}")", schema::kOperationNames.at(operation.index())),
                  false);
  std::visit([&](const auto& op) { encoder.close_with(op); }, operation);
  return encoder.take();
}

std::string to_string(const Trace& trace) {
  std::string text = to_string(trace.header) + '\n';
  for (const Operation& operation : trace.operations) text += to_string(operation) + '\n';
  if (!trace.header.recorded_on.empty()) text += end_line() + '\n';
  return text;
}

void write_trace(const fs::path& file, const Trace& trace) {
  TraceWriter writer(file, trace.header);
  for (const Operation& operation : trace.operations) writer.write(operation);
  writer.finish();
}

TraceWriter::TraceWriter(const fs::path& file, const Header& header)
    : file_(file), stream_(file, std::ios::binary), recording_(!header.recorded_on.empty()) {
  write_line(to_string(header));
}

void TraceWriter::write(const Operation& operation) {
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.file; }) {
          auto moved = op;
          moved.file = place_beside(file_, op.file);
          write_line(to_string(moved));
        } else {
          write_line(to_string(operation));
        }
      },
      operation);
}

void TraceWriter::finish() {
  if (std::exchange(recording_, false)) write_line(end_line());
}

void TraceWriter::write_line(const std::string& line) {
  if (stream_ << line << '\n' << std::flush) return;
  throw std::system_error(errno, std::generic_category(), "cannot write " + file_.string());
}

}  // namespace lockstep::traces
