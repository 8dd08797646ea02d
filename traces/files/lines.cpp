#include "traces/files/lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <sstream>
#include <system_error>
#include <utility>

#include "traces/files/json.h"
#include "traces/limits.h"

namespace lockstep::traces {

namespace fs = std::filesystem;

std::ifstream open_input(const fs::path& file) {
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (error) throw InputError(file, error.message());
  if (fs::is_directory(status)) throw InputError(file, "this is a folder, not a file");
  if (!fs::is_regular_file(status)) {
    throw InputError(file, "this is read more than once, so it must be a regular file");
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw InputError(file, std::generic_category().message(errno));
  return stream;
}

fs::path resolve_inside(const fs::path& folder, const std::string& name) {
  std::error_code error;
  const fs::path root = fs::canonical(folder.empty() ? "." : folder, error);
  // Dots go first: weakly_canonical would follow no link in "missing/../link".
  fs::path file = (root / name).lexically_normal();
  if (!error) file = fs::weakly_canonical(file, error);
  if (error) throw std::invalid_argument(fmt::format("{}: {}", excerpt(name), error.message()));
  const bool inside = std::ranges::mismatch(root, file).in1 == root.end();
  if (!inside || name.find('\0') != std::string::npos) {
    throw std::invalid_argument(fmt::format("{} is outside the trace's folder", excerpt(name)));
  }
  return file;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string simplify(std::string_view name) {
  std::string simple;
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0) simple += static_cast<char>(std::tolower(c));
  }
  return simple;
}

Lines::Lines(const fs::path& file)
    : name_(file), stream_(std::make_unique<std::ifstream>(open_input(file))) {}

Lines::Lines(std::string name, std::string_view text)
    : name_(std::move(name)), stream_(std::make_unique<std::istringstream>(std::string(text))) {}

void Lines::fail(const std::string& cause) const {
  throw InputError(name_, std::max<int64_t>(number_, 1), cause);
}

bool Lines::read_line() {
  constexpr int kEnd = std::char_traits<char>::eof();
  std::streambuf& bytes = *stream_->rdbuf();
  if (bytes.sgetc() == kEnd) return false;
  ++number_;
  line_.clear();
  int c = bytes.sbumpc();
  for (; c != kEnd && c != '\n' && c != '\r'; c = bytes.sbumpc()) {
    if (std::ssize(line_) == kMaxLineBytes) {
      fail(fmt::format("the line is longer than {} MiB, the limit", kMaxLineBytes >> 20));
    }
    line_ += static_cast<char>(c);
  }
  if (c == '\r' && bytes.sgetc() == '\n') bytes.sbumpc();
  unterminated_ = c == kEnd;
  return true;
}

std::optional<std::string_view> Lines::next() {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  while (read_line()) {
    if (line_.starts_with(kByteOrderMark)) line_.erase(0, kByteOrderMark.size());
    if (number_ == 1 && line_.find('\0') != std::string::npos) {
      fail("this is not UTF-8 text; if it is UTF-16, compressed or a workbook, convert it first");
    }
    if (!trim(line_).empty()) return line_;
  }
  return std::nullopt;
}

}  // namespace lockstep::traces
