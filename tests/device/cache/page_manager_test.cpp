#include "device/cache/page_manager.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "tests/device/cache/model_device.h"

namespace lockstep::device {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Tokens = std::vector<int32_t>;

struct Books {
  explicit Books(PageManager::Config config)
      : device(config.geometry), pages(std::move(config), device) {}

  void write(Sequence& sequence, const Tokens& tokens) {
    const auto end = static_cast<int32_t>(tokens.size());
    pages.make_writable(sequence, end);
    device.compute(sequence, end, tokens);
    pages.commit(sequence, end, tokens);
  }

  void write_and_release(const Tokens& tokens) {
    Sequence sequence;
    write(sequence, tokens);
    pages.release(sequence);
  }

  int32_t hit_length(const Tokens& tokens) {
    Sequence sequence;
    const int32_t length = pages.adopt_prefix(sequence, tokens);
    pages.release(sequence);
    return length;
  }

  [[nodiscard]] std::vector<std::string> audit(const std::vector<const Sequence*>& all = {}) const {
    return pages.audit(all);
  }

  testing::ModelDevice device;
  PageManager pages;
};

PageManager::Config sharing(int32_t pages, Geometry geometry = {.page_size = 2}) {
  return {.geometry = geometry, .pages = pages, .host_pages = 4, .prefix_sharing = true};
}

TEST(PrefixSharing, ACommonPrefixSharesItsFullPages) {
  Books books(sharing(8));
  Sequence first;
  Sequence second;
  books.write(first, {1, 2, 3, 4, 5});
  EXPECT_EQ(books.pages.adopt_prefix(second, Tokens{1, 2, 3, 4, 5, 6}), 4);
  books.write(second, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(first.table, ElementsAre(1, 2, 3));
  EXPECT_THAT(second.table, ElementsAre(1, 2, 4));
  EXPECT_EQ(books.pages.pool().owners(first.frames[0]), 2);
  EXPECT_THAT(books.audit({&first, &second}), IsEmpty());
}

TEST(PrefixSharing, EqualTokensAfterAnotherPrefixDoNotHit) {
  Books books(sharing(8));
  books.write_and_release({1, 2, 3, 4});
  books.write_and_release({5, 6});
  EXPECT_EQ(books.hit_length({5, 6, 3, 4}), 2);
  EXPECT_EQ(books.hit_length({3, 4}), 0);
}

TEST(PrefixSharing, APageIsPublishedOnlyOnceItIsWritten) {
  Books books(sharing(8));
  const Tokens tokens = {1, 2, 3, 4};
  Sequence cancelled;
  books.pages.make_writable(cancelled, 4);
  books.pages.commit(cancelled, 3, tokens);
  books.pages.release(cancelled);
  EXPECT_EQ(books.hit_length(tokens), 2);
}

TEST(PrefixSharing, EvictsTheLongestIdlePrefixFromItsEnd) {
  Books books(sharing(5));
  books.write_and_release({1, 2, 3, 4});
  books.write_and_release({5, 6, 7, 8});
  books.write_and_release({9, 9});
  EXPECT_EQ(books.hit_length({1, 2, 3, 4}), 2);
  EXPECT_EQ(books.hit_length({5, 6, 7, 8}), 4);
}

TEST(PrefixSharing, AWindowHitsWithoutTheEvictedMiddle) {
  Books books(sharing(5, {.page_size = 2, .window = 2, .sinks = 1}));
  Tokens tokens;
  Sequence first;
  for (int32_t token = 0; token < 12; ++token) {
    tokens.push_back(token);
    books.write(first, tokens);
  }
  ASSERT_GT(books.pages.counters().evictions, 0);
  Sequence second;
  EXPECT_EQ(books.pages.adopt_prefix(second, tokens), 12);
  EXPECT_EQ(second.table, first.table);
  EXPECT_EQ(books.hit_length({0, 1, 2, 3}), 2);
}

TEST(PrefixSharing, AllocatesNothingWhenOff) {
  Books books({.geometry = {.page_size = 2}, .pages = 4});
  books.write_and_release({1, 2, 3, 4});
  EXPECT_EQ(books.hit_length({1, 2, 3, 4}), 0);
  EXPECT_EQ(books.pages.prefixes(), nullptr);
  EXPECT_EQ(books.pages.pool().free_count(), 3);
}

TEST(PrefixSharing, AppearsOnFirstUseAndLeavesNothingBehind) {
  Books books(sharing(4));
  books.write_and_release({1});
  EXPECT_EQ(books.pages.prefixes(), nullptr);
  books.write_and_release({1, 2, 3, 4});
  ASSERT_NE(books.pages.prefixes(), nullptr);
  EXPECT_EQ(books.pages.evict_all(), 2);
  EXPECT_THAT(books.pages.prefixes()->nodes(), IsEmpty());
  EXPECT_EQ(books.pages.pool().free_count(), 3);
}

TEST(Fork, CopiesOnlyTheSharedLastPageAndOnlyOnce) {
  Books books({.geometry = {.page_size = 2}, .pages = 8});
  Sequence parent;
  books.write(parent, {1, 2, 3});
  Sequence child = books.pages.fork(parent);
  books.write(parent, {1, 2, 3, 4});
  books.write(child, {1, 2, 3, 5});
  EXPECT_THAT(parent.table, ElementsAre(1, 3));
  EXPECT_THAT(child.table, ElementsAre(1, 2));
  EXPECT_EQ(books.pages.counters().copies_on_write, 1);
}

TEST(Fork, PastTheWindowReturnsEveryPage) {
  Books books({.geometry = {.page_size = 2, .window = 4}, .pages = 8});
  Sequence parent;
  books.write(parent, {1, 2, 3, 4, 5, 6, 7});
  Sequence child = books.pages.fork(parent);
  books.write(child, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  EXPECT_EQ(books.pages.counters().copies_past_window, 1);
  books.pages.release(parent);
  books.pages.release(child);
  EXPECT_EQ(books.pages.pool().free_count(), 7);
  EXPECT_THAT(books.audit(), IsEmpty());
}

TEST(Offload, ComputeWaitsOnlyWhenItMustReuseAnOffloadedPage) {
  Books books({.geometry = {.page_size = 2}, .pages = 3, .host_pages = 1});
  Sequence offloaded;
  Sequence other;
  books.write(offloaded, {1, 2});
  ASSERT_TRUE(books.pages.offload(offloaded));
  books.write(other, {3, 4});
  EXPECT_EQ(books.device.waits, 0);
  books.write(other, {3, 4, 5});
  EXPECT_EQ(books.device.waits, 1);
  EXPECT_FALSE(books.pages.offload(other));
  EXPECT_THAT(books.audit({&offloaded, &other}), IsEmpty());
}

TEST(Audit, NamesLeakedPagesOnBothSides) {
  Books books(sharing(8));
  Sequence held;
  Sequence offloaded;
  books.write(held, {1, 2});
  books.write(offloaded, {3});
  ASSERT_TRUE(books.pages.offload(offloaded));
  EXPECT_THAT(books.audit({&offloaded}), Contains("page 1 counts 1 owners, but 0 hold it"));
  EXPECT_THAT(books.audit({&offloaded}), Contains(HasSubstr("miscount their holds")));
  EXPECT_THAT(books.audit({&held}), ElementsAre("host page 0 is accounted for 0 times"));
}

TEST(PageOrder, AShuffleGivesEveryPageOnceAndTheEndsFirst) {
  for (const int32_t pages : {2, 3, 4, 5, 19, 20, 300}) {
    const PageOrder order = shuffled_page_order(pages, pages * 7);
    std::vector<PageId> given(pages - 1);
    for (int32_t n = 0; n < pages - 1; ++n) given[n] = order(n);
    if (pages > 2) {
      EXPECT_EQ(given[0] * given[1], pages - 1);
    }
    EXPECT_TRUE(pages < 19 || !std::is_sorted(given.begin() + 2, given.end()));
    std::vector<PageId> all(pages - 1);
    std::iota(all.begin(), all.end(), 1);
    EXPECT_TRUE(std::ranges::is_permutation(given, all)) << pages;
  }
}

TEST(PageOrder, AHugePoolCostsOnlyThePagesThatAreUsed) {
  constexpr int32_t kPages = std::numeric_limits<int32_t>::max();
  Books books(
      {.geometry = {.page_size = 1}, .pages = kPages, .order = shuffled_page_order(kPages, 1)});
  Sequence sequence;
  books.write(sequence, {1, 2, 3});
  EXPECT_THAT(sequence.table, Contains(kPages - 1));
  EXPECT_EQ(books.pages.pool().frames_used(), 3);
  EXPECT_EQ(books.pages.available(), kPages - 4);
}

}  // namespace
}  // namespace lockstep::device
