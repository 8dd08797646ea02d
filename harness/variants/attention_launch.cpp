#include "harness/variants/attention_launch.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "harness/runner/pool_image.h"
#include "reference/positions.h"

namespace lockstep::variants {
namespace {

using runner::PoolImage;
using runner::Side;

lockstep_pool pool_of(const Batch& batch, lockstep_layout layout, Side side, const void* data) {
  const model::AttentionConfig& config = batch.config;
  const int64_t head_size = config.head_size;
  lockstep_pool pool{.size = sizeof(lockstep_pool),
                     .data = data,
                     .page_stride = int64_t{batch.page_size} * kv_width(config),
                     .token_stride = head_size,
                     .head_stride = batch.page_size * head_size,
                     .pack = config.head_size,
                     .scale = side == Side::kKeys ? config.key_scale : config.value_scale};
  if (layout == LOCKSTEP_TOKEN_MAJOR) {
    pool.token_stride = kv_width(config);
    pool.head_stride = head_size;
  } else if (layout == LOCKSTEP_PACKED) {
    pool.pack = side == Side::kKeys ? 16 / cache_element_bytes(config) : 1;
    pool.token_stride = pool.pack;
    pool.pack_stride = int64_t{batch.page_size} * pool.pack;
  }
  return pool;
}

void write_token(const model::AttentionConfig& config, const lockstep_pool& pool, std::byte* page,
                 int32_t slot, const reference::Code* codes) {
  const int32_t code_bytes = cache_element_bytes(config);
  for (int32_t head = 0; head < config.kv_heads; ++head) {
    std::byte* pack = page + (slot * pool.token_stride + head * pool.head_stride) * code_bytes;
    for (int32_t column = 0; column < config.head_size; column += pool.pack) {
      if (code_bytes == 2) {
        std::memcpy(pack, codes, pool.pack * sizeof(*codes));
      } else {
        std::transform(codes, codes + pool.pack, pack,
                       [](reference::Code code) { return static_cast<std::byte>(code); });
      }
      codes += pool.pack;
      pack += pool.pack_stride * code_bytes;
    }
  }
}

void write_pool(const Batch& batch, const lockstep_pool& pool, Side side,
                const std::vector<int32_t>& watched, PoolImage& image) {
  const auto page_at = [&](int32_t page) { return image.token(side, page, 0).data(); };
  if (batch.filler) {
    const auto& codes = side == Side::kKeys ? batch.filler->key : batch.filler->value;
    for (const int32_t page : watched) {
      for (int32_t slot = 0; slot < batch.page_size; ++slot) {
        write_token(batch.config, pool, page_at(page), slot, codes.data());
      }
    }
  }
  for (const PlacedRow& row : batch.rows) {
    const auto& codes = side == Side::kKeys ? row.tensors->keys : row.tensors->values;
    for (int32_t position = 0; position < row.tensors->length; ++position) {
      write_token(batch.config, pool, page_at(row.pages[position / batch.page_size]),
                  position % batch.page_size, &codes[int64_t{position} * kv_width(batch.config)]);
    }
  }
}

struct Tables {
  std::vector<int32_t> lengths;
  std::vector<int32_t> rectangle;
  std::vector<int32_t> starts{0};
  std::vector<int32_t> list;
  std::vector<int32_t> last_page_lengths;
};

Tables tables_of(const Batch& batch, int32_t width, uint64_t junk_seed) {
  Tables tables;
  for (const PlacedRow& row : batch.rows) {
    tables.lengths.push_back(row.tensors->length);
    tables.last_page_lengths.push_back((row.tensors->length - 1) % batch.page_size + 1);
    tables.list.insert(tables.list.end(), row.pages.begin(), row.pages.end());
    tables.starts.push_back(static_cast<int32_t>(tables.list.size()));
  }
  for (const PlacedRow& row : batch.rows) {
    for (size_t entry = 0; std::cmp_less(entry, width); ++entry) {
      const int32_t foreign = junk_seed % 2 == 0 ? 0 : tables.list[entry % tables.list.size()];
      tables.rectangle.push_back(entry < row.pages.size() ? row.pages[entry] : foreign);
    }
  }
  return tables;
}

std::vector<float> slopes_of(const model::AttentionConfig& config) {
  std::vector<float> slopes;
  if (config.position.scheme != model::PositionScheme::kAlibi) return slopes;
  for (int32_t head = 0; head < config.query_heads; ++head) {
    slopes.push_back(static_cast<float>(reference::alibi_slope(head, config.query_heads)));
  }
  return slopes;
}

}  // namespace

lockstep_attention_shape shape_of(const Batch& batch) {
  const model::AttentionConfig& config = batch.config;
  int32_t longest = 0;
  for (const PlacedRow& row : batch.rows) longest = std::max(longest, row.tensors->length);
  const lockstep_type element =
      config.element == model::ElementType::kFp16 ? LOCKSTEP_FP16 : LOCKSTEP_BF16;
  const lockstep_type narrow =
      config.cache == model::CacheType::kInt8 ? LOCKSTEP_INT8 : LOCKSTEP_FP8_E4M3;
  return {.size = sizeof(lockstep_attention_shape),
          .rows = static_cast<int32_t>(batch.rows.size()),
          .max_length = longest,
          .query_heads = config.query_heads,
          .kv_heads = config.kv_heads,
          .head_size = config.head_size,
          .page_size = batch.page_size,
          .pages = batch.pages,
          .table_width = (longest + batch.page_size - 1) / batch.page_size + batch.spare_width,
          .query_type = element,
          .cache_type = config.cache == model::CacheType::kElement ? element : narrow,
          .window = config.window,
          .sinks = config.sinks,
          .alibi = config.position.scheme == model::PositionScheme::kAlibi ? 1 : 0};
}

Outputs launch(const lockstep_attention& kernel, const Batch& batch, Rig& rig, Trial& trial) {
  const model::AttentionConfig& config = batch.config;
  const lockstep_attention_shape shape = shape_of(batch);
  lockstep_needs needs{.size = sizeof(lockstep_needs)};
  call_variant("query", [&] { return kernel.query(&shape, &needs); });

  const uint64_t junk_seed = rig.backend().junk_seed;
  const Tables tables = tables_of(batch, shape.table_width, junk_seed);
  const device::DevicePool pool(
      device::pool_shape({.layers = 1, .attention = config}, batch.pages, batch.page_size));
  runner::Workbench bench(rig.backend());
  const auto keys = pool_of(batch, kernel.layout, Side::kKeys, pool.views().all.keys.data);
  const auto values = pool_of(batch, kernel.layout, Side::kValues, pool.views().all.values.data);
  bench.name(keys.data, "keys");
  bench.name(values.data, "values");
  const std::vector<int32_t> watched = runner::pages_to_watch(pool.views().shape, tables.list);
  PoolImage image(pool.views(), watched, junk_seed);
  write_pool(batch, keys, Side::kKeys, watched, image);
  write_pool(batch, values, Side::kValues, watched, image);
  image.upload(bench.stream());

  std::vector<reference::Element> queries;
  for (const PlacedRow& row : batch.rows) {
    queries.insert(queries.end(), row.tensors->query.heads.begin(), row.tensors->query.heads.end());
  }
  auto* output = bench.output<reference::Element>("output", queries.size());
  lockstep_attention_call call{
      .size = sizeof(lockstep_attention_call),
      .shape = &shape,
      .queries = bench.input("queries", queries),
      .keys = &keys,
      .values = &values,
      .score_scale = static_cast<float>(1 / std::sqrt(config.head_size)),
      .alibi_slopes = bench.input("alibi_slopes", slopes_of(config)),
      .lengths = bench.input("lengths", tables.lengths),
      .host_lengths = tables.lengths.data(),
      .page_table = bench.input("page_table", tables.rectangle),
      .page_starts = bench.input("page_starts", tables.starts),
      .host_page_starts = tables.starts.data(),
      .page_list = bench.input("page_list", tables.list),
      .last_page_lengths = bench.input("last_page_lengths", tables.last_page_lengths),
      .output = output};
  rig.invoke(needs, bench, [&](const lockstep_resources& resources) {
    call.resources = &resources;
    return kernel.run(&call);
  });

  trial.hold(kSafe, 0, "", [&](runner::Judge& judge) {
    image.expect_untouched(image.download(bench.stream()), {}, judge);
    const auto* given = static_cast<const reference::Element*>(call.queries);
    if (bench.read(given, queries.size()) != queries) judge.mismatch("it overwrote its queries");
  });
  Outputs outputs;
  const size_t width = query_width(config);
  for (size_t row = 0; row < batch.rows.size(); ++row) {
    outputs.push_back(bench.read(output + row * width, width));
  }
  return outputs;
}

}  // namespace lockstep::variants
