#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace lockstep::sim {

// A value for each line of a 64-bit address space. Only pages of lines that were asked for exist,
// and clearing costs as much as filling did, however large the buffer.
template <typename Value>
class LineTable {
 public:
  static constexpr uint64_t kPageLines = 64;

  struct Page {
    uint64_t number = 0;
    std::array<Value, kPageLines> lines = {};
  };

  Value& operator[](uint64_t line) {
    const uint64_t number = line / kPageLines;
    if (number != recent_number_) remember(find_or_add(number));
    return recent_->lines[line % kPageLines];
  }

  // Null if its page does not exist.
  Value* find(uint64_t line) {
    const uint64_t number = line / kPageLines;
    if (number != recent_number_) {
      Page* page = buckets_[bucket_of(number)].page;
      if (page == nullptr) return nullptr;
      remember(page);
    }
    return &recent_->lines[line % kPageLines];
  }

  [[nodiscard]] size_t page_count() const { return page_count_; }
  [[nodiscard]] Page& page(size_t index) const { return *pages_[index]; }

  // The pages' memory is kept for the next use.
  void clear() {
    // Newest first, since the search for a page may pass over the buckets of older ones.
    while (page_count_ > 0) buckets_[bucket_of(pages_[--page_count_]->number)] = {};
    recent_number_ = kNoPage;
  }

 private:
  static constexpr uint64_t kNoPage = ~uint64_t{0};

  struct Bucket {
    uint64_t number = kNoPage;
    Page* page = nullptr;
  };

  void remember(Page* page) {
    recent_ = page;
    recent_number_ = page->number;
  }

  // The bucket that holds the page, or the empty one where it belongs.
  [[nodiscard]] size_t bucket_of(uint64_t number) const {
    const size_t mask = buckets_.size() - 1;
    size_t index = (number * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (buckets_[index].number != number && buckets_[index].page != nullptr) {
      index = (index + 1) & mask;
    }
    return index;
  }

  Page* find_or_add(uint64_t number) {
    Page* page = buckets_[bucket_of(number)].page;
    return page != nullptr ? page : add(number);
  }

  [[gnu::noinline]] Page* add(uint64_t number) {
    if (2 * page_count_ >= buckets_.size()) {
      buckets_.assign(2 * buckets_.size(), {});
      for (size_t index = 0; index < page_count_; ++index) place(*pages_[index]);
    }
    if (page_count_ == pages_.size()) {
      pages_.push_back(std::make_unique<Page>());
    } else {
      pages_[page_count_]->lines = {};
    }
    Page& page = *pages_[page_count_++];
    page.number = number;
    place(page);
    return &page;
  }

  void place(Page& page) { buckets_[bucket_of(page.number)] = {page.number, &page}; }

  uint64_t recent_number_ = kNoPage;
  Page* recent_ = nullptr;
  std::vector<Bucket> buckets_ = std::vector<Bucket>(4);
  std::vector<std::unique_ptr<Page>> pages_;  // the first page_count_ are in use
  size_t page_count_ = 0;
};

}  // namespace lockstep::sim
