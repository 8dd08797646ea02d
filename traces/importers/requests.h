// What every serving trace comes down to: a list of requests.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "traces/files/json.h"
#include "traces/files/lines.h"

namespace lockstep::traces {

struct Request {
  double arrival_seconds = 0;
  int64_t prompt_tokens = 0;
  int64_t output_tokens = 0;
  std::vector<uint64_t> blocks;  // Empty if the format has no block ids.
  int32_t block_size = 0;
};

class RequestRows {
 public:
  virtual ~RequestRows() = default;
  [[nodiscard]] virtual std::string format() const = 0;

  // At the latest row.
  [[nodiscard]] virtual const Lines& lines() const = 0;

  // Throws InputError.
  virtual std::optional<Request> next() = 0;
};

// Mooncake's and Bailian's JSON lines.
bool is_request_row(const Json& first_line);
std::unique_ptr<RequestRows> open_json_requests(const std::filesystem::path& file);

// Azure's and BurstGPT's CSV. Throws InputError if the file has neither header.
std::unique_ptr<RequestRows> open_csv_requests(const std::filesystem::path& file);

}  // namespace lockstep::traces
