#include "harness/simulator/checkers/byte_set.h"

#include <algorithm>
#include <array>
#include <bit>

namespace lockstep::sim {
namespace {

constexpr uint64_t kPageLines = ByteSet::kPageLines;
constexpr uint64_t kPageBytes = kPageLines * kLineBytes;

constexpr uint64_t kFewPages = 4;

// A table, so that a loop over it is vectorised.
constexpr std::array<uint64_t, kPageLines> kLineBits = [] {
  std::array<uint64_t, kPageLines> bits{};
  for (uint64_t index = 0; index < kPageLines; ++index) bits[index] = uint64_t{1} << index;
  return bits;
}();

void append(std::vector<ByteRange>& ranges, ByteRange range, ByteRange within) {
  range = {std::max(range.begin, within.begin), std::min(range.end, within.end)};
  if (range.begin >= range.end) return;
  if (!ranges.empty() && ranges.back().end == range.begin) {
    ranges.back().end = range.end;
  } else {
    ranges.push_back(range);
  }
}

}  // namespace

ByteMask bytes_in_line(uint64_t line, ByteRange range) {
  const uint64_t start = line * kLineBytes;
  const uint64_t begin = std::max(range.begin, start);
  const uint64_t end = std::min(range.end, start + kLineBytes);
  return begin < end ? bit_range(begin - start, end - start) : 0;
}

// Calls `visit(first line, masks)` in rising order. It walks the range or the set, whichever is
// smaller.
template <typename Visit>
void ByteSet::for_each_page(ByteRange within, const Visit& visit) {
  const uint64_t first = within.begin / kPageBytes;
  const uint64_t end = (within.end + kPageBytes - 1) / kPageBytes;
  const auto visit_if_held = [&](uint64_t number) {
    if (ByteMask* held = lines_.find(number * kPageLines)) visit(number * kPageLines, held);
  };
  if (end - first <= kFewPages + lines_.page_count()) {
    for (uint64_t number = first; number < end; ++number) visit_if_held(number);
    return;
  }
  std::vector<uint64_t> numbers;
  for (size_t index = 0; index < lines_.page_count(); ++index) {
    const uint64_t number = lines_.page(index).number;
    if (number >= first && number < end) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  std::ranges::for_each(numbers, visit_if_held);
}

void ByteSet::erase(ByteRange range) {
  for_each_page(range, [&](uint64_t first, ByteMask* held) {
    for (uint64_t index = 0; index < kPageLines; ++index) {
      held[index] &= ~bytes_in_line(first + index, range);
    }
  });
}

std::vector<ByteRange> ByteSet::ranges(ByteRange within) {
  std::vector<ByteRange> ranges;
  for_each_page(within, [&](uint64_t first, const ByteMask* held) {
    uint64_t used = 0;
    uint64_t full = 0;
    for (uint64_t index = 0; index < kPageLines; ++index) {
      used |= kLineBits[index] & -static_cast<uint64_t>(held[index] != 0);
      full |= kLineBits[index] & -static_cast<uint64_t>(held[index] == ~ByteMask{0});
    }
    while (used != 0) {
      const uint64_t index = std::countr_zero(used);
      const uint64_t full_lines = std::countr_one(full >> index);
      const uint64_t begin = (first + index) * kLineBytes;
      if (full_lines != 0) append(ranges, {begin, begin + full_lines * kLineBytes}, within);
      for (ByteMask bytes = full_lines != 0 ? 0 : held[index]; bytes != 0;) {
        const uint64_t start = std::countr_zero(bytes);
        const uint64_t end = start + std::countr_one(bytes >> start);
        append(ranges, {begin + start, begin + end}, within);
        bytes &= ~bit_range(start, end);
      }
      used &= ~bit_range(index, index + std::max<uint64_t>(full_lines, 1));
    }
  });
  return ranges;
}

}  // namespace lockstep::sim
