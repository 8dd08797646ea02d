#include "traces/dumped_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <stdexcept>
#include <string_view>

#include "traces/files/json.h"
#include "traces/files/safetensors.h"
#include "traces/limits.h"
#include "traces/validate.h"

namespace lockstep::traces {
namespace {

constexpr auto kTensorNames =
    std::to_array<std::string_view>({"query", "key_cache", "value_cache", "page_table", "lengths",
                                     "output", "key_scale", "value_scale", "window"});

class Dump {
 public:
  explicit Dump(const DumpedCall& dumped) : file_(dumped.file) {
    refuse_unknown_tensors();
    read_config();
    read_table();
    call_.recorded = dumped.recorded;
    try {
      model::validate(call_.config);
      place_pages();
      validate(call_, Header{});
    } catch (const std::invalid_argument& error) {
      file_.fail(error.what());
    }
  }

  [[nodiscard]] LoadedDump load() const {
    LoadedDump loaded{.call = call_};
    for (size_t row = 0; row < call_.rows.size(); ++row) fill_row(row, loaded.call.rows[row]);
    if (const auto* output = file_.find("output")) loaded.output = file_.read_floats(*output);
    return loaded;
  }

 private:
  // A tensor that we passed over, such as ALiBi slopes, would make the engine's output look wrong.
  void refuse_unknown_tensors() const {
    for (const auto& [name, tensor] : file_.tensors()) {
      if (std::ranges::find(kTensorNames, name) != kTensorNames.end()) continue;
      file_.fail(fmt::format(
          "a dumped call has no tensor {}: it holds query, key_cache, value_cache, page_table and "
          "lengths, and may hold output, key_scale, value_scale and window",
          excerpt(name)));
    }
  }

  const Safetensors::Tensor& of_rank(const char* name, size_t rank, const char* layout) const {
    const Safetensors::Tensor& tensor = file_.at(name);
    if (tensor.shape.size() == rank && tensor.elements > 0) return tensor;
    file_.fail(fmt::format("{} is {}, but must be {}", name, to_string(tensor.shape), layout));
  }

  const Safetensors::Tensor* scalar(const char* name) const {
    const Safetensors::Tensor* tensor = file_.find(name);
    if (tensor != nullptr && tensor->elements != 1)
      file_.fail(name + std::string(" must be one number"));
    return tensor;
  }

  static int32_t narrow(int64_t size) { return std::clamp<int64_t>(size, INT32_MIN, INT32_MAX); }

  void read_config() {
    const auto& query = of_rank("query", 3, "[rows, query heads, head size]");
    const auto& keys = of_rank("key_cache", 4, "[pages, page size, KV heads, head size]");
    const auto& values = file_.at("value_cache", keys.shape);
    if (query.dtype != "F16" && query.dtype != "BF16") {
      file_.fail(fmt::format("query is {}, but must be F16 or BF16", query.dtype));
    }
    if (keys.dtype != values.dtype ||
        (keys.dtype != query.dtype && keys.dtype != "I8" && keys.dtype != "F8_E4M3")) {
      file_.fail(fmt::format("the caches are {} and {}, but must both be {}, I8 or F8_E4M3",
                             keys.dtype, values.dtype, query.dtype));
    }
    if (keys.shape[3] != query.shape[2]) file_.fail("query and key_cache differ in head size");
    if (file_.find("output") != nullptr) {
      static_cast<void>(file_.read_floats(file_.at("output", query.shape), 0, 1));
    }

    model::AttentionConfig& config = call_.config;
    config.query_heads = narrow(query.shape[1]);
    config.kv_heads = narrow(keys.shape[2]);
    config.head_size = narrow(query.shape[2]);
    config.element = query.dtype == "F16" ? model::ElementType::kFp16 : model::ElementType::kBf16;
    if (keys.dtype == "I8") config.cache = model::CacheType::kInt8;
    if (keys.dtype == "F8_E4M3") config.cache = model::CacheType::kFp8;
    config.position = {.scheme = model::PositionScheme::kLearned, .learned_positions = kMaxLength};
    if (const auto* scale = scalar("key_scale")) config.key_scale = file_.read_floats(*scale)[0];
    if (const auto* scale = scalar("value_scale"))
      config.value_scale = file_.read_floats(*scale)[0];
    if (const auto* window = scalar("window"))
      config.window = narrow(file_.read_integers(*window)[0]);
    pool_pages_ = keys.shape[0];
    page_size_ = keys.shape[1];
  }

  void read_table() {
    const int64_t rows = file_.at("query").shape[0];
    if (rows > kMaxCallRows) file_.fail(fmt::format("more than {} rows, the limit", kMaxCallRows));
    table_width_ = of_rank("page_table", 2, "[rows, pages of a row]").shape[1];
    table_ = file_.read_integers(file_.at("page_table", {rows, table_width_}));
    double tokens = 0;
    for (const int64_t length : file_.read_integers(file_.at("lengths", {rows}))) {
      const int64_t most = std::min<int64_t>(table_width_ * page_size_, kMaxLength);
      if (length < 0 || length > most) {
        file_.fail(fmt::format("lengths[{}] is {}, but must be from 0 to {}", call_.rows.size(),
                               length, most));
      }
      call_.rows.push_back({.length = narrow(length)});
      tokens += static_cast<double>(length);
    }
    if (tokens * call_.config.kv_heads * call_.config.head_size > kMaxDumpedElements) {
      file_.fail(
          fmt::format("the rows read more than {} key elements, the limit", kMaxDumpedElements));
    }
  }

  [[nodiscard]] int64_t dumped_page(size_t row, int64_t entry) const {
    const int64_t page = table_[row * table_width_ + entry];
    if (page >= 0 && page < pool_pages_) return page;
    file_.fail(fmt::format("page_table[{}, {}] is {}, but the caches have {} pages", row, entry,
                           page, pool_pages_));
  }

  // The engine's placement is kept where it can be, one page up, since our page 0 is reserved.
  void place_pages() {
    const bool keep =
        std::has_single_bit<uint64_t>(page_size_) && page_size_ <= model::kMaxPageSize;
    if (keep) call_.page_size = narrow(page_size_);
    int64_t next_fresh = keep ? pool_pages_ + 1 : 1;
    std::set<int64_t> taken;
    for (size_t index = 0; index < call_.rows.size(); ++index) {
      AttentionRow& row = call_.rows[index];
      for (int64_t entry = 0; entry * page_size_ < row.length; ++entry) {
        const int64_t page = dumped_page(index, entry);
        if (keep) row.pages.push_back(narrow(taken.insert(page).second ? page + 1 : next_fresh++));
      }
      while (std::ssize(row.pages) * call_.page_size < row.length) {
        row.pages.push_back(narrow(next_fresh++));
      }
    }
    call_.pages = narrow(next_fresh);
  }

  // [length, kv_width], with the scale applied, so that storing it gives the dumped codes back.
  std::vector<float> gather(const char* cache, float scale, size_t row) const {
    const int64_t kv_width = model::kv_width(call_.config);
    const int64_t length = call_.rows[row].length;
    std::vector<float> dense;
    dense.reserve(length * kv_width);
    for (int64_t first = 0; first < length; first += page_size_) {
      const int64_t start = dumped_page(row, first / page_size_) * page_size_ * kv_width;
      const int64_t count = std::min(page_size_, length - first) * kv_width;
      for (const float x : file_.read_floats(file_.at(cache), start, count)) {
        dense.push_back(x * scale);
      }
    }
    return dense;
  }

  void fill_row(size_t index, AttentionRow& row) const {
    if (row.length == 0) return;
    const int64_t query_width = model::query_width(call_.config);
    const int64_t kv_width = model::kv_width(call_.config);
    std::vector<float>& projected = row.projected.given;
    projected = file_.read_floats(file_.at("query"), index * query_width, query_width);
    row.keys.given = gather("key_cache", call_.config.key_scale, index);
    row.values.given = gather("value_cache", call_.config.value_scale, index);
    for (std::vector<float>* history : {&row.keys.given, &row.values.given}) {
      projected.insert(projected.end(), history->end() - kv_width, history->end());
      history->resize(history->size() - kv_width);
    }
  }

  Safetensors file_;
  AttentionCall call_;
  int64_t pool_pages_ = 0;
  int64_t page_size_ = 0;
  int64_t table_width_ = 0;
  std::vector<int64_t> table_;
};

}  // namespace

void check_tensors(const DumpedCall& dumped) { static_cast<void>(Dump(dumped)); }

LoadedDump load(const DumpedCall& dumped) { return Dump(dumped).load(); }

}  // namespace lockstep::traces
