#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "device/kernels/append.h"
#include "device/kernels/attention.h"
#include "device/kernels/position_tables.h"
#include "harness/runner/calls/attention_case.h"
#include "harness/runner/calls/calls.h"
#include "harness/runner/calls/workbench.h"
#include "harness/runner/pool_image.h"

namespace lockstep::runner {
namespace {

using traces::AttentionCall;

// A linear cache is laid out as one page for each row.
struct Layout {
  device::PoolShape shape;
  int32_t table_width = 1;
  std::vector<std::vector<int32_t>> pages;  // Of each row.
  std::vector<int32_t> used;
};

Layout lay_out(const AttentionCall& call) {
  const int32_t longest = std::ranges::max(call.rows, {}, &traces::AttentionRow::length).length;
  Layout layout{.shape = {.layers = 1,
                          .pages = call.pages,
                          .page_size = call.page_size,
                          .token_bytes = static_cast<size_t>(kv_width(call.config)) *
                                         cache_element_bytes(call.config)}};
  if (call.page_size == 0) {
    layout.shape.pages = static_cast<int32_t>(call.rows.size());
    layout.shape.page_size = std::max(1, longest + call.spare_width);
  } else {
    layout.table_width =
        std::max(1, (longest + call.page_size - 1) / call.page_size + call.spare_width);
  }
  for (int32_t row = 0; row < std::ssize(call.rows); ++row) {
    const auto& pages =
        layout.pages.emplace_back(call.page_size == 0 ? std::vector{row} : call.rows[row].pages);
    layout.used.insert(layout.used.end(), pages.begin(), pages.end());
  }
  return layout;
}

// The tails name page 0, or another row's pages: a kernel that follows one reads believable data.
std::vector<int32_t> page_table(const Layout& layout, uint64_t junk_seed) {
  std::vector<int32_t> table(layout.pages.size() * layout.table_width);
  for (size_t entry = 0; entry < table.size() && !layout.used.empty(); entry += 1 + junk_seed % 2) {
    table[entry] = layout.used[(junk_seed / 2 + entry) % layout.used.size()];
  }
  for (size_t row = 0; row < layout.pages.size(); ++row) {
    std::ranges::copy(layout.pages[row], &table[row * layout.table_width]);
  }
  return table;
}

std::span<std::byte> cached_token(PoolImage& image, const Layout& layout, Side side, size_t row,
                                  int32_t position) {
  const int32_t page_size = layout.shape.page_size;
  return image.token(side, layout.pages[row][position / page_size], position % page_size);
}

std::span<const reference::Code> codes_of(const AttentionCase& attention, Side side, size_t row,
                                          int32_t position) {
  const size_t width = kv_width(attention.config);
  const CaseRow& own = attention.rows[row];
  return std::span(side == Side::kKeys ? own.keys : own.values).subspan(position * width, width);
}

// Tokens that have left the window keep their junk, as they would in a recycled page.
void write_histories(const AttentionCase& attention, const Layout& layout, PoolImage& image) {
  const model::AttentionConfig& config = attention.config;
  for (size_t row = 0; row < attention.rows.size(); ++row) {
    const int32_t newest = attention.rows[row].length - 1;
    for (int32_t position = 0; position < newest; ++position) {
      if (config.window > 0 && position >= config.sinks && position <= newest - config.window) {
        continue;
      }
      for (const Side side : {Side::kKeys, Side::kValues}) {
        const auto codes = codes_of(attention, side, row, position);
        const auto bytes = cached_token(image, layout, side, row, position);
        if (bytes.size() == codes.size_bytes()) {
          std::memcpy(bytes.data(), codes.data(), bytes.size());
        } else {
          std::ranges::transform(codes, bytes.begin(),
                                 [](reference::Code code) { return static_cast<std::byte>(code); });
        }
      }
    }
  }
}

device::Dispatch dispatch_of(const AttentionCall& call) {
  switch (call.dispatch) {
    case traces::Dispatch::kHeadGroup:
      return device::Dispatch::kHeadGroup;
    case traces::Dispatch::kSingleHead:
      return device::Dispatch::kSingleHead;
    case traces::Dispatch::kAutomatic:
      break;
  }
  return device::Dispatch::kAutomatic;
}

device::Beams upload_beams(const AttentionCase& attention, int64_t capacity, Workbench& bench) {
  if (attention.beam_width == 1) return {};
  std::vector<int32_t> sources(attention.rows.size() * capacity);
  for (size_t row = 0; row < attention.rows.size(); ++row) {
    const auto entries = std::span(sources).subspan(row * capacity, capacity);
    // No entry past the history may be followed, so those name another beam.
    std::ranges::fill(entries, static_cast<int32_t>((row + 1) % attention.beam_width));
    std::ranges::copy(attention.rows[row].beam_sources, entries.begin());
  }
  return {attention.beam_width, bench.input("beam sources", sources)};
}

device::AttentionParams launch(const AttentionCall& call, const AttentionCase& attention,
                               const device::CacheView& cache, const Backend& backend,
                               Workbench& bench) {
  const model::AttentionConfig& config = call.config;
  std::vector<int32_t> positions;
  positions.reserve(attention.rows.size());
  for (const CaseRow& row : attention.rows) positions.push_back(row.length - 1);
  const device::TokenRows rows{static_cast<int32_t>(positions.size()),
                               bench.input("positions", positions)};
  const size_t elements = positions.size() * query_width(config);

  const device::AppendParams append{
      .config = config,
      .cache = cache,
      .rows = rows,
      .projected = bench.input("projected", attention.projected),
      .bias = bench.input("bias", attention.bias),
      .rotary_turns = bench.input("rotary turns", device::rotary_turns(config)),
      .queries = bench.output<uint16_t>("queries", elements),
      .sink_queries = bench.output<uint16_t>("sink queries",
                                             device::needs_sink_queries(config) ? elements : 0)};
  const size_t workspace_bytes = device::attention_workspace_bytes(
      backend.info, config, {rows.count, capacity(cache), call.max_splits});
  const device::AttentionParams params{
      .config = config,
      .profile = attention_profile(backend.arithmetic.profile),
      .cache = cache,
      .rows = rows,
      .beams = upload_beams(attention, capacity(cache), bench),
      .queries = append.queries,
      .sink_queries = append.sink_queries,
      .alibi_slopes = bench.input("slopes", device::alibi_slopes(config)),
      .output = bench.output<uint16_t>("output", elements),
      .workspace = bench.output<std::byte>("workspace", workspace_bytes),
      .workspace_bytes = workspace_bytes,
      .max_splits = call.max_splits,
      .dispatch = dispatch_of(call)};
  device::launch_append(append, bench.stream().get());
  device::launch_attention(backend.info, params, bench.stream().get());
  return params;
}

// By the spans that the device chose.
void count_splits(const AttentionCall& call, const device::AttentionPlan& plan,
                  const Workbench& bench, Judge& judge) {
  if (plan.slots == 0) return;
  const model::AttentionConfig& config = call.config;
  const std::vector<int32_t> shifts = bench.read(plan.split_shifts, plan.micro_batches);
  for (int32_t row = 0; row < std::ssize(call.rows); ++row) {
    const int32_t length = call.rows[row].length;
    const int32_t span = 1 << std::clamp(shifts[row / plan.micro_batch_rows], 0, 30);
    const int32_t first = config.window == 0 ? 0 : std::max(0, length - config.window) / span;
    const int32_t splits = (length - 1) / span - first + 1;
    judge.reach(Situation::kSplitsAcrossGap, config.sinks > 0 && first > config.sinks / span + 1);
    if (splits < 2) continue;
    judge.reach(Situation::kSplitHistory, true);
    judge.reach(Situation::kShortestSplits, span == 128);
    judge.reach(Situation::kLongSplits, span >= 512);
    judge.reach(Situation::kSplitPast32Rows, row % plan.micro_batch_rows >= 32);
    judge.reach(Situation::kSplitInLaterMicroBatch, row >= plan.micro_batch_rows);
    judge.reach(Situation::kPast32Splits, splits > 32);
    judge.reach(Situation::kPast64Splits, splits > 64);
    judge.reach(Situation::kPast128Splits, splits > 128);
  }
}

void count_situations(const AttentionCall& call, const Layout& layout,
                      const device::AttentionPlan& plan, Judge& judge) {
  const model::AttentionConfig& config = call.config;
  const auto [shortest, longest] =
      std::ranges::minmax(call.rows, {}, &traces::AttentionRow::length);
  const int64_t last_page = layout.used.empty() ? 0 : std::ranges::max(layout.used);
  const int64_t last_offset = last_page * layout.shape.page_size * kv_width(config);
  const bool sinks_apart = config.sinks > 0 && longest.length > config.sinks + config.window;
  judge.reach(Situation::kLongestContext, longest.length >= 131'072);
  judge.reach(Situation::kMicroBatches, plan.micro_batches > 1);
  judge.reach(Situation::kHeadGroupBlocks, plan.heads_per_block > 1);
  judge.reach(Situation::kSingleHeadBlocks, plan.heads_per_block < group_size(config));
  judge.reach(Situation::kPagePastSignBit, last_offset >= int64_t{1} << 31);
  judge.reach(Situation::kPagePastWrap, last_offset >= int64_t{1} << 32);
  judge.reach(Situation::kLinearCache, call.page_size == 0);
  judge.reach(Situation::kBeams, call.beam_width > 1);
  judge.reach(Situation::kIdleRow, shortest.length == 0);
  judge.reach(Situation::kWindowWithSinks, sinks_apart);
  judge.reach(Situation::kPositionShift, sinks_apart && config.position_shift);
}

Where row_at(const AttentionCase& attention, size_t row) {
  return [&attention, row] {
    return fmt::format("row {}, position {}", row, attention.rows[row].length - 1);
  };
}

// Checks each row's newest token, and then that nothing else has changed.
void compare_caches(const AttentionCase& attention, const Layout& layout, PoolImage& before,
                    PoolImage after, Judge& judge) {
  for (size_t row = 0; row < attention.rows.size(); ++row) {
    const int32_t newest = attention.rows[row].length - 1;
    if (newest < 0) continue;
    for (const Side side : {Side::kKeys, Side::kValues}) {
      const auto stored = cached_token(after, layout, side, row, newest);
      judge.compare_cached(side == Side::kKeys ? "cached key" : "cached value",
                           row_at(attention, row), attention.config,
                           codes_of(attention, side, row, newest), stored);
      std::ranges::copy(stored, cached_token(before, layout, side, row, newest).begin());
    }
  }
  before.expect_untouched(after, {}, judge);
}

}  // namespace

Digests run_call(const AttentionCall& call, const Backend& backend, Judge& judge) {
  const model::AttentionConfig& config = call.config;
  const AttentionCase attention = expand(call);
  const Layout layout = lay_out(call);
  Frame frame;
  for (int32_t row = 0; row < std::ssize(call.rows); ++row) {
    frame.occupants.push_back(occupant(row, row, call.rows[row].length - 1, layout.pages[row]));
  }
  judge.show(std::move(frame));

  const device::DevicePool pool(layout.shape);
  Workbench bench(backend);
  void* keys = pool.views().all.keys.data;
  void* values = pool.views().all.values.data;
  bench.name(keys, "key pool");
  bench.name(values, "value pool");
  PoolImage image(pool.views(), pages_to_watch(layout.shape, layout.used), backend.junk_seed);
  write_histories(attention, layout, image);
  image.upload(bench.stream());

  const device::CacheView cache =
      call.page_size == 0
          ? device::linear_cache(config, keys, values, layout.shape.page_size)
          : device::paged_cache(config, keys, values, call.page_size,
                                bench.input("page table", page_table(layout, backend.junk_seed)),
                                layout.table_width);
  const device::AttentionParams params = launch(call, attention, cache, backend, bench);
  const device::AttentionPlan plan = device::plan_attention(backend.info, params);
  count_situations(call, layout, plan, judge);
  count_splits(call, plan, bench, judge);
  compare_caches(attention, layout, image, image.download(bench.stream()), judge);

  const size_t width = query_width(config);
  recorder::Digest given;
  recorder::Digest expected;
  for (size_t row = 0; row < call.rows.size(); ++row) {
    if (call.rows[row].length > 0) {
      judge.compare_heads("query", row_at(attention, row), config, attention.rows[row].query.heads,
                          bench.read(params.queries + row * width, width));
    }
    const auto output = bench.read(params.output + row * width, width);
    const auto wanted = expected_output(attention, row, backend.arithmetic);
    judge.compare_heads("attention output", row_at(attention, row), config, wanted, output);
    given.add(config.element, output);
    expected.add(config.element, wanted);
  }
  return {given.value(), expected.value()};
}

}  // namespace lockstep::runner
