// Numbers as a recording spells them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::qualify {

using Words = std::vector<uint64_t>;

std::vector<std::string_view> split(std::string_view text, char separator = ' ');
std::string replaced(std::string text, std::string_view what, std::string_view with);
bool contains(std::string_view text, std::string_view part);

// In hex, with spaces between. Reading throws std::invalid_argument unless there are `count`.
std::string to_hex(std::span<const uint64_t> words);
Words from_hex(std::string_view text);
Words from_hex(std::string_view text, size_t count);

// For millions of results that each lie near the one before: their differences, compressed.
std::string pack(std::span<const uint32_t> results);
std::vector<uint32_t> unpack(std::string_view text, size_t most);

// 32 bits are enough to tell two blocks of results apart, and keep a recording small.
uint64_t digest_of(std::span<const std::byte> bytes, uint64_t seed = 0);

template <typename Range>
uint64_t digest_of_all(const Range& range, uint64_t seed = 0) {
  return digest_of(std::as_bytes(std::span(range)), seed);
}

}  // namespace lockstep::qualify
