// Azure and BurstGPT: a table of arrival times and token counts.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "traces/files/cells.h"
#include "traces/files/csv.h"
#include "traces/importers/requests.h"
#include "traces/limits.h"

namespace lockstep::traces {
namespace {

struct Format {
  const char* name;
  const char* time_column;
  const char* prompt_column;
  const char* output_column;
  double (*to_seconds)(Cell);
};

constexpr std::array kFormats{
    Format{"Azure", "TIMESTAMP", "ContextTokens", "GeneratedTokens", to_time},
    Format{"BurstGPT", "Timestamp", "Request tokens", "Response tokens", to_number}};

constexpr std::string_view kSeparators = ",;\t|";
constexpr int kMaxTitleLines = 20;
constexpr size_t kMaxTitleBytes = 1 << 16;

bool is_blank(const Cells& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return cell.empty(); });
}

class CsvRequests final : public RequestRows {
 public:
  explicit CsvRequests(const std::filesystem::path& file) : lines_(file) {
    std::vector<std::string> titles;
    for (int i = 0; i <= kMaxTitleLines; ++i) {
      const std::optional<std::string_view> line = lines_.next();
      if (!line) break;
      if (line->starts_with('{')) lines_.fail("JSON lines may have no other text above them");
      if (!lines_.locate([&] { return find_header(*line); })) {
        titles.emplace_back(line->substr(0, kMaxTitleBytes));
      } else if (std::ranges::any_of(titles, [&](const auto& title) { return is_row(title); })) {
        lines_.fail("a request stands above this header, where it would be taken for a title");
      } else {
        return;
      }
    }
    throw InputError(file, 1,
                     "the format is not recognised: it is not JSON lines (lockstep, Mooncake, "
                     "Bailian, flashinfer-bench) or safetensors, and has no CSV header with "
                     "ContextTokens (Azure) or Request tokens (BurstGPT)");
  }

  [[nodiscard]] std::string format() const override { return format_->name; }
  [[nodiscard]] const Lines& lines() const override { return lines_; }

  std::optional<Request> next() override {
    return lines_.locate([&]() -> std::optional<Request> {
      while (const std::optional<Cells> cells = next_cells()) {
        if (!is_blank(*cells)) return read(*cells);
      }
      return std::nullopt;
    });
  }

 private:
  // A quote that is left open may be a title's, or that of a heading which goes on in the next
  // line.
  bool find_header(std::string_view line) {
    for (const char separator : kSeparators) {
      separator_ = separator;
      std::string& open = unclosed_[separator];
      std::optional<Cells> cells = split_cells(open.append(line), separator);
      if (cells || std::ssize(open) > kMaxLineBytes) open.clear();
      if (!open.empty()) open += '\n';
      if (!cells) cells = split_cells(line, separator);
      if (cells && take_as_header(*std::move(cells))) return true;
    }
    return false;
  }

  [[nodiscard]] bool is_row(std::string_view line) const try {
    return read(split_cells(line, separator_).value_or(Cells())).prompt_tokens >= 0;
  } catch (const std::invalid_argument&) {
    return false;
  }

  bool take_as_header(Cells names) {
    columns_ = std::move(names);
    while (!columns_.empty() && columns_.back().empty()) columns_.pop_back();
    for (std::string& name : columns_) name = simplify(name);
    for (const Format& format : kFormats) {
      if (!find(format.prompt_column) && !find(format.output_column)) continue;
      format_ = &format;
      time_ = require(format.time_column);
      prompt_ = require(format.prompt_column);
      output_ = require(format.output_column);
      total_ = find("Total tokens");
      log_type_ = find("Log Type");
      return true;
    }
    return false;
  }

  [[nodiscard]] std::optional<size_t> find(const char* column) const {
    const std::string name = simplify(column);
    if (std::ranges::count(columns_, name) > 1) {
      throw std::invalid_argument(fmt::format("the column {} occurs twice", column));
    }
    const auto found = std::ranges::find(columns_, name);
    return found == columns_.end() ? std::nullopt : std::optional(found - columns_.begin());
  }

  [[nodiscard]] size_t require(const char* column) const {
    if (const std::optional<size_t> index = find(column)) return *index;
    throw std::invalid_argument(fmt::format("this {} header has no column {}", format(), column));
  }

  std::optional<Cells> next_cells() {
    std::string text;
    for (int i = 0; i < kMaxLinesPerRow && std::ssize(text) <= kMaxLineBytes; ++i) {
      const std::optional<std::string_view> line = lines_.next();
      if (!line && i == 0) return std::nullopt;
      if (!line) break;
      if (i == 0) row_start_ = lines_.number();
      text += *line;
      if (std::optional<Cells> cells = split_cells(text, separator_)) return cells;
      text += '\n';
    }
    throw std::invalid_argument(fmt::format("a quote in line {} is not closed", row_start_));
  }

  void check_whole(const Cells& cells) const {
    const bool short_row = cells.size() < columns_.size();
    if (short_row || !is_blank({cells.begin() + std::ssize(columns_), cells.end()})) {
      throw std::invalid_argument(fmt::format("the row has {} cells, but the header has {}{}",
                                              cells.size(), columns_.size(),
                                              short_row ? ": it may be cut off" : ""));
    }
    if (!lines_.unterminated() || log_type_ != cells.size() - 1) return;
    const std::string last = simplify(cells.back());
    for (const std::string_view whole : {"conversationlog", "apilog"}) {
      if (whole.starts_with(last) && whole != last) {
        throw std::invalid_argument("the row is cut off inside its Log Type");
      }
    }
  }

  [[nodiscard]] Request read(const Cells& cells) const {
    check_whole(cells);
    Request request{.arrival_seconds = format_->to_seconds({format_->time_column, cells[time_]}),
                    .prompt_tokens = to_count({format_->prompt_column, cells[prompt_]}),
                    .output_tokens = to_count({format_->output_column, cells[output_]})};
    // A failed request may count its tokens otherwise, and is not replayed anyway.
    if (total_ && request.prompt_tokens > 0 && request.output_tokens > 0) {
      const int64_t total = to_count({"Total tokens", cells[*total_]});
      if (total != request.prompt_tokens + request.output_tokens) {
        throw std::invalid_argument(fmt::format("Total tokens is {}, which is not {} + {}", total,
                                                request.prompt_tokens, request.output_tokens));
      }
    }
    return request;
  }

  Lines lines_;
  const Format* format_ = nullptr;
  char separator_ = ',';
  std::map<char, std::string> unclosed_;  // While the header is sought, for each separator.
  Cells columns_;                         // Simplified.
  size_t time_ = 0;
  size_t prompt_ = 0;
  size_t output_ = 0;
  std::optional<size_t> total_;
  std::optional<size_t> log_type_;
  int64_t row_start_ = 0;
};

}  // namespace

std::unique_ptr<RequestRows> open_csv_requests(const std::filesystem::path& file) {
  return std::make_unique<CsvRequests>(file);
}

}  // namespace lockstep::traces
