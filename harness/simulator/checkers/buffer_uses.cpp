#include "harness/simulator/checkers/buffer_uses.h"

namespace lockstep::sim {
namespace {

ByteRange addresses_of(const Allocation& allocation) {
  return {allocation.address, allocation.address + allocation.size_bytes};
}

TouchedBytes take(BufferUse::Touched& touched, const Allocation& allocation) {
  if (touched.bytes.empty()) return {};
  TouchedBytes taken{touched.bytes.ranges(addresses_of(allocation)), &touched.threads};
  for (ByteRange& range : taken.ranges) {
    range = {range.begin - allocation.address, range.end - allocation.address};
  }
  touched.bytes.clear();
  return taken;
}

}  // namespace

BufferUse& BufferUses::begin_use(Allocation& allocation) {
  if (in_use_ == uses_.size()) uses_.push_back(std::make_unique<BufferUse>());
  BufferUse& use = *uses_[in_use_++];
  use.allocation = &allocation;
  for (auto* touched : {&use.reads, &use.writes, &use.atomics}) touched->threads.clear();
  use.history.reset(addresses_of(allocation));
  return use;
}

std::vector<Footprint> BufferUses::end_launch() {
  std::vector<Footprint> footprints;
  footprints.reserve(in_use_);
  for (size_t index = 0; index < in_use_; ++index) {
    BufferUse& use = *uses_[index];
    Allocation& allocation = *use.allocation;
    footprints.push_back({&allocation, take(use.reads, allocation), take(use.writes, allocation),
                          take(use.atomics, allocation)});
    use.history.clear();
    shadow_of(allocation).use = nullptr;
  }
  in_use_ = 0;
  return footprints;
}

}  // namespace lockstep::sim
