#include "device/kernels/attention/kernel_table.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <tuple>

#include "device/kernels/cuda_error.h"

namespace lockstep::device::attention {
namespace {

using model::CacheType;
using model::Profile;

constexpr int32_t kOldestArchitecture = 80;  // Both profiles copy with cp.async.
constexpr int32_t kPositionBits = std::bit_width(uint32_t{model::kMaxPosition});

int32_t shared_bytes_at_most(Profile profile, int32_t head_size, int32_t heads) {
  const auto total = [&](int32_t element_bytes) {
    return lay_out_shared({.profile = profile,
                           .head_size = head_size,
                           .element_bytes = element_bytes,
                           .heads = heads,
                           .query_sets = 2,
                           .tile_levels = kPositionBits - kTileShift,
                           .bundle_levels = kPositionBits - kLeastSplitShift - kBundleShift})
        .total;
  };
  return std::max(total(1), total(2));
}

}  // namespace

int32_t shared_budget(const DeviceInfo& device) {
  return std::min(device.shared_bytes, 160 * 1024);
}

const KernelTable& KernelTable::of(const DeviceInfo& device, model::ElementType element) {
  static std::mutex mutex;
  static std::map<std::tuple<int32_t, model::ElementType, int32_t>, KernelTable> tables;
  const std::tuple key(device.ordinal, element, device.architecture);
  const std::scoped_lock lock(mutex);
  if (const auto found = tables.find(key); found != tables.end()) return found->second;
  return tables.emplace(key, KernelTable(device, element)).first->second;
}

KernelTable::KernelTable(const DeviceInfo& device, model::ElementType element) {
  if (device.architecture < kOldestArchitecture) return;
  for (const int32_t head_size : {64, 128, 256}) {
    add(device, Profile::kFp32, head_size, fp32_kernel(element, head_size));
    add(device, Profile::kMma, head_size, mma_kernel(element, head_size));
  }
}

void KernelTable::add(const DeviceInfo& device, Profile profile, int32_t head_size, Kernel kernel) {
  // The dispatcher can always fall back to one head a block, so only that has to fit.
  if (shared_bytes_at_most(profile, head_size, 1) > shared_budget(device)) return;
  const int32_t needed = shared_bytes_at_most(profile, head_size, model::kMaxGroupSize);
  if (needed >= kOptInBytes) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               std::min(needed, shared_budget(device))),
          "opting in to large shared memory");
  }
  for (const CacheType cache : {CacheType::kElement, CacheType::kInt8, CacheType::kFp8}) {
    for (int32_t group = 1; group <= model::kMaxGroupSize; ++group) {
      for (int32_t beams = 1; beams <= model::kMaxBeamWidth; ++beams) {
        kernels_.emplace(KernelKey{profile, cache, head_size, group, beams}, kernel);
      }
    }
  }
}

Kernel KernelTable::find(const KernelKey& key) const {
  const auto found = kernels_.find(key);
  return found == kernels_.end() ? nullptr : found->second;
}

}  // namespace lockstep::device::attention
