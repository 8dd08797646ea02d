#include "traces/writer.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <cerrno>
#include <charconv>
#include <concepts>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "traces/files/json.h"
#include "traces/files/lines.h"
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
  void put(const fs::path& file) { line_ += json_string(file.string()); }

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

uint64_t hash_of_content(const fs::path& file) {
  std::ifstream stream = open_input(file);
  std::string block(1 << 20, 0);
  uint64_t hash = 0;
  while (stream.read(block.data(), std::ssize(block)).gcount() > 0) {
    hash = XXH64(block.data(), stream.gcount(), hash);
  }
  return hash;
}

// Copies are named by content, so that no two share a name and none replaces another.
fs::path place_in(const fs::path& folder, const fs::path& tensors) {
  if (fs::equivalent(folder, fs::absolute(tensors).parent_path())) return tensors;
  fs::path copy = folder / fmt::format("{:016x}.safetensors", hash_of_content(tensors));
  if (fs::exists(copy) && fs::file_size(copy) == fs::file_size(tensors)) return copy;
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

Operation with_file_in(const fs::path& folder, Operation operation) {
  std::visit(
      [&](auto& op) {
        if constexpr (requires { op.file; }) op.file = place_in(folder, op.file).filename();
      },
      operation);
  return operation;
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
  write_line(to_string(with_file_in(fs::absolute(file_).parent_path(), operation)));
}

void TraceWriter::finish() {
  if (std::exchange(recording_, false)) write_line(end_line());
}

void TraceWriter::write_line(const std::string& line) {
  if (stream_ << line << '\n' << std::flush) return;
  throw std::system_error(errno, std::generic_category(), "cannot write " + file_.string());
}

}  // namespace lockstep::traces
