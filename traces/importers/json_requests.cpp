// Mooncake and Bailian: one request a line, with an id for each block of its prompt.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "traces/importers/requests.h"

namespace lockstep::traces {
namespace {

struct Format {
  const char* name;
  int32_t block_size;
  double seconds_per_tick;
};

constexpr Format kMooncake{.name = "Mooncake", .block_size = 512, .seconds_per_tick = 1e-3};
constexpr Format kBailian{.name = "Bailian", .block_size = 16, .seconds_per_tick = 1};

// A row whose fields are found in any letter case.
class Row {
 public:
  explicit Row(Json json) : json_(std::move(json)) {
    for (const std::string& key : json_.keys()) keys_.emplace(simplify(key), key);
  }

  [[nodiscard]] bool has(const std::string& name) const { return keys_.contains(simplify(name)); }

  [[nodiscard]] Json at(const std::string& name) const {
    const std::string simple = simplify(name);
    if (keys_.count(simple) > 1) throw std::invalid_argument("the field " + name + " occurs twice");
    const auto key = keys_.find(simple);
    return json_.at(key == keys_.end() ? name : key->second);
  }

 private:
  Json json_;
  std::multimap<std::string, std::string> keys_;
};

class JsonRequests final : public RequestRows {
 public:
  explicit JsonRequests(const std::filesystem::path& file) : lines_(file) {}

  [[nodiscard]] std::string format() const override { return format_->name; }
  [[nodiscard]] const Lines& lines() const override { return lines_; }

  std::optional<Request> next() override {
    const std::optional<std::string_view> line = lines_.next();
    if (!line) return std::nullopt;
    return lines_.locate([&] { return read(Row(Json::parse(*line))); });
  }

 private:
  Request read(const Row& row) {
    if (format_ == nullptr) format_ = row.has("chat_id") ? &kBailian : &kMooncake;
    Request request{.arrival_seconds = row.at("timestamp").to_double() * format_->seconds_per_tick,
                    .prompt_tokens = row.at("input_length").to_uint32(),
                    .output_tokens = row.at("output_length").to_uint32(),
                    .block_size = format_->block_size};
    if (request.prompt_tokens == 0) return request;

    const Json ids = row.at("hash_ids");
    const size_t needed = (request.prompt_tokens + request.block_size - 1) / request.block_size;
    if (ids.size() != needed) {
      throw std::invalid_argument(
          fmt::format("hash_ids has {} ids, but {} tokens make {} of {}'s {}-token blocks",
                      ids.size(), request.prompt_tokens, needed, format(), request.block_size));
    }
    for (size_t i = 0; i < needed; ++i) request.blocks.push_back(ids.element(i).to_uint64());
    return request;
  }

  Lines lines_;
  const Format* format_ = nullptr;  // The first row decides.
};

}  // namespace

bool is_request_row(const Json& first_line) {
  const Row row(first_line);
  return row.has("hash_ids") || row.has("input_length");
}

std::unique_ptr<RequestRows> open_json_requests(const std::filesystem::path& file) {
  return std::make_unique<JsonRequests>(file);
}

}  // namespace lockstep::traces
