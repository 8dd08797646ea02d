#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/kernels/attention.h"
#include "device/kernels/launch.h"
#include "harness/bench/cases.h"
#include "harness/bench/inputs.h"
#include "harness/variants/kernel.h"

namespace lockstep::bench {
namespace {

using device::divide_up;
using model::CacheType;

constexpr int32_t kHeadSize = 128;

model::AttentionConfig config_of(const AttentionShape& shape) {
  return {.query_heads = shape.query_heads,
          .kv_heads = shape.kv_heads,
          .head_size = kHeadSize,
          .cache = shape.cache};
}

int32_t rows_of(const AttentionShape& shape) { return static_cast<int32_t>(shape.lengths.size()); }
int32_t longest_of(const AttentionShape& shape) { return std::ranges::max(shape.lengths); }
int32_t table_width_of(const AttentionShape& shape) {
  return divide_up(longest_of(shape), kPageSize);
}
int32_t idle_rows_of(const AttentionShape& shape) {
  return static_cast<int32_t>(std::ranges::count(shape.lengths, 0));
}

template <typename Function>
std::vector<int32_t> of_lengths(const AttentionShape& shape, Function function) {
  std::vector<int32_t> values(shape.lengths.size());
  std::ranges::transform(shape.lengths, values.begin(), function);
  return values;
}

// [rows + 1]: where each row's pages start, among those of one replica.
std::vector<int32_t> page_starts_of(const AttentionShape& shape) {
  std::vector<int32_t> starts = {0};
  for (const int32_t length : shape.lengths) {
    starts.push_back(starts.back() + divide_up(length, kPageSize));
  }
  return starts;
}

// What every kernel is given. Each replica has pages of its own, in one pair of pools.
class Batch {
 public:
  Batch(const AttentionShape& given, int32_t replicas)
      : shape(given),
        page_starts(page_starts_of(shape)),
        pages(page_starts.back() * replicas),
        keys(random_cache(shape.cache,
                          static_cast<size_t>(pages) * kPageSize * kv_width(config_of(shape)))),
        values(random_cache(shape.cache,
                            static_cast<size_t>(pages) * kPageSize * kv_width(config_of(shape)))),
        queries(random_halves(shape.lengths.size() * query_width(config_of(shape)))),
        output(queries.size()) {
    const std::vector<int32_t> order = shuffled_pages(pages);
    const size_t width = table_width_of(shape);
    for (auto first = order.begin(); first != order.end(); first += page_starts.back()) {
      std::vector<int32_t> table(shape.lengths.size() * width);
      for (size_t row = 0; row < shape.lengths.size(); ++row) {
        std::copy(first + page_starts[row], first + page_starts[row + 1], &table[row * width]);
      }
      tables_.push_back(upload(table));
      lists_.push_back(upload(std::vector(first, first + page_starts.back())));
    }
  }

  [[nodiscard]] int32_t* table(size_t repetition) const {
    return tables_[repetition % tables_.size()].data();
  }
  [[nodiscard]] int32_t* list(size_t repetition) const {
    return lists_[repetition % lists_.size()].data();
  }

  AttentionShape shape;
  std::vector<int32_t> page_starts;
  int32_t pages;
  DeviceBuffer<uint16_t> keys;
  DeviceBuffer<uint16_t> values;
  DeviceBuffer<uint16_t> queries;
  DeviceBuffer<uint16_t> output;

 private:
  std::vector<DeviceBuffer<int32_t>> tables_;
  std::vector<DeviceBuffer<int32_t>> lists_;
};

class AttentionWorkload final : public Workload {
 public:
  AttentionWorkload(const AttentionShape& shape, model::Profile profile, int32_t replicas)
      : batch_(shape, replicas),
        profile_(profile),
        positions_(upload(of_lengths(shape, [](int32_t length) { return length - 1; }))),
        workspace_(attention_workspace_bytes(
            device_, config_of(shape),
            {rows_of(shape), int64_t{table_width_of(shape)} * kPageSize})) {}

  void enqueue(int32_t repetition) const override {
    const model::AttentionConfig config = config_of(batch_.shape);
    launch_attention(
        device_,
        {.config = config,
         .profile = profile_,
         .cache = device::paged_cache(config, batch_.keys.data(), batch_.values.data(), kPageSize,
                                      batch_.table(repetition), table_width_of(batch_.shape)),
         .rows = {rows_of(batch_.shape), positions_.data()},
         .queries = batch_.queries.data(),
         .output = batch_.output.data(),
         .workspace = workspace_.data(),
         .workspace_bytes = workspace_.size(),
         .reuse_work_list = repetition > 0},
        stream().get());
  }

 private:
  device::DeviceInfo device_ = device::query_device();
  Batch batch_;
  model::Profile profile_;
  DeviceBuffer<int32_t> positions_;
  DeviceBuffer<std::byte> workspace_;
};

lockstep_attention_shape public_shape(const AttentionShape& shape, int32_t pages) {
  return {.size = sizeof(lockstep_attention_shape),
          .rows = rows_of(shape),
          .max_length = longest_of(shape),
          .query_heads = shape.query_heads,
          .kv_heads = shape.kv_heads,
          .head_size = kHeadSize,
          .page_size = kPageSize,
          .pages = pages,
          .table_width = table_width_of(shape),
          .query_type = LOCKSTEP_FP16,
          .cache_type = variants::type_of(model::ElementType::kFp16, shape.cache),
          .features = idle_rows_of(shape) > 0 ? uint32_t{LOCKSTEP_IDLE_ROWS} : 0,
          .tokens = rows_of(shape),
          .max_queries = 1,
          .value_size = kHeadSize};
}

// The pools hold the same kind of number everywhere, so they serve for any layout.
class VariantWorkload final : public Workload {
 public:
  VariantWorkload(variants::Kernel& kernel, const AttentionShape& shape, int32_t replicas)
      : kernel_(kernel),
        batch_(shape, replicas),
        launch_{.shape = public_shape(shape, batch_.pages),
                .numbers = {{"key_scale", 1},
                            {"value_scale", 1},
                            {"score_scale", 1 / std::sqrt(float{kHeadSize})}}},
        query_starts_(shape.lengths.size() + 1) {
    const std::optional<lockstep_needs> needs = kernel.needs(launch_.shape);
    if (!needs) throw variants::Declined();
    scratch_ = DeviceBuffer<std::byte>(needs->scratch_bytes);
    state_ = upload(std::vector<std::byte>(needs->state_bytes));
    pinned_ = device::PinnedBuffer<std::byte>(needs->pinned_bytes);

    std::iota(query_starts_.begin(), query_starts_.end(), 0);
    addresses_ = {{"queries", batch_.queries.data()},
                  {"keys", batch_.keys.data()},
                  {"values", batch_.values.data()},
                  {"output", batch_.output.data()},
                  {"host_lengths", batch_.shape.lengths.data()},
                  {"host_page_starts", batch_.page_starts.data()},
                  {"host_query_starts", query_starts_.data()}};
    place("lengths", shape.lengths);
    place("page_starts", batch_.page_starts);
    place("query_starts", query_starts_);
    place("last_page_lengths",
          of_lengths(shape, [](int32_t length) { return (length - 1) % kPageSize + 1; }));
    if (shape.cache == CacheType::kElement) return;
    scale_ = upload(std::vector{1.0F});
    addresses_["key_scales"] = addresses_["value_scales"] = scale_.data();
  }

  void enqueue(int32_t repetition) const override {
    std::map<std::string, void*> addresses = addresses_;
    addresses["page_table"] = batch_.table(repetition);
    addresses["page_list"] = batch_.list(repetition);
    const lockstep_resources resources{sizeof(resources), stream().get(), scratch_.data(),
                                       state_.data(), pinned_.data()};
    if (repetition == 0) kernel_.plan({launch_, addresses, resources});
    kernel_.run({launch_, addresses, resources});
  }

 private:
  void place(const char* name, const std::vector<int32_t>& values) {
    addresses_[name] = arrays_.emplace_back(upload(values)).data();
  }

  variants::Kernel& kernel_;
  Batch batch_;
  variants::Launch launch_;
  std::vector<int32_t> query_starts_;
  std::vector<DeviceBuffer<int32_t>> arrays_;
  DeviceBuffer<float> scale_;
  DeviceBuffer<std::byte> scratch_;
  DeviceBuffer<std::byte> state_;
  device::PinnedBuffer<std::byte> pinned_;
  std::map<std::string, void*> addresses_;
};

std::string lengths_text(const AttentionShape& shape) {
  const auto [shortest, longest] = std::ranges::minmax(shape.lengths);
  if (shortest == longest) return fmt::format("{} x {}", rows_of(shape), longest);
  if (shortest > 0) return fmt::format("{} x {}-{}", rows_of(shape), shortest, longest);
  return fmt::format("{} x {} and {} idle", rows_of(shape) - idle_rows_of(shape), longest,
                     idle_rows_of(shape));
}

Case described(const AttentionShape& shape, std::string kernel) {
  const model::AttentionConfig config = config_of(shape);
  const uint64_t tokens = std::accumulate(shape.lengths.begin(), shape.lengths.end(), uint64_t{0});
  const uint64_t live_rows = rows_of(shape) - idle_rows_of(shape);
  const char* cache = shape.cache == CacheType::kElement ? "fp16"
                      : shape.cache == CacheType::kInt8  ? "int8"
                                                         : "fp8";
  return {.group = "attention",
          .shape = fmt::format("{}/{} heads, {}, {}", shape.query_heads, shape.kv_heads, cache,
                               lengths_text(shape)),
          .kernel = std::move(kernel),
          .minimum_bytes = 2 * (tokens * kv_width(config) * cache_element_bytes(config) +
                                live_rows * query_width(config) * sizeof(uint16_t)),
          .rotates = true};
}

}  // namespace

Case attention_case(const AttentionShape& shape, model::Profile profile) {
  Case result = described(shape, name_of(profile));
  result.make = [=](int32_t replicas) {
    return std::make_unique<AttentionWorkload>(shape, profile, replicas);
  };
  return result;
}

std::vector<Case> variant_cases(const std::filesystem::path& file,
                                const std::vector<AttentionShape>& shapes) {
  const auto skipped = [&](const std::string& reason) {
    return std::vector<Case>{
        {.group = "attention",
         .shape = "any",
         .kernel = file.stem(),
         .is_variant = true,
         .make = [reason](int32_t) -> std::unique_ptr<Workload> { throw Skipped(reason); }}};
  };
  if (!exists(file)) return skipped("it is not built; `./run variants` builds it");
  std::vector<Case> cases;
  try {
    const std::shared_ptr<variants::Kernel> kernel = variants::load_native_kernel(file);
    if (kernel->declared().kind != variants::KernelKind::kAttention) {
      return skipped("it is no attention kernel");
    }
    for (const AttentionShape& shape : shapes) {
      if (!kernel->needs(public_shape(shape, page_starts_of(shape).back()))) continue;
      Case& added = cases.emplace_back(described(shape, file.stem()));
      added.is_variant = true;
      added.make = [=](int32_t replicas) {
        return std::make_unique<VariantWorkload>(*kernel, shape, replicas);
      };
    }
  } catch (const std::exception&) {
    return skipped("it cannot be used here; `lockstep check --variant` says why");
  }
  return cases.empty() ? skipped("it takes none of the shapes") : cases;
}

}  // namespace lockstep::bench
