#include "harness/simulator/checkers/byte_set.h"

#include <algorithm>
#include <bit>

namespace lockstep::sim {
namespace {

constexpr uint64_t kPageLines = LineTable<ByteMask>::kPageLines;
constexpr uint64_t kPageBytes = kPageLines * kLineBytes;

void append_runs(std::vector<ByteRange>& ranges, uint64_t line, ByteMask bytes) {
  while (bytes != 0) {
    const uint64_t first = std::countr_zero(bytes);
    const uint64_t length = std::countr_one(bytes >> first);
    const uint64_t begin = line * kLineBytes + first;
    if (!ranges.empty() && ranges.back().end == begin) {
      ranges.back().end += length;
    } else {
      ranges.push_back({begin, begin + length});
    }
    bytes &= ~bit_range(first, first + length);
  }
}

}  // namespace

ByteMask bytes_in_line(uint64_t line, ByteRange range) {
  const uint64_t start = line * kLineBytes;
  const uint64_t begin = std::max(range.begin, start);
  const uint64_t end = std::min(range.end, start + kLineBytes);
  return begin < end ? bit_range(begin - start, end - start) : 0;
}

// Sorted. It walks the range or the set, whichever is smaller.
std::vector<uint64_t> ByteSet::page_numbers(ByteRange within) {
  const uint64_t first = within.begin / kPageBytes;
  const uint64_t end = (within.end + kPageBytes - 1) / kPageBytes;
  std::vector<uint64_t> numbers;
  if (end - first <= lines_.page_count()) {
    for (uint64_t number = first; number < end; ++number) {
      if (lines_.find(number * kPageLines) != nullptr) numbers.push_back(number);
    }
    return numbers;
  }
  for (size_t index = 0; index < lines_.page_count(); ++index) {
    const uint64_t number = lines_.page(index).number;
    if (number >= first && number < end) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

void ByteSet::erase(ByteRange range) {
  for (const uint64_t number : page_numbers(range)) {
    for (uint64_t line = number * kPageLines; line < (number + 1) * kPageLines; ++line) {
      lines_[line] &= ~bytes_in_line(line, range);
    }
  }
}

std::vector<ByteRange> ByteSet::ranges(ByteRange within) {
  std::vector<ByteRange> ranges;
  for (const uint64_t number : page_numbers(within)) {
    const uint64_t first = number * kPageLines;
    const ByteMask* held = &lines_[first];
    const bool inside =
        within.begin <= number * kPageBytes && (number + 1) * kPageBytes <= within.end;
    for (uint64_t index = 0; index < kPageLines; ++index) {
      if (held[index] == 0) continue;
      const uint64_t line = first + index;
      append_runs(ranges, line, inside ? held[index] : held[index] & bytes_in_line(line, within));
    }
  }
  return ranges;
}

}  // namespace lockstep::sim
