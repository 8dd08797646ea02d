// Which attention kernel serves which shape on which architecture.
#pragma once

#include <compare>
#include <cstdint>
#include <map>

#include "device/kernels/attention/arguments.h"
#include "device/kernels/device_info.h"

namespace lockstep::device::attention {

// With this much dynamic shared memory, a kernel opts in to the device's larger limit.
inline constexpr int32_t kOptInBytes = 46 * 1024;

// The most that a block may use. More would leave the multiprocessor almost no cache.
int32_t shared_budget(const DeviceInfo& device);

struct KernelKey {
  model::Profile profile = model::Profile::kFp32;
  model::CacheType cache = model::CacheType::kElement;
  int32_t head_size = 0;
  int32_t group_size = 0;
  int32_t beam_width = 1;

  auto operator<=>(const KernelKey&) const = default;
};

constexpr KernelKey key_of(model::Profile profile, const model::AttentionConfig& config,
                           int32_t beam_width) {
  return {profile, config.cache, config.head_size, model::group_size(config), beam_width};
}

// Many keys share one compiled kernel, which takes the rest of its key as arguments.
class KernelTable {
 public:
  // The table for an element type on the current device, which `device` describes. The first call
  // loads it. Any thread may call this.
  static const KernelTable& of(const DeviceInfo& device, model::ElementType element);

  // Null if there is none.
  [[nodiscard]] Kernel find(const KernelKey& key) const;

 private:
  KernelTable(const DeviceInfo& device, model::ElementType element);
  void add(const DeviceInfo& device, model::Profile profile, int32_t head_size, Kernel kernel);

  std::map<KernelKey, Kernel> kernels_;
};

}  // namespace lockstep::device::attention
