#include "device/runtime/table.h"

#include <algorithm>
#include <utility>

#include "device/runtime/require.h"

namespace lockstep::device {
namespace {

size_t row_count(const PageTable& table) {
  require(table.width > 0, "the table's width must be positive, not {}", table.width);
  require(table.entries.size() % table.width == 0, "{} table entries do not make rows of {}",
          table.entries.size(), table.width);
  return table.entries.size() / table.width;
}

int32_t used_entries(const TableLayout& layout, int32_t width, int32_t position, bool feedback) {
  const int32_t limit = layout.capacity * layout.page_size;
  require(position < limit, "position {} is past the paged capacity of {} tokens", position, limit);
  // The device moves on to the next position by itself, unless there is none.
  const int32_t last = feedback ? std::min(position + 1, limit - 1) : position;
  const int32_t used = last / layout.page_size + 1;
  require(used <= width, "the table is too narrow: position {} needs {} entries{}, and it has {}",
          position, used, feedback ? " with feedback" : "", width);
  return used;
}

PageTable copy_used(const PageTable& source, std::span<const int32_t> used, int32_t width) {
  PageTable table{.width = width, .entries = std::vector<int32_t>(used.size() * width)};
  for (size_t row = 0; row < used.size(); ++row) {
    const auto pages = std::span(source.entries).subspan(row * source.width, used[row]);
    require(std::ranges::none_of(pages, [](int32_t page) { return page < 0; }),
            "table row {} names a negative page", row);
    std::ranges::copy(pages, &table.entries[row * width]);
  }
  return table;
}

}  // namespace

NormalisedTable TableNormaliser::normalise(const TableLayout& layout, const PageTable& source,
                                           std::span<const int32_t> positions, bool feedback) {
  require(row_count(source) == positions.size(), "the table has {} rows for {} lanes",
          row_count(source), positions.size());
  std::vector<int32_t> used(positions.size());
  for (size_t lane = 0; lane < positions.size(); ++lane) {
    if (positions[lane] == kIdlePosition) continue;
    used[lane] = used_entries(layout, source.width, positions[lane], feedback);
  }

  const int32_t width = padded_table_width(std::min(source.width, layout.width));
  const bool unchanged = table_ && table_->width == width && feedback == feedback_ &&
                         used == used_ && source == source_;
  if (unchanged) return table_;

  table_ = std::make_shared<const PageTable>(copy_used(source, used, width));
  source_ = source;
  used_ = std::move(used);
  feedback_ = feedback;
  return table_;
}

PageTable normalise_prompt_table(const TableLayout& layout, const PromptInput& input) {
  std::vector<int32_t> used(row_count(input.table));
  int32_t widest = 0;
  for (size_t row = 0; row < input.positions.size(); ++row) {
    const int32_t table_row = input.table_rows[row];
    require(table_row >= 0 && std::cmp_less(table_row, used.size()),
            "prompt row {} names table row {} of {}", row, table_row, used.size());
    const int32_t entries = used_entries(layout, input.table.width, input.positions[row], false);
    used[table_row] = std::max(used[table_row], entries);
    widest = std::max(widest, entries);
  }
  return copy_used(input.table, used, padded_table_width(widest));
}

}  // namespace lockstep::device
