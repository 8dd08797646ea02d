#include "device/runtime/runtime_config.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include "device/runtime/require.h"
#include "model/config.h"

namespace lockstep::device {
namespace {

constexpr uint32_t kLeastBucket = 8;

void require_positive(std::string_view name, int64_t value) {
  require(value > 0, "{} must be positive, not {}", name, value);
}

TableLayout resolve(TableLayout layout) {
  require_positive("the page size", layout.page_size);
  require_positive("the table's capacity", layout.capacity);
  require(int64_t{layout.capacity} * layout.page_size <= int64_t{model::kMaxPosition} + 1,
          "{} pages of {} tokens reach past the last position, {}", layout.capacity,
          layout.page_size, model::kMaxPosition);
  if (layout.width == 0) layout.width = padded_table_width(layout.capacity);
  require(layout.width >= layout.capacity && layout.width % kTableAlignment == 0,
          "the table's width must be a multiple of {} that holds its capacity of {}, not {}",
          kTableAlignment, layout.capacity, layout.width);
  return layout;
}

void validate_devices(const std::vector<int>& devices) {
  require(!devices.empty(), "at least one device is needed");
  for (const int device : devices) {
    require(device >= 0, "there is no device {}", device);
    require(std::ranges::count(devices, device) == 1, "device {} is named twice", device);
  }
}

}  // namespace

RuntimeConfig::RuntimeConfig(RuntimeOptions options)
    : options_(std::move(options)), first_layout_(resolve(options_.layout)) {
  options_.layout = first_layout_;
  require_positive("the lane count", options_.lanes);
  require_positive("the vocabulary", options_.vocabulary);
  require(options_.vocabulary <= model::kMaxVocabulary, "the vocabulary must be at most {}, not {}",
          model::kMaxVocabulary, options_.vocabulary);
  require_positive("the prompt row count", options_.prompt_rows);
  require_positive("the count of steps in flight", options_.steps_in_flight);
  require(options_.max_drafts >= 0, "the most drafts must not be negative, and is {}",
          options_.max_drafts);
  validate_devices(options_.devices);

  if (options_.sampler_rows == 0) options_.sampler_rows = options_.lanes;
  require(options_.sampler_rows >= options_.lanes, "the sampler has {} rows for {} lanes",
          options_.sampler_rows, options_.lanes);
  options_.max_top_k =
      std::min(options_.max_top_k.value_or(options_.vocabulary), options_.vocabulary);
  require_positive("the largest top-k", *options_.max_top_k);
}

int32_t RuntimeConfig::lane_bucket(int32_t used_lanes) const {
  const uint32_t bucket = std::bit_ceil(std::max<uint32_t>(used_lanes, kLeastBucket));
  return static_cast<int32_t>(std::min<uint32_t>(bucket, options_.lanes));
}

int32_t RuntimeConfig::bucket_count() const {
  return std::bit_width((options_.lanes - 1U) / kLeastBucket) + 1;
}

RuntimeConfig RuntimeConfig::with_layout(const TableLayout& layout) const {
  const TableLayout resolved = resolve(layout);
  require(resolved.page_size == first_layout_.page_size,
          "the page size cannot change from {} to {}", first_layout_.page_size, resolved.page_size);
  require(resolved.capacity <= first_layout_.capacity,
          "the table's capacity cannot grow past the first, {}, to {}", first_layout_.capacity,
          resolved.capacity);
  require(resolved.width <= first_layout_.width,
          "the table's width cannot grow past the first, {}, to {}", first_layout_.width,
          resolved.width);
  RuntimeConfig replaced = *this;
  replaced.options_.layout = resolved;
  return replaced;
}

}  // namespace lockstep::device
