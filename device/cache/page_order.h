// The order in which a pool first hands out its pages.
#pragma once

#include <cstdint>
#include <functional>

namespace lockstep::device {

// Page 0 is never handed out: it is what a table holds where it names no page.
using PageId = int32_t;
inline constexpr PageId kNoPage = 0;

// The n-th page to be handed out for the first time, for n in [0, pages - 1). It must give each of
// the pages 1 to pages - 1 once. Pages that come back are reused before fresh ones.
using PageOrder = std::function<PageId(int32_t n)>;

PageOrder ascending_page_order();

// Takes no memory, however large the pool is. The pool's two ends come first, since that is where
// address arithmetic fails.
PageOrder shuffled_page_order(int32_t pages, uint64_t seed);

}  // namespace lockstep::device
