#include "attention_rig.h"

#include <algorithm>
#include <limits>

#include "device/kernels/position_tables.h"
#include "traces/recipes.h"

namespace lockstep::device {
namespace {

int32_t longest(const RigSetup& setup) { return std::max(1, std::ranges::max(setup.lengths)); }

std::vector<float> history_values(const RigSetup& setup, uint64_t seed, size_t tokens) {
  const size_t width = kv_width(setup.config);
  std::vector<float> values = bell(seed, tokens * width, setup.cancelling_values ? 0.02F : 1);
  for (size_t tile = 0; setup.cancelling_values && tile * 64 < tokens; ++tile) {
    std::fill_n(&values[tile * 64 * width], width, tile % 4 < 2 ? 30'000 : -30'000);
  }
  return values;
}

}  // namespace

AttentionRig::AttentionRig(KernelTest& test, const RigSetup& setup)
    : test_(test),
      setup_(setup),
      width_(kv_width(setup.config)),
      page_tokens_(setup.page_size == 0 ? longest(setup) : setup.page_size),
      table_width_((longest(setup) + page_tokens_ - 1) / page_tokens_) {
  const model::AttentionConfig& config = setup.config;
  const size_t count = setup.lengths.size();
  const auto projected =
      bell(1, count * qkv_width(config), setup.projected_deviation, setup.projected_offset);
  const auto bias =
      reference::to_elements(config.element, bell(2, setup.bias ? qkv_width(config) : 0));
  make_rows(projected, bias);

  std::vector<int32_t> positions = setup.lengths;
  for (int32_t& position : positions) --position;
  const size_t elements = count * query_width(config);
  append = {.config = config,
            .cache = make_cache(),
            .rows = {static_cast<int32_t>(count), test.upload(positions)},
            .projected = test.upload(projected),
            .bias = test.upload(bias),
            .rotary_turns = test.upload(rotary_turns(config)),
            .queries = test.unwritten<uint16_t>(elements),
            .sink_queries = test.unwritten<uint16_t>(needs_sink_queries(config) ? elements : 0)};
  launch_append(append, test.stream().get());

  const int64_t span = capacity(append.cache);
  std::vector<int32_t> sources(setup.beam_width > 1 ? count * span : 0);
  for (size_t i = 0; i < sources.size(); ++i) sources[i] = source_of(i / span, i % span);
  const size_t workspace_bytes =
      attention_workspace_bytes(test.device, config, {append.rows.count, span});
  params = {.config = config,
            .cache = append.cache,
            .rows = append.rows,
            .beams = {setup.beam_width, test.upload(sources)},
            .queries = append.queries,
            .sink_queries = append.sink_queries,
            .alibi_slopes = test.upload(alibi_slopes(config)),
            .workspace = test.unwritten<std::byte>(workspace_bytes),
            .workspace_bytes = workspace_bytes};
}

void AttentionRig::make_rows(const std::vector<float>& projected,
                             const std::vector<uint16_t>& bias) {
  const model::AttentionConfig& config = setup_.config;
  const reference::Appender appender(config);
  for (const int32_t length : setup_.lengths) {
    const size_t index = rows_.size();
    Row& row = rows_.emplace_back();
    if (length == 0) continue;
    row.keys = reference::store_keys(
        config, bell(10 + 2 * index, (length - 1) * width_, 1, setup_.key_offset));
    row.values =
        reference::store_values(config, history_values(setup_, 11 + 2 * index, length - 1));
    const auto newest =
        appender.append(std::span(projected).subspan(index * qkv_width(config), qkv_width(config)),
                        bias, length - 1);
    row.keys.insert(row.keys.end(), newest.stored.key.begin(), newest.stored.key.end());
    row.values.insert(row.values.end(), newest.stored.value.begin(), newest.stored.value.end());
    row.query = newest.query;
  }
}

CacheView AttentionRig::make_cache() {
  const size_t pool_bytes = (setup_.first_page + rows_.size() * table_width_) * page_tokens_ *
                            width_ * cache_element_bytes(setup_.config);
  void* keys = test_.unwritten<std::byte>(pool_bytes);
  void* values = test_.unwritten<std::byte>(pool_bytes);
  std::vector<int32_t> table(rows_.size() * table_width_, std::numeric_limits<int32_t>::max());
  for (size_t row = 0; row < rows_.size(); ++row) {
    write_history(keys, row, rows_[row].keys);
    write_history(values, row, rows_[row].values);
    for (int32_t position = 0; position < setup_.lengths[row]; ++position) {
      if (!is_visible(row, position)) continue;
      table[row * table_width_ + position / page_tokens_] = page_of(row, position);
    }
  }
  if (setup_.page_size == 0) return linear_cache(setup_.config, keys, values, page_tokens_);
  return paged_cache(setup_.config, keys, values, page_tokens_, test_.upload(table), table_width_);
}

void AttentionRig::write_history(void* pool, size_t row,
                                 const std::vector<reference::Code>& codes) {
  const int32_t newest = setup_.lengths[row] - 1;
  for (int32_t first = 0, end = 1; first < newest; first = end++) {
    if (!is_visible(row, first)) continue;
    while (end < newest && end % page_tokens_ != 0 && is_visible(row, end)) ++end;
    test_.write(token_address(pool, row, first),
                to_bytes(std::span(codes).subspan(first * width_, (end - first) * width_)));
  }
}

bool AttentionRig::is_visible(size_t row, int32_t position) const {
  const model::AttentionConfig& config = setup_.config;
  return config.window == 0 || position < config.sinks ||
         position >= setup_.lengths[row] - config.window;
}

// A row's pages descend, and lie between those of the other rows.
int64_t AttentionRig::page_of(size_t row, int32_t position) const {
  return setup_.first_page + (table_width_ - 1 - position / page_tokens_) * rows_.size() + row;
}

std::byte* AttentionRig::token_address(void* pool, size_t row, int32_t position) const {
  const int64_t token = page_of(row, position) * page_tokens_ + position % page_tokens_;
  return static_cast<std::byte*>(pool) + token * width_ * cache_element_bytes(setup_.config);
}

int32_t AttentionRig::source_of(size_t row, int32_t position) const {
  return static_cast<int32_t>(traces::random_word(row, position) % setup_.beam_width);
}

AttentionRig::Row AttentionRig::as_seen(size_t row) const {
  Row seen = rows_[row];
  for (int32_t position = 0; setup_.beam_width > 1 && position < seen.query.position; ++position) {
    const Row& source = rows_[row - row % setup_.beam_width + source_of(row, position)];
    std::copy_n(&source.keys[position * width_], width_, &seen.keys[position * width_]);
    std::copy_n(&source.values[position * width_], width_, &seen.values[position * width_]);
  }
  return seen;
}

std::vector<std::byte> AttentionRig::to_bytes(std::span<const reference::Code> codes) const {
  const auto whole = std::as_bytes(codes);
  if (cache_element_bytes(setup_.config) == 2) return {whole.begin(), whole.end()};
  std::vector<std::byte> bytes(codes.size());
  for (size_t i = 0; i < codes.size(); ++i) bytes[i] = static_cast<std::byte>(codes[i]);
  return bytes;
}

void AttentionRig::expect_append_matches() {
  const size_t query_elements = query_width(setup_.config);
  for (size_t row = 0; row < rows_.size(); ++row) {
    if (setup_.lengths[row] == 0) continue;
    const Row& own = rows_[row];
    EXPECT_EQ(test_.download(append.queries + row * query_elements, query_elements),
              own.query.heads);
    const auto expect_cached = [&](void* pool, const std::vector<reference::Code>& codes) {
      const auto wanted = to_bytes(std::span(codes).last(width_));
      EXPECT_EQ(test_.download(token_address(pool, row, own.query.position), wanted.size()), wanted)
          << "row " << row;
    };
    expect_cached(append.cache.keys, own.keys);
    expect_cached(append.cache.values, own.values);
  }
}

void AttentionRig::expect_output_matches(model::Profile profile) {
  const size_t elements = query_width(setup_.config);
  params.profile = profile;
  params.output = test_.unwritten<uint16_t>(rows_.size() * elements);
  launch_attention(test_.device, params, test_.stream().get());
  const reference::Arithmetic arithmetic = test_.arithmetic(profile);
  for (size_t row = 0; row < rows_.size(); ++row) {
    std::vector<uint16_t> wanted(elements);
    if (setup_.lengths[row] > 0) {
      const Row seen = as_seen(row);
      wanted = attend(setup_.config, arithmetic, seen.query, {seen.keys, seen.values});
    }
    const auto given = test_.download(params.output + row * elements, elements);
    EXPECT_EQ(bits_of(reference::widen(setup_.config.element, given)),
              bits_of(reference::widen(setup_.config.element, wanted)))
        << "row " << row << (profile == model::Profile::kMma ? ", mma" : ", fp32");
  }
}

void AttentionRig::expect_both_profiles_match() {
  expect_output_matches(model::Profile::kFp32);
  expect_output_matches(model::Profile::kMma);
}

std::vector<float> AttentionRig::reference_scores(size_t row) const {
  const Row seen = as_seen(row);
  return attention_scores(setup_.config, test_.arithmetic(params.profile), seen.query,
                          {seen.keys, seen.values});
}

}  // namespace lockstep::device
