#include "harness/qualify/words.h"

#include <fmt/format.h>
#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace lockstep::qualify {
namespace {

constexpr int8_t kWhole = INT8_MIN;

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string replaced(std::string text, std::string_view what, std::string_view with) {
  for (size_t at = 0; (at = text.find(what, at)) != std::string::npos; at += with.size()) {
    text.replace(at, what.size(), with);
  }
  return text;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string to_hex(std::span<const uint64_t> words) {
  return fmt::format("{:x}", fmt::join(words, " "));
}

Words from_hex(std::string_view text) {
  Words words;
  for (const std::string_view part : split(text)) {
    const char* const last = part.data() + part.size();
    const auto [end, error] = std::from_chars(part.begin(), last, words.emplace_back(), 16);
    if (error != std::errc() || end != last) throw std::invalid_argument("a number is not in hex");
  }
  return words;
}

Words from_hex(std::string_view text, size_t count) {
  Words words = from_hex(text);
  if (words.size() == count) return words;
  throw std::invalid_argument(fmt::format("{} numbers stand for {}", words.size(), count));
}

// A step is one signed byte, or else kWhole and then the four bytes of the result itself. The first
// word is the size in bytes of the rest, which are those steps compressed.
std::string pack(std::span<const uint32_t> results) {
  constexpr int kLevel = 14;
  std::vector<int8_t> steps;
  uint32_t last = 0;
  for (const uint32_t result : results) {
    const auto step = static_cast<int32_t>(result - std::exchange(last, result));
    const bool is_short = step > kWhole && step <= INT8_MAX;
    steps.push_back(is_short ? static_cast<int8_t>(step) : kWhole);
    if (is_short) continue;
    steps.resize(steps.size() + sizeof result);
    std::memcpy(&steps[steps.size() - sizeof result], &result, sizeof result);
  }
  const size_t room = ZSTD_compressBound(steps.size());
  Words words(2 + room / sizeof(uint64_t));
  words[0] = ZSTD_compress(&words[1], room, steps.data(), steps.size(), kLevel);
  if (ZSTD_isError(words[0]) != 0) throw std::runtime_error(ZSTD_getErrorName(words[0]));
  return to_hex(std::span(words).first(2 + words[0] / sizeof(uint64_t)));
}

std::vector<uint32_t> unpack(std::string_view text, size_t most) {
  const Words words = from_hex(text);
  std::vector<int8_t> steps(most * (1 + sizeof(uint32_t)));
  const bool is_whole = words.size() >= 2 && words[0] / sizeof(uint64_t) == words.size() - 2;
  const size_t size =
      is_whole ? ZSTD_decompress(steps.data(), steps.size(), &words[1], words[0]) : 0;
  std::vector<uint32_t> results;
  size_t at = 0;
  for (uint32_t last = 0; ZSTD_isError(size) == 0 && at < size && results.size() < most;) {
    const int8_t step = steps[at++];
    last += static_cast<uint32_t>(step);
    if (step == kWhole)
      std::memcpy(&last, &steps[std::exchange(at, at + sizeof last)], sizeof last);
    results.push_back(last);
  }
  if (!is_whole || at != size) throw std::invalid_argument("packed results are damaged");
  return results;
}

uint64_t digest_of(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed) & UINT32_MAX;
}

}  // namespace lockstep::qualify
