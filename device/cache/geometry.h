// Which of a sequence's pages matter, given the page size and the attention window.
#pragma once

#include <algorithm>
#include <cstdint>

namespace lockstep::device {

// Indices [begin, end) into a page table.
struct PageRange {
  int32_t begin = 0;
  int32_t end = 0;

  [[nodiscard]] int32_t size() const { return end - begin; }
  [[nodiscard]] bool contains(int32_t index) const { return index >= begin && index < end; }
};

struct Geometry {
  int32_t page_size = 16;
  int32_t window = 0;  // 0 sees everything.
  int32_t sinks = 0;

  [[nodiscard]] int32_t pages_for(int64_t tokens) const {
    return static_cast<int32_t>((tokens + page_size - 1) / page_size);
  }

  // The pages between the sinks and the window, which no query from `position` on can see.
  [[nodiscard]] PageRange hidden(int32_t position) const {
    const int32_t first_visible = window == 0 ? 0 : std::max(0, position - window + 1) / page_size;
    return {std::min(pages_for(sinks), first_visible), first_visible};
  }

  // The most pages that a sequence must hold at once on its way to `tokens` positions.
  [[nodiscard]] int32_t peak_pages(int64_t tokens) const {
    if (window == 0) return pages_for(tokens);
    const int64_t straddled = pages_for(window - 1) + 1;
    return static_cast<int32_t>(std::min<int64_t>(pages_for(tokens), pages_for(sinks) + straddled));
  }
};

}  // namespace lockstep::device
